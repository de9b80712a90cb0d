"""Neither the size of the blocks nor the way that a line is parsed changes what is read."""

import gzip
import json
import tracemalloc
from array import array
from pathlib import Path

import pytest

import depengine as de
from depengine.tools.trace import decoding
from depengine.tools.trace.model import TraceError
from depengine.tools.trace.ops import OpCollector
from depengine.tools.trace.reading import read_trace

VERSION_1 = Path(__file__).with_name("samples") / "version-1.json"


def contents(path):
    def plain(value):
        if isinstance(value, array):
            return value.tobytes()  # NaN then equals itself.
        if isinstance(value, dict):
            return [(key, plain(item)) for key, item in value.items()]
        return plain(vars(value)) if hasattr(value, "__dict__") else value

    trace = read_trace(path)
    trace.left_out = trace.warnings()
    return plain(trace)


def record(path, names):
    def nothing(op_ctx):
        pass

    def fail(op_ctx):
        raise ValueError('"after":[[1]]}},\n')

    with de.Engine(2) as engine, engine.trace(path):
        shared = engine.new_var("shared")
        for priority, name in enumerate(names):
            variable = engine.new_var(name)
            for _ in range(20):
                engine.push(nothing, reads=[shared], writes=[variable], name=name)
                engine.push(nothing, reads=[variable], writes=[shared], priority=priority)
        engine.push(lambda op_ctx: engine.push(nothing))
        engine.push(fail, writes=[shared])
        engine.push(nothing, reads=[shared])
        with pytest.raises(ValueError):
            engine.wait_for_all()
        de.counter("loss", 0.25)


@pytest.fixture
def parsed_as_json(monkeypatch):
    """A block that starts with other events goes to the JSON parser whole, so these are small."""
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 2000)
    counts, add = [], OpCollector.add_events

    def counting(self, events):
        counts.append(len(events))
        add(self, events)

    monkeypatch.setattr(OpCollector, "add_events", counting)
    return counts


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"])
def test_the_writers_ops_take_the_fast_way(file, parsed_as_json, newline):
    """If this fails, the writer has changed and the pattern in lines.py has to follow it."""
    record(file, ["a", "x[0:2, 1]", 'say "\\"', "行列", "RAM"])
    file.write_bytes(file.read_bytes().replace(b"\n", newline))
    assert len(read_trace(file).ops) == 204
    assert sum(parsed_as_json) < 60  # An op that lies in two blocks is among them.


@pytest.mark.parametrize(
    "name", ["a", 'q"\\', "a],[5", "WAR", "RAW", 'x",1],[2,"RAW","y', "WA],[5", "]]}},\n", "a,"]
)
def test_both_ways_to_parse_an_op_agree(file, parsed_as_json, name):
    record(file, ["first", name])
    as_written = contents(file)
    file.write_text(json.dumps(json.loads(file.read_text())))
    parsed_as_json.clear()
    assert contents(file) == as_written
    assert sum(parsed_as_json) == 84


def test_counters_and_unknown_facts_are_kept(file):
    record(file, ["a"])
    document = json.loads(file.read_text())
    document["otherData"]["later"] = [1]
    next(e for e in document["traceEvents"] if e.get("cat") == "op")["args"]["gil"] = 0.5
    file.write_text(json.dumps(document))
    trace = read_trace(file)
    assert (trace.header["later"], trace.ops.gil[0]) == ([1], 0.5)
    assert list(trace.counters["loss"][1]) == [0.25] and trace.counters["pending ops"][1][-1] == 0


@pytest.mark.parametrize("size", [4, 7, 64, 1000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("indent", ["as written", None, 2])
def test_the_size_of_blocks_changes_nothing(file, monkeypatch, size, encoding, indent):
    text = VERSION_1.read_text()
    if indent != "as written":
        document = {"first": 1.25e-30, **json.loads(text)}
        text = json.dumps(document, indent=indent, ensure_ascii=False)
    file.write_text(text, encoding)
    expected = contents(VERSION_1)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    assert contents(file) == expected


@pytest.mark.parametrize("size", [4, 50, 10_000])
@pytest.mark.parametrize("separator", [",", ",\n"])
@pytest.mark.parametrize("fault", ['{"ph":"i" "ts":1}', '{"ph":"i"} {"ph":"i"}', ""])
def test_an_error_has_its_place_in_the_file(file, monkeypatch, size, separator, fault):
    good = ['{"ph":"i","ts":1,"name":"a"}'] * 20
    file.write_text(text := f"[{separator.join([*good, fault, *good])}]")
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(text)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", size)
    place = f"not valid JSON.* line {expected.value.lineno}, column {expected.value.colno}$"
    with pytest.raises(TraceError, match=place):
        read_trace(file)


@pytest.mark.parametrize("end", ["", ",", ",\n", "]", ",]", ",{}]"])
def test_a_bare_list_may_end_in_any_way(file, end):
    file.write_text('[{"ph":"X","name":"a","ts":0,"dur":1}' + end)
    trace = read_trace(file)
    assert (len(trace.spans), trace.warnings()) == (1, [])


@pytest.mark.parametrize("padding", [0, 30_000_000])
def test_a_small_file_needs_little_memory(file, padding):
    data = VERSION_1.read_bytes().replace(b"\n", b" " * padding + b"\n", 1)
    file.write_bytes(gzip.compress(data, 1) if padding else data)
    tracemalloc.start()
    try:
        assert len(read_trace(file).ops) == 10
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()
