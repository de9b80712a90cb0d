"""A damaged file gives figures or a `TraceError`, in the summary and in the report."""

import copy
import gzip
import io
import json
import random
import re
from math import inf, nan
from pathlib import Path

import pytest
from rich.console import Console

import depengine as de
from depengine.tools.trace import decoding
from depengine.tools.trace.analysis import Analysis
from depengine.tools.trace.model import TraceError
from depengine.tools.trace.reading import read_trace
from depengine.tools.trace.report import render
from depengine.tools.trace.summary import print_summary, summarise

VERSION_1 = Path(__file__).with_name("samples") / "version-1.json"
MISSING = object()
VALUES = [
    *(MISSING, None, True, False, "", "x", "7", "\ud800", [], [[]], [1, 2], {}, {"a": None}),
    *(0, 1, -1, 3, 0.5, 5e-324, 2**31, 2**52, 9e18, -9e18, 2**64, 10**400, 1e308, nan, inf, -inf),
]


def foreign():
    common = {"name": "a", "cat": "c", "pid": 1, "tid": 1, "id": 1, "scope": "s", "dur": 5}
    events = [
        {**common, "ph": phase, "ts": time, "args": {"step": 1}}
        for time, phase in enumerate("XBEbneSTpFiCsfP")
    ]
    events += [{**common, "ph": phase, "ts": 1, "id2": {"local": 1}} for phase in "be"]
    events += [
        {"ph": "M", "pid": 1, "tid": 1, "name": name, "args": {"name": "n", "labels": "l"}}
        for name in ("process_name", "thread_name", "process_labels")
    ]
    return {"traceEvents": events, "samples": [{"ts": 1}]}


def recorded(path):
    """It has whatever today's writer adds to version 1."""
    with de.Engine(2) as engine, engine.trace(path):
        variable = engine.new_var("v")
        for _ in range(3):
            engine.push(lambda op_ctx: sum(range(50_000)), writes=[variable])
            engine.push(lambda op_ctx: None, reads=[variable])
        engine.wait_for_all()
    return json.loads(path.read_text())


@pytest.fixture(params=["version 1", "recorded", "foreign"])
def document(request, file):
    if request.param == "version 1":
        return json.loads(VERSION_1.read_text())
    return recorded(file) if request.param == "recorded" else foreign()


def paths_in(value, path=()):
    if isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*path, key)
            yield from paths_in(item, (*path, key))


def changed(document, path, value):
    holder = document = copy.deepcopy(document)
    for key in path[:-1]:
        holder = holder[key]
    if value is MISSING:
        del holder[path[-1]]
    else:
        holder[path[-1]] = value
    return document


def as_written(document):
    """The ops start a block, with three decimals to a time, so that they take the fast way."""
    text = json.dumps(document, separators=(",", ":")).replace('},{"ph"', '},\n{"ph"')
    text = re.sub(r'(?<=":)\d+\.\d\d?(?=,)', lambda match: f"{float(match[0]):.3f}", text)
    return text.replace('{"ph":"X"', " " * decoding.BLOCK_BYTES + '{"ph":"X"', 1)


def is_usable(file):
    try:
        analysis = Analysis(read_trace(file))
        summary = summarise(analysis)
        json.dumps(summary, allow_nan=False)
        print_summary(summary, Console(file=io.StringIO()))
        render(analysis, summary, "title").encode()
    except TraceError as error:
        assert "\n" not in str(error)
        return False
    return True


def test_any_field_may_be_missing_or_wrong(file, document):
    rng, paths, outcomes = random.Random(0), list(paths_in(document)), set()
    facts = [path for path in paths if path[0] != "traceEvents"]
    for path in facts * 2 + rng.choices(paths, k=120):
        write = rng.choice([json.dumps, as_written])
        file.write_text(write(changed(document, path, rng.choice(VALUES))))
        outcomes.add(is_usable(file))
    assert True in outcomes


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, mtime=0)])
def test_any_bytes_may_be_wrong(file, pack):
    rng, data, outcomes = random.Random(0), pack(VERSION_1.read_bytes()), set()
    for _ in range(150):
        at = rng.randrange(len(data))
        piece = rng.choice([b"", b"0", b"-", b".", b'"', b"[", b"}", b"\n", rng.randbytes(2)])
        file.write_bytes(data[:at] + piece + data[at + rng.choice([0, 1, 9, len(data)]) :])
        outcomes.add(is_usable(file))
    assert False in outcomes


@pytest.mark.parametrize("depth", [200, 400, 900, 5000, 200_000])
@pytest.mark.parametrize("key", ["name", "site", "pid", "version", "mode", "cpus"])
def test_any_field_may_be_deep(file, key, depth):
    nest = f'"{key}":{"[" * depth}{"]" * depth},"was":'
    file.write_text(VERSION_1.read_text().replace(f'"{key}":', nest))
    assert not is_usable(file)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("site", 3),
        ("state", "x"),
        ("ran", 0.5),
        ("engine", 1),
        ("push", nan),
        ("cpu", -1),
        ("parent", -2),
        ("after", [[0, "RAW", -1, 1]]),
        ("after", MISSING),
        ("engine", MISSING),
    ],
)
def test_a_malformed_op_is_refused_and_not_misread(file, key, value):
    document = json.loads(VERSION_1.read_text())
    last = max(i for i, event in enumerate(document["traceEvents"]) if event.get("cat") == "op")
    file.write_text(json.dumps(changed(document, ("traceEvents", last, "args", key), value)))
    with pytest.raises(TraceError, match="damaged"):
        read_trace(file)


def test_the_number_of_blas_threads_may_be_missing(file):
    path = ("otherData", "engines", 0, "blas_threads")
    file.write_text(json.dumps(changed(json.loads(VERSION_1.read_text()), path, MISSING)))
    assert is_usable(file)
