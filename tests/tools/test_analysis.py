import random

import pytest

from tests.support import TIMEOUT, nothing
from tests.tools.made_up import Run, summary_of


def test_a_diamond(file):
    run = Run()
    run.op("top", 100, writes="a")
    run.op("side", 200, reads="a", writes="b")
    run.op("side", 500, reads="a", writes="c")
    run.op("bottom", 50, reads="bc")
    summary = summary_of(run.save(file))
    assert (summary["wall_us"], summary["work_us"], summary["critical_path_us"]) == (850, 850, 650)
    assert summary["critical_path"] == ["top", "side", "bottom"]
    assert summary["predicted_wall_us"] == {"1": 850, "2": 650, "4": 650, "8": 650, "16": 650}
    side = {"count": 2, "total_us": 700, "min_us": 200, "max_us": 500, "mean_us": 350}
    assert summary["ops"][0] == {"name": "side", **side, "where": None}
    assert [track["share"] for track in summary["tracks"]] == [1]


def test_independent_ops_divide_among_the_workers(file):
    run = Run()
    for _ in range(16):
        run.op("free", 100)
    assert list(summary_of(run.save(file))["predicted_wall_us"].values()) == [
        1600,
        800,
        400,
        200,
        100,
    ]


def test_the_prediction_follows_priorities(file):
    run = Run()
    run.op("first", 10, writes="a")
    run.op("short", 100, reads="a")
    run.op("short", 100, reads="a")
    run.op("long", 200, reads="a", priority=1)
    assert summary_of(run.save(file))["predicted_wall_us"]["2"] == 210


def test_the_prediction_keeps_the_pushers_time_and_waits(file):
    run = Run()
    for _ in range(2):
        run.op("a", 100)
        run.op("a", 100)
        run.wait()
        run.think(30)
    run.op("last", 100)
    summary = summary_of(run.save(file))
    assert (summary["predicted_wall_us"]["1"], summary["predicted_wall_us"]["4"]) == (560, 360)
    assert [row["name"] for row in summary["ops"]] == ["a", "last"]


def test_async_ops_take_no_worker_and_a_stream_takes_one_op_at_a_time(file):
    run = Run()
    for _ in range(3):
        run.op("fetch", 250, lane="async")
        run.op("kernel", 100, lane="gpu(0) stream 0")
    assert set(summary_of(run.save(file))["predicted_wall_us"].values()) == {300}


@pytest.mark.parametrize("seed", range(10))
def test_the_critical_path_of_a_random_graph(file, seed):
    rng, run, done = random.Random(seed), Run(), []
    for _ in range(60):
        read, write = rng.sample("abcdefgh", 2)
        length = rng.randrange(1, 100)
        run.op("op", length, read, write)
        before = [end for r, w, end in done if w in (read, write) or r == write]
        done.append((read, write, max(before, default=0) + length))
    summary = summary_of(run.save(file))
    assert summary["critical_path_us"] == max(end for _, _, end in done)
    assert summary["predicted_wall_us"]["1"] == summary["work_us"]


def test_a_recorded_run_with_nested_waits(engine, file):
    def parent(op_ctx):
        engine.push(nothing, name="child").result(TIMEOUT)

    var = engine.new_var()
    with engine.trace(file):
        for name in "abc":
            engine.push(parent, name=name, writes=[var])
    summary = summary_of(file)
    assert [name for name in dict.fromkeys(summary["critical_path"]) if name != "child"] == [*"abc"]
    assert summary["states"] == {"done": 6}
    assert summary["critical_path_us"] <= summary["work_us"] + 1e-6


def test_a_recorded_run_without_ops(engine, file):
    with engine.trace(file):
        pass
    summary = summary_of(file)
    assert (summary["ops"], summary["critical_path"], summary["work_us"]) == ([], [], 0)
