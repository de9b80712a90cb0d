"""The Trace Event Format's rules, as other programs use them."""

import json

import pytest

from depengine.tools.trace.reading import read_trace
from tests.tools.made_up import summary_of


def event(ph, name, ts, pid=1, **more):
    return {"ph": ph, "name": name, "ts": ts, "pid": pid, "tid": 1, "cat": "c", **more}


def metadata(what, pid, **args):
    return {"ph": "M", "name": what, "pid": pid, "tid": 1, "args": args}


@pytest.fixture
def saved(file):
    def saved(document):
        file.write_text(json.dumps(document))
        return file

    return saved


def lengths(path):
    trace = read_trace(path)
    names, spans = list(trace.spans.labels), trace.spans
    found = sorted(zip(spans.start, spans.label, spans.length, strict=True))
    return [(names[label], length) for _, label, length in found], trace.warnings()


UNPAIRED = ["1 end(s) of a span that never began left out", "1 span(s) that never ended left out"]


@pytest.mark.parametrize("phases", ["be", "SF"])
@pytest.mark.parametrize(
    ("begin", "end", "is_pair"),
    [
        ({"id": 1}, {"id": "1", "tid": 2}, True),
        ({"id": 1}, {"id": 1, "pid": 2}, True),
        ({"id": 1}, {"id2": {"global": 1}, "pid": 2}, True),
        ({"id2": {"local": 1}}, {"id2": {"local": 1}, "tid": 2}, True),
        ({"id": 1, "scope": "x"}, {"id": 1, "scope": "x"}, True),
        ({"id": 1}, {"id": 1, "name": None}, True),
        ({"id2": {"local": 1}}, {"id2": {"local": 1}, "pid": 2}, False),
        ({"id2": {"local": 1}}, {"id2": {"global": 1}}, False),
        ({"id": 1}, {"id": 2}, False),
        ({"id": 1}, {"id": 1, "cat": "other"}, False),
        ({"id": 1, "scope": "x"}, {"id": 1, "scope": "y"}, False),
        ({"id": 1}, {"id": 1, "name": "other"}, False),
    ],
)
def test_which_async_events_pair(saved, phases, begin, end, is_pair):
    events = [event(phases[1], "a", 40) | end, event(phases[0], "a", 10) | begin]
    found, warnings = lengths(saved(events))
    assert (found, sorted(warnings)) == (([("a", 30)], []) if is_pair else ([], UNPAIRED))


def test_legacy_and_nestable_events_do_not_mix(saved):
    assert lengths(saved([event("S", "a", 0, id=1), event("e", "a", 5, id=1)]))[0] == []


def test_async_spans_nest_and_cross(saved):
    order = ["ba", "ba", "bb", "ea", "ea", "eb"]
    events = [event(phase, name, time, id=1) for time, (phase, name) in enumerate(order)]
    assert lengths(saved(events)) == ([("a", 4), ("a", 2), ("b", 3)], [])


def test_processes_that_use_one_id_at_once_keep_their_own_spans(saved):
    order = [("b", 0, 1), ("b", 1, 2), ("e", 10, 1), ("e", 30, 2)]
    events = [event(phase, "a", time, pid, id=1) for phase, time, pid in order]
    assert lengths(saved(events)) == ([("a", 10), ("a", 29)], [])


def test_async_steps_and_instants_are_marks(saved):
    events = [event(phase, "a", 1, id=1, args={"step": phase}) for phase in "nTp"]
    trace = read_trace(saved(events))
    assert (list(trace.marks.labels), trace.warnings()) == (["a", "a: T", "a: p"], [])


@pytest.mark.parametrize(
    ("category", "other", "start", "end", "count"),
    [
        ("c", "c", 100, 150, 1),
        ("c", "c", 99, 151, 1),
        ("c", "c", 90, 170, 2),
        ("c", "c", 200, 250, 2),
        ("c", "frame", 100, 150, 2),
        ("operator", "operator", 90, 170, 1),
        ("operator", "operator", 200, 250, 2),
    ],
)
def test_only_a_copy_of_a_span_is_not_counted(saved, category, other, start, end, count):
    events = [event("X", "a", 100, dur=50, cat=category)]
    for ident in (1, 2):  # A span has one copy at most, so the second always counts.
        events += [event("b", "a", start, id=ident, cat=other)]
        events += [event("e", "a", end, id=ident, cat=other)]
    assert len(lengths(saved(events))[0]) == count + 1


@pytest.mark.parametrize("phase", [*"stfPNODvVc()=?", "XX", ""])
def test_an_unused_event_is_counted_in_a_warning(saved, phase):
    (warning,) = read_trace(saved([event(phase, "a", 0, id=1)] * 2)).warnings()
    assert warning.startswith("2 ") and warning.endswith("left out")


@pytest.mark.parametrize(
    "more", [{"samples": [{}, {}]}, {"systemTraceEvents": "a\nb\n"}, {"powerTraceAsString": "a\nb"}]
)
def test_events_outside_the_list_are_counted_in_a_warning(saved, more):
    (warning,) = read_trace(saved({"traceEvents": [], **more})).warnings()
    assert warning.startswith("2 ")


def test_counters(saved):
    events = [
        event("C", "heap", 5, args={"used": 2, "free": "8"}),
        event("C", "heap", 1, args={"used": 1, "free": None}),
        event("C", "loss", 2, args={"value": 0.5}, id=7),
    ]
    trace = read_trace(saved(events))
    assert {name: tuple(map(list, series)) for name, series in trace.counters.items()} == {
        "heap: used": ([1, 5], [1, 2]),
        "heap: free": ([5], [8]),
        "loss[7]": ([2], [0.5]),
    }
    assert trace.warnings() == ["1 counter value(s) that are no finite numbers left out"]


def test_each_process_has_its_own_counters(saved):
    events = [event("C", "heap", 1, pid, args={"value": pid}) for pid in (1, 2)]
    assert list(read_trace(saved(events)).counters) == ["process 1: heap", "process 2: heap"]


def test_kernels_can_be_told_from_calls_and_the_profiler_does_no_work(saved):
    events = [
        *(metadata("process_name", pid, name="python") for pid in (1, 2)),
        metadata("process_labels", 1, labels="CPU"),
        metadata("process_labels", 2, labels="GPU 0"),
        metadata("thread_name", 2, name="stream 7 "),
        event("X", "PyTorch Profiler (0)", 0, "Spans", dur=100, cat="Trace"),
        event("X", "ProfilerStep#3", 0, dur=90, cat="user_annotation"),
        event("X", "launch", 10, dur=2, cat="cuda_runtime"),
        event("X", "gemm", 20, 2, dur=30, cat="kernel"),
        event("X", "copy", 50, 2, dur=5, cat=None),
    ]
    summary = summary_of(saved(events))
    assert {row["name"]: row["where"] for row in summary["ops"]} == {
        "PyTorch Profiler (0)": "profiler, not work",
        "ProfilerStep#3": "profiler, not work",
        "launch": "cuda_runtime",
        "gemm": "kernel",
        "copy": "python (GPU 0): stream 7",
    }
    busy = {track["name"]: track["busy_us"] for track in summary["tracks"]}
    assert busy == {"python (GPU 0): stream 7": 35, "python (CPU): thread 1": 2}
    assert summary["work_us"] == 37


@pytest.mark.parametrize("ident", ["", " ", None])
def test_a_track_without_ids_has_a_readable_name(saved, ident):
    events = [event("X", "a", 0, ident, tid=ident, dur=1)]
    assert read_trace(saved(events)).track_names == ["unnamed process: unnamed thread"]


def test_an_empty_name_gives_way_to_the_id(saved):
    events = [metadata(what, 7, name="") for what in ("process_name", "thread_name")]
    events.append(event("X", "a", 0, 7, dur=1))
    assert read_trace(saved(events)).track_names == ["process 7: thread 1"]


def test_processes_of_one_name_can_be_told_apart(saved):
    events = [metadata("process_name", pid, name="js") for pid in (1, 2)]
    events += [event("X", "a", 0, pid, dur=1) for pid in (1, 2)]
    assert read_trace(saved(events)).track_names == ["js [1]: thread 1", "js [2]: thread 1"]
