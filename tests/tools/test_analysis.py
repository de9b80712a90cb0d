import random

import pytest

from depengine.tools.trace.model import TraceError
from tests.support import TIMEOUT, nothing
from tests.tools.made_up import PUSHER, WORKER, Run, summary_of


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
    assert summary["ops"][0] == {"name": "side", "where": None, **side}
    assert [track["share"] for track in summary["tracks"]] == [1, 0]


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


def predicted(run, file):
    return list(summary_of(run.save(file))["predicted_wall_us"].values())


@pytest.mark.parametrize("length", [1000, 50_000])
@pytest.mark.parametrize("share", [0, 0.1, 0.25, 0.5, 0.75, 1])
def test_only_one_op_at_a_time_holds_the_gil(file, length, share):
    run = Run(1)
    for _ in range(320):
        run.op("op", length, gil=share * length)
    times = [time / (320 * length) for time in predicted(run, file)]
    for workers, time in zip([1, 2, 4, 8, 16], times, strict=True):
        least = max(share, 1 / workers)
        # Long ops take turns with the GIL, and so all reach their other part together.
        most = least if length == 1000 else share + (1 - share) / workers
        assert 0.999 * least <= time <= 1.25 * most  # Passing the GIL takes time too.


def test_a_long_python_op_lets_others_have_the_gil(file):
    run = Run(1)
    run.op("python", 1e6, gil=1e6)
    for _ in range(10):
        run.op("native", 5e4, gil=100)
    assert predicted(run, file)[1] == pytest.approx(1e6, rel=0.01)


def test_waiting_for_the_gil_is_not_work(file):
    run = Run(2)
    for step in range(10):
        for track in (WORKER, WORKER + 1):
            run.op("python", 2e4, start=2e4 * step, track=track, cpu=1e4, gil=1e4)
    summary = summary_of(run.save(file))
    assert summary["work_us"] == pytest.approx(2e5, rel=0.01)
    assert summary["workers"] == {"count": 2, "busy_share": pytest.approx(0.5, rel=0.01)}
    assert predicted(run, file) == pytest.approx([2e5] * 5, rel=0.02)
    assert summary["findings"][0]["kind"] == "gil"


def test_sleeping_beside_python_is_not_waiting_for_the_gil(file):
    run = Run(2)
    run.op("python", 1e5, gil=1e5)
    run.op("sleep", 1e5, start=0, track=WORKER + 1, cpu=20, gil=10)
    assert predicted(run, file)[:2] == pytest.approx([2e5, 1e5], rel=0.06)


def test_tiny_ops_cost_what_the_engine_does_without_the_recording(file):
    run = Run(1)
    for step in range(1000):
        run.think(5)
        run.op("tiny", 1, start=5000 + 4 * step, gil=1)
    run.header["gil"] = {PUSHER: [4000, 1000], WORKER: [2000, 1000]}
    assert predicted(run, file) == pytest.approx([7000] * 5, rel=0.03)


def test_short_ops_stay_on_one_worker_in_a_trace_without_the_gil(file):
    run = Run(1)
    for step in range(1000):
        run.op("tiny", 5, start=7 * step, ready=0)
    assert predicted(run, file) == pytest.approx([7000] * 5, rel=0.03)
    assert summary_of(file)["gil"] == "unknown"
    run.header["free_threaded"] = True
    assert predicted(run, file)[1] < 6000


@pytest.mark.parametrize(
    "gil", [None, 3, [], {"1": 5}, {"1": [1]}, {"1": ["1", 2]}, {"1": [-1, 0]}, {"1": [10**400, 0]}]
)
def test_damaged_times_of_threads(file, gil):
    run = Run()
    run.op("op", 100)
    run.header["gil"] = gil
    with pytest.raises(TraceError, match="damaged"):
        summary_of(run.save(file))


def test_ops_that_never_ran_are_not_on_the_critical_path(file):
    run = Run()
    run.op("first", 100, writes="a", state="failed", error="Boom")
    run.op("skipped", 0, writes="a", state="skipped", ran=False)
    run.op("clean up", 100, writes="a")
    run.op("cancelled", 0, writes="a", state="cancelled", ran=False)
    assert summary_of(run.save(file))["critical_path"] == ["first", "clean up"]


def test_idle_workers_are_shown(file):
    run = Run(4)
    for _ in range(5):
        run.op("link", 100, writes="a")
    summary = summary_of(run.save(file))
    assert summary["workers"] == {"count": 4, "busy_share": 0.25}
    assert [track["share"] for track in summary["tracks"]] == [1, 0, 0, 0]
