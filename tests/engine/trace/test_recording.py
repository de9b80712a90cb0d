import logging
import os
import weakref

import numpy as np
import pytest
import trio

import depengine as de
from depengine.engine.trace import chrome, recording
from tests.support import TIMEOUT, Boom, boom, held, next_line, nothing, run_script, started
from tests.traces import events, load, ops, track_names


def test_an_op_has_its_facts(single, file):
    with single.trace(file):
        site = next_line()
        single.push(nothing, name="one", priority=3)
    op = ops(file)["one"]
    args = op["args"]
    assert (args["site"], args["ctx"], args["lane"]) == (site, str(de.cpu()), "worker")
    assert (args["state"], args["priority"]) == ("done", 3)
    assert 0 <= args["push"] <= args["ready"] <= op["ts"] and args["cpu"] >= 0
    assert track_names(file)[args["thread"]] == "MainThread" != track_names(file)[op["tid"]]
    assert load(file)["otherData"]["version"] == 1


def test_it_holds_the_ops_pushed_inside_and_their_children(engine, file):
    def parent(op_ctx):
        engine.push(nothing, name="child")

    with held(engine):
        with engine.trace(file):
            engine.push(parent)
        engine.push(nothing, name="later")
    found = ops(file)
    assert set(found) == {"parent", "child"}
    assert found["child"]["args"]["parent"] == found["parent"]["args"]["id"]


def test_every_kind_of_op_appears_and_failures_are_marked(engine, file):
    async def sleeper(op_ctx):
        await trio.lowlevel.checkpoint()

    var = engine.new_var()
    with engine.trace(file), engine.activate():
        engine.push(nothing, name="plain")
        engine.push(sleeper)
        engine.push_async(lambda op_ctx: op_ctx.async_on_complete(), name="callback")
        with engine.bulk(8):
            engine.push(nothing, name="bulked 1")
            engine.push(nothing, name="bulked 2")
        with held(engine, writes=[var]):
            engine.push(nothing, reads=[var], name="cancelled").cancel()
            engine.push(boom, writes=[var])
            engine.push(nothing, reads=[var], name="skipped")
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)
    found = ops(file)
    states = {name: op["args"]["state"] for name, op in found.items()}
    done = dict.fromkeys(["plain", "sleeper", "callback", "bulked 1", "bulked 2"], "done")
    others = {"boom": "failed", "skipped": "skipped", "cancelled": "cancelled"}
    assert (done | others).items() <= states.items()
    assert "Boom" in found["boom"]["args"]["error"]
    assert found["skipped"]["args"]["ran"] is False


def test_an_async_op_lasts_until_it_completes(threaded, file):
    with threaded.trace(file):
        _, op_ctx = started(threaded)
        de.mark("still going")
        op_ctx.async_on_complete()
    op, (mark,) = ops(file)["held"], events(file, cat="mark")
    assert op["ts"] < mark["ts"] < op["ts"] + op["dur"]


@pytest.mark.parametrize("error", [Boom, KeyboardInterrupt])
def test_an_exception_writes_the_file_without_waiting(engine, file, error):
    with pytest.raises(error), engine.trace(file):
        engine.push(nothing, name="finished").result(TIMEOUT)
        _, op_ctx = started(engine)
        raise error
    op_ctx.async_on_complete()
    assert [ops(file)[name]["args"]["state"] for name in ("finished", "held")] == [
        "done",
        "unfinished",
    ]


def test_a_trace_that_cannot_end_says_why(threaded, file, monkeypatch):
    monkeypatch.setattr("depengine.engine.core.waits.STALL_SECONDS", 0.01)
    said = []

    def warning(text, *details):
        said.extend(details)
        op_ctx.async_on_complete()

    monkeypatch.setattr(logging.getLogger("depengine"), "warning", warning)
    with threaded.trace(file):
        _, op_ctx = started(threaded)
    assert "'held'" in said[0]


async def test_async_code_is_traced_without_blocking_its_loop(threaded, file):
    @de.span("whole")
    async def fetch(op_ctx):
        await trio.lowlevel.checkpoint()
        de.mark("inside")

    async with threaded.group(), threaded.trace(file):
        threaded.push(fetch)
    (span,), (mark,) = events(file, name="whole"), events(file, name="inside")
    assert span["ts"] <= mark["ts"] <= span["ts"] + span["dur"]
    assert ops(file)["fetch"]["args"]["state"] == "done"


def test_traces_in_a_row_are_each_strict_json(engine, tmp_path):
    names = [['say "hi"\\\n', "行列", "ضرب", "\ud800"], [], ["plain"]]
    for number, group in enumerate(names):
        path = tmp_path / f"{number}.json.gz"
        with engine.trace(str(path)):
            for name in group:
                engine.push(nothing, name=name)
        assert list(ops(path)) == group
    assert len(list(tmp_path.iterdir())) == 3


def test_traces_nest(engine, tmp_path):
    with engine.trace(outer := tmp_path / "outer.json"):
        engine.push(nothing, name="a")
        with engine.trace(inner := tmp_path / "inner.json"):
            engine.push(nothing, name="b")
        engine.push(nothing, name="c")
    assert (list(ops(outer)), list(ops(inner))) == (["a", "b", "c"], ["b"])


def test_the_users_own_events(engine, file):
    de.mark("outside")
    with engine.trace(file), de.span("epoch"):
        de.counter("loss", np.float32(0.5))
        de.counter("loss", float("nan"))
        engine.push(lambda op_ctx: de.mark("inside"))
    assert [event["name"] for event in events(file, cat="span")] == ["epoch"]
    assert [event["name"] for event in events(file, cat="mark")] == ["inside"]
    assert [event["args"] for event in events(file, name="loss")] == [{"value": 0.5}]


def test_bad_events_are_refused_with_tracing_off_too():
    with pytest.raises(TypeError, match="name must be a string"):
        de.mark(3)
    with pytest.raises(TypeError, match="value must be a number"):
        de.counter("loss", "low")


def test_pending_ops_are_counted(threaded, file):
    var = threaded.new_var()
    with held(threaded, writes=[var]):
        trace = threaded.trace(file)
        trace.__enter__()
        for _ in range(5):
            threaded.push(nothing, reads=[var])
    trace.__exit__(None, None, None)
    counts = [event["args"]["value"] for event in events(file, name="pending ops")]
    assert (max(counts), counts[-1]) == (5, 0)


def test_a_path_that_cannot_be_written_is_refused_before_the_run(single, tmp_path):
    for path in (tmp_path / "absent" / "trace.json", tmp_path):
        with pytest.raises(OSError, match="cannot write a trace"), single.trace(path):
            pytest.fail("the block ran")


def test_a_failed_write_keeps_the_old_file(single, file, monkeypatch):
    def full():
        raise OSError("disk full")

    file.write_text("old")
    monkeypatch.setattr(chrome, "usable_cpus", full)  # The writer calls it with the file open.
    with pytest.raises(OSError, match="disk full"), single.trace(file):
        pass
    assert [path.read_text() for path in file.parent.iterdir()] == ["old"]


def test_the_file_says_what_was_dropped(single, file, monkeypatch):
    monkeypatch.setattr(recording, "MOST_EVENTS", 10)
    monkeypatch.setattr(chrome, "MOST_ARROWS", 4)
    var = single.new_var()
    with single.trace(file):
        for _ in range(25):
            single.push(nothing, writes=[var])
    assert len(events(file, cat="op")) == 10
    assert load(file)["dropped"] == {"events": 15, "arrows": 5}


def test_it_keeps_none_of_the_users_data(engine, file):
    with engine.trace(file), engine.activate():
        array = np.zeros(4)
        alive = weakref.ref(array)
        de.task(lambda x: x.sum())(array)
        del array
        engine.wait_for_all(TIMEOUT)
        assert alive() is None


def test_the_environment_records_a_whole_program(file):
    source = """
        with de.span("setup"):
            first, second = de.Engine(1), de.Engine(1)
        first.push(lambda op_ctx: None, name="a")
        first.close()
        second.push(lambda op_ctx: None, name="b")
    """
    run_script(source, env={**os.environ, "DEPENGINE_TRACE": str(file)})
    assert {name: op["args"]["engine"] for name, op in ops(file).items()} == {"a": 0, "b": 1}
    assert len(events(file, name="setup")) == 1


def test_a_bad_path_in_the_environment_is_named(tmp_path):
    environment = {**os.environ, "DEPENGINE_TRACE": str(tmp_path / "absent" / "t.json")}
    assert "DEPENGINE_TRACE: cannot write" in run_script("de.Engine()", 1, env=environment).stderr
