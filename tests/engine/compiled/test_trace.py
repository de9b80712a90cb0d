"""A trace shows each step of a launch, with its edges."""

import json
import sys
from concurrent.futures import CancelledError

import numpy as np
import pytest

from depengine.engine.trace import recording
from tests import traces
from tests.engine.compiled.kernels import compiled, mix, native
from tests.support import TIMEOUT, eventually, nothing, run


def steps_with_edges(file):
    ops = [op for op in traces.events(file, cat="op") if op["name"] != "launch"]
    places = {op["args"]["id"]: place for place, op in enumerate(ops)}
    return [
        (op["name"], op["args"]["site"], [(places[e[0]], *e[1:3]) for e in op["args"]["after"]])
        for op in ops
    ]


def test_steps_have_the_edges_that_separate_ops_would(engine, file):
    data, var = np.zeros((3, 4), np.uint64), engine.new_var("v")

    def pushes():
        mix(1, data[0], data[1])
        native("mix")(1, data[0], data[2])
        engine.push(nothing, reads=data, writes=var)

    def traced(graph):
        with engine.trace(file):
            engine.push(nothing, writes=data, name="before")
            graph.launch(times=3)
            engine.push(nothing, reads=[data[2], var], name="after")
        return steps_with_edges(file)

    with engine.activate(), engine.capture() as graph:
        pushes()
    assert traced(graph.compile()) == traced(graph)


def test_steps_start_after_their_predecessors_end(engine, file):
    data = np.zeros((6, 100), np.uint64)
    graph = compiled(engine, lambda: [native("mix")(1, data[i - 1], data[i]) for i in range(6)])
    with engine.trace(file):
        graph.launch(times=20).result(TIMEOUT)
    launch, *steps = ops = traces.events(file, cat="op")
    assert len(steps) == 120
    for step in steps:
        args = step["args"]
        assert args["parent"] == launch["args"]["id"]
        assert launch["ts"] <= args["push"] <= args["ready"] <= step["ts"]
        assert all(ops[e[0]]["ts"] + ops[e[0]]["dur"] <= step["ts"] + 0.02 for e in args["after"])
    summary = json.loads(
        run([sys.executable, "-m", "depengine", "trace", "summary", "--json", file]).stdout
    )
    assert {op["name"]: op["count"] for op in summary["ops"]} == {"launch": 1, "mix": 120}


def test_results_pushes_and_failures_belong_to_their_steps(engine, file):
    def pushes():
        first = engine.push(lambda _: engine.push(nothing, name="child").result(), name="first")
        last = engine.push(lambda _: 1 / 0, reads=first, name="last")
        engine.push(nothing, reads=last, name="never")

    graph = compiled(engine, pushes)
    with engine.trace(file), pytest.raises(ZeroDivisionError):
        graph.launch().result(TIMEOUT)
    ops = {name: op["args"] for name, op in traces.ops(file).items()}
    states = {name: op["state"] for name, op in ops.items()}
    assert states == {"launch": "failed", "first": "done", "child": "done", "last": "failed"}
    assert "ZeroDivisionError" in ops["last"]["error"]
    assert ops["child"]["parent"] == ops["first"]["id"]
    assert traces.edges(file) == {("first", "last", "RAW", "the result of first")}


def test_a_long_launch_fills_the_trace_and_no_more(threaded, file, monkeypatch):
    monkeypatch.setattr(recording, "MOST_EVENTS", 50)
    data, calls = np.zeros(1, np.uint64), []

    def pushes():
        native("mix")(1, data[:0], data)
        threaded.push(lambda _: calls.append(None))

    graph = compiled(threaded, pushes)
    with threaded.trace(file), pytest.raises(CancelledError):
        op = graph.launch(times=10**15)
        eventually(lambda: len(calls) > 100)
        op.cancel()
        op.result(TIMEOUT)
    assert 40 < len(traces.events(file, cat="op")) <= 50
    assert traces.ops(file)["launch"]["args"]["state"] == "cancelled"
    assert traces.load(file)["dropped"]["events"] > 50
