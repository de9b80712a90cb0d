"""What a trace costs to record, write and summarise, and how well it predicts."""

import contextlib
import gc
import io
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from graphs import GRAPHS, count_variables

import depengine as de

WORKERS = 2
OPS = 50_000
REPEATS = 9


def nothing(op_ctx: de.OpContext) -> None:
    pass


def run(graph: str, ops: int, path: Path, tracing: str) -> tuple[float, float]:
    """Microseconds per op to run, and then to write the file."""
    steps = GRAPHS[graph](ops)
    with de.Engine(WORKERS) as engine:
        variables = [engine.new_var() for _ in range(count_variables(steps))]
        pushes = [([variables[i] for i in step.reads], [variables[step.write]]) for step in steps]
        if tracing == "off again":
            with engine.trace(path):
                pass
        gc.collect()
        with engine.trace(path) if tracing == "on" else contextlib.nullcontext():
            start = time.perf_counter()
            for reads, writes in pushes:
                engine.push(nothing, reads=reads, writes=writes)
            engine.wait_for_all()
            finished = time.perf_counter()
        return (finished - start) / ops * 1e6, (time.perf_counter() - finished) / ops * 1e6


def compare_recording(path: Path) -> None:
    states = ("off", "off again", "on")
    print(f"µs per empty op, median of {REPEATS}")
    print(f"{'':13}" + "".join(f"{title:>11}" for title in (*states, "added", "writing")))
    for graph in GRAPHS:
        rounds = [[run(graph, OPS, path, state) for state in states] for _ in range(REPEATS)]
        off, again, on = (statistics.median(row[n][0] for row in rounds) for n in range(3))
        writing = statistics.median(row[2][1] for row in rounds)
        print(f"{graph:13}" + "".join(f"{x:11.2f}" for x in (off, again, on, on - off, writing)))


def summarise(path: Path) -> tuple[dict[str, dict[str, float]], float, float]:
    """The summary, with the seconds and the megabytes that it took."""
    command = [sys.executable, "-m", "depengine", "trace", "summary", "--json", path]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        text = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    return json.loads(text), time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def parse_only(path: Path) -> float:
    """The seconds that the standard library takes to parse the events and keep none."""
    start = time.perf_counter()
    with path.open() as file:
        for line in file:
            if line.startswith('{"ph"'):
                json.loads(line.rstrip(",\n"))
    return time.perf_counter() - start


def compare_sizes(path: Path) -> None:
    print("\nsummary of the random graph")
    for ops in (100_000, 300_000, 1_000_000):
        with ProcessPoolExecutor(1) as pool:  # a child's peak memory starts at its parent's
            pool.submit(run, "random", ops, path, "on").result()
        _, seconds, megabytes = summarise(path)
        size = path.stat().st_size / 1e6
        print(
            f"{ops:9,} ops, {size:4.0f} MB file: {seconds:5.1f} s, {megabytes:5.0f} MB of memory, "
            f"{seconds / parse_only(path):.2f} times as long as json.loads on each line"
        )


def compare_prediction(path: Path) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "examples"))
    from kernel_ridge import load, timed_fit

    x, targets, _, _ = load(5)
    predicted, measured = [], []
    with contextlib.redirect_stdout(io.StringIO()):
        timed_fit(x, targets, workers=WORKERS)
        for _ in range(5):
            timed_fit(x, targets, path, workers=1)
            predicted.append(summarise(path)[0]["predicted_wall_us"][str(WORKERS)] / 1e6)
            measured.append(timed_fit(x, targets, workers=WORKERS)[1])
    guess, truth = statistics.median(predicted), statistics.median(measured)
    print(f"\nthe demo on {WORKERS} workers, from a trace on one, median of 5")
    print(f"predicted {guess:.2f} s, measured {truth:.2f} s: {guess / truth - 1:+.1%}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for compare in (compare_recording, compare_sizes, compare_prediction):
            compare(Path(folder, "trace.json"))
