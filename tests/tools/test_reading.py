import gzip
import json
import random
from pathlib import Path

import pytest

from depengine.tools.trace import decoding
from depengine.tools.trace.model import TraceError
from tests.tools.made_up import summary_of

VERSION_1 = Path(__file__).with_name("samples") / "version-1.json"
OTHERS = Path(__file__).parents[3] / "shared" / "traces"


def totals(summary):
    return {row["name"]: row["total_us"] for row in summary["ops"]}


def test_version_1_opens_whole():
    summary = summary_of(VERSION_1)
    counts = {row["name"]: row["count"] for row in summary["ops"]}
    assert counts == {"load": 3, "学習": 3, "fetch": 1, "fail": 1, "child": 1, "epoch": 1}
    assert summary["states"] == {"done": 8, "failed": 1, "skipped": 1}
    assert summary["critical_path"][:6] == ["load", "学習"] * 3
    assert summary["warnings"] == []


def test_a_newer_version_is_refused_by_name(file):
    file.write_text(VERSION_1.read_text().replace('"version": 1', '"version": 2'))
    with pytest.raises(TraceError, match="format version 2"):
        summary_of(file)


def resaved(text):
    return json.dumps(json.loads(text), ensure_ascii=False, indent=2, sort_keys=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: resaved(text).encode(),
        lambda text: json.dumps(json.loads(text, parse_int=float)).encode(),
        lambda text: resaved(text).encode("utf-16"),
        lambda text: gzip.compress(text.encode("utf-8-sig")),
    ],
)
def test_how_the_file_was_saved_changes_nothing(file, save):
    file.write_bytes(save(VERSION_1.read_text()))
    assert summary_of(file) == summary_of(VERSION_1)


def test_the_order_of_events_changes_nothing(file):
    document = json.loads(VERSION_1.read_text())
    random.Random(0).shuffle(document["traceEvents"])
    file.write_text(json.dumps(document))
    shuffled, original = summary_of(file), summary_of(VERSION_1)
    for key in ("critical_path", "critical_path_us", "predicted_wall_us", "wall_us", "states"):
        assert shuffled[key] == original[key]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"name,time\n", "not a trace"),
        (b"\x89PNG\r\n", "not a trace"),
        (b'{"name": "x"}', "not a trace"),
        (b"[1, 2]", "not a trace"),
        (b"[" * 100_000, "not a trace"),
        (gzip.compress(b"[]" * 1000, mtime=0)[:-12], "truncated"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_what_is_no_trace(file, data, cause):
    file.write_bytes(data)
    with pytest.raises(TraceError, match=cause):
        summary_of(file)


def test_a_file_cut_anywhere_is_called_truncated(file):
    data = VERSION_1.read_bytes().rstrip()
    for size in range(1, len(data), 7):
        file.write_bytes(data[:size])
        with pytest.raises(TraceError, match="truncated"):
            summary_of(file)


def test_a_missing_op_is_noticed(file):
    document = json.loads(VERSION_1.read_text())
    document["traceEvents"] = [e for e in document["traceEvents"] if e["name"] != "load"]
    file.write_text(json.dumps(document))
    with pytest.raises(TraceError, match="damaged"):
        summary_of(file)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_counts_uncompressed_bytes(file, monkeypatch, pack):
    monkeypatch.setattr(decoding, "MOST_BYTES", 1000)
    file.write_bytes(pack(b"[" + b" " * 1000 + b"]"))
    with pytest.raises(TraceError, match="larger than the limit"):
        summary_of(file)


def test_another_programs_trace(file):
    file.write_text(
        """[{"ph": "E", "pid": "main", "tid": "7", "ts": "9"},
        {"ph": "X", "pid": "main", "tid": 7, "ts": 2, "dur": 3, "name": "inner"},
        {"ph": "B", "pid": "main", "tid": 7, "ts": 1, "name": "outer"},
        {"ph": "B", "pid": "main", "tid": 8, "ts": 1, "name": "open"},
        """
    )
    summary = summary_of(file)
    assert (totals(summary), summary["work_us"]) == ({"outer": 8, "inner": 3}, 8)
    assert summary["warnings"] == ["1 span(s) that never ended left out"]
    graph = ("critical_path", "critical_path_us", "predicted_wall_us")
    assert [summary[key] for key in graph] == [None] * 3


@pytest.mark.skipif(not OTHERS.is_dir(), reason="other projects' traces are not distributed")
class TestOtherProjects:
    def test_mxnet(self):
        expected = json.loads((OTHERS / "mxnet-training.expected.json").read_text())
        rows = summary_of(OTHERS / "mxnet-training.json")["ops"]
        assert {
            r["name"]: {"count": r["count"], "total_us": r["total_us"]} for r in rows
        } == expected

    def test_pytorch(self):
        summary = summary_of(OTHERS / "pytorch-gpu-streams.json.gz")
        assert summary["ops"] and any("stream" in track["name"] for track in summary["tracks"])

    @pytest.mark.parametrize(
        ("name", "expected", "warnings"),
        [
            ("out-of-order", {"A": 10, "B": 8, "C": 6}, 0),
            ("simple-partial-trailing-comma", {"alpha": 14, "beta": 12, "gamma": 5}, 1),
            ("simple-object", {"alpha": 14, "beta": 12}, 1),
            ("not-enough-end-events", {"A": 1}, 1),
        ],
    )
    def test_speedscope(self, name, expected, warnings):
        summary = summary_of(OTHERS / f"speedscope-{name}.json")
        assert (totals(summary), len(summary["warnings"])) == (expected, warnings)

    def test_several_processes(self):
        assert len(summary_of(OTHERS / "speedscope-multiprocess.json")["tracks"]) == 8


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda trace: {**trace, "dropped": None}, "damaged"),
        (lambda trace: {**trace, "otherData": {**trace["otherData"], "engines": [{}]}}, "damaged"),
        (lambda trace: {**trace, "otherData": {**trace["otherData"], "version": "1"}}, "damaged"),
        (lambda trace: {**trace, "otherData": {**trace["otherData"], "written": [1]}}, "damaged"),
        (lambda trace: trace["traceEvents"], "lost the otherData"),
    ],
)
def test_an_edited_file_is_refused_with_the_cause(file, edit, cause):
    file.write_text(json.dumps(edit(json.loads(VERSION_1.read_text()))))
    with pytest.raises(TraceError, match=cause):
        summary_of(file)
