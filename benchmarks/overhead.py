"""Microseconds per empty op, from the first push to the last finish, beside our peers."""

import argparse
import gc
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import dask.threaded
from graphs import GRAPHS, Step, count_variables

import depengine as de

WORKERS = 2
Timer = Callable[..., float]


def nothing(*args: object) -> None:
    pass


def time_depengine(graph: str, ops: int) -> float:
    steps = GRAPHS[graph](ops)
    with de.Engine(WORKERS) as engine:
        variables = [engine.new_var() for _ in range(count_variables(steps))]
        pushes = [([variables[i] for i in step.reads], [variables[step.write]]) for step in steps]
        gc.collect()
        start = time.perf_counter()
        for reads, writes in pushes:
            engine.push(nothing, reads=reads, writes=writes)
        engine.wait_for_all()
        elapsed = time.perf_counter() - start
        assert sum(var.version for var in variables) == ops
    return elapsed


def capture(
    engine: de.Engine, graph: str, ops: int, fn: Callable[..., None]
) -> tuple[de.Graph, list[de.Var]]:
    steps = GRAPHS[graph](ops)
    variables = [engine.new_var() for _ in range(count_variables(steps))]
    with engine.capture() as captured:
        for reads, write in steps:
            engine.push(fn, reads=[variables[i] for i in reads], writes=variables[write])
    return captured, variables


def time_replay(graph: str, ops: int, captured: int = 1000) -> float:
    with de.Engine(WORKERS) as engine:
        replay, variables = capture(engine, graph, captured, nothing)
        gc.collect()
        start = time.perf_counter()
        for _ in range(ops // captured):
            replay.launch()
        engine.wait_for_all()
        elapsed = time.perf_counter() - start
        assert sum(var.version for var in variables) == ops
    return elapsed


def dask_graph(steps: list[Step]) -> dict[str, tuple[object, ...]]:
    """The same order as explicit edges, worked out before the clock starts."""
    writer: dict[int, str] = {}
    readers: dict[int, list[str]] = {}
    tasks = {}
    for index, (reads, write) in enumerate(steps):
        key = f"op-{index}"
        before = {writer[var] for var in (*reads, write) if var in writer}
        tasks[key] = (nothing, *sorted(before.union(readers.pop(write, ()))))
        writer[write] = key
        for var in reads:
            readers.setdefault(var, []).append(key)
    return tasks


def time_dask(graph: str, ops: int) -> float:
    tasks = dask_graph(GRAPHS[graph](ops))
    gc.collect()
    start = time.perf_counter()
    dask.threaded.get(tasks, list(tasks), num_workers=WORKERS)
    return time.perf_counter() - start


def time_executor(graph: str, ops: int) -> float:
    """It has no dependencies, so every graph is the same to it."""
    with ThreadPoolExecutor(WORKERS) as pool:
        gc.collect()
        start = time.perf_counter()
        for future in [pool.submit(nothing) for _ in range(ops)]:
            future.result()
        return time.perf_counter() - start


@contextmanager
def mxnet_peer(python: str) -> Iterator[Callable[..., list[str]]]:
    """Give a function that sends words to mxnet_peer.py, and returns the words of its answer."""
    with subprocess.Popen(
        [python, str(Path(__file__).with_name("mxnet_peer.py"))],
        env={**os.environ, "MXNET_CPU_WORKER_NTHREADS": str(WORKERS)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as peer:

        def ask(*words: object) -> list[str]:
            assert peer.stdin and peer.stdout
            print(*words, file=peer.stdin, flush=True)
            return peer.stdout.readline().split()

        yield ask


@contextmanager
def mxnet_timer(python: str) -> Iterator[Timer]:
    with mxnet_peer(python) as ask:
        yield lambda *words: float(ask(*words)[0])


def compare_throughput(peers: dict[str, tuple[Timer, int]], repeats: int) -> None:
    print(f"µs per empty op, {WORKERS} workers, median of {repeats}")
    costs: dict[str, list[float]] = {name: [] for name in peers}
    for graph in GRAPHS:
        # In turns, so that a slow spell of the machine falls on all alike.
        rounds = [
            {name: timer(graph, ops) / ops * 1e6 for name, (timer, ops) in peers.items()}
            for _ in range(repeats)
        ]
        for name in peers:
            costs[name].append(statistics.median(times[name] for times in rounds))
    print(f"{'':20}" + "".join(f"{title:>13}" for title in (*GRAPHS, "geo. mean", "vs ours")))
    ours = statistics.geometric_mean(costs["depengine"])
    for name, row in costs.items():
        mean = statistics.geometric_mean(row)
        print(f"{name:20}" + "".join(f"{x:13.2f}" for x in (*row, mean)) + f"{mean / ours:12.2f}x")


def compare_round_trips(repeats: int, trips: int = 5000) -> None:
    with de.Engine(WORKERS) as engine, ThreadPoolExecutor(WORKERS) as pool:
        var = engine.new_var()

        def push_and_wait_for_var() -> None:
            engine.push(nothing, writes=[var])
            engine.wait_for_var(var)

        cases = {
            "push().result()": lambda: engine.push(nothing).result(),
            "push, wait_for_var": push_and_wait_for_var,
            "submit().result()": lambda: pool.submit(nothing).result(),
        }
        times: dict[str, list[float]] = {name: [] for name in cases}
        for _ in range(repeats):
            for name, trip in cases.items():
                start = time.perf_counter()
                for _ in range(trips):
                    trip()
                times[name].append((time.perf_counter() - start) / trips * 1e6)
    print(f"\nµs per round trip, median of {repeats}")
    executor = statistics.median(times["submit().result()"])
    for name, samples in times.items():
        cost = statistics.median(samples)
        print(f"{name:20}{cost:13.2f}{cost / executor:12.2f}x ThreadPoolExecutor")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet-python", required=True, help="a Python with MXNet 1.9.1")
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    print(f"depengine is {'compiled' if de.COMPILED else 'interpreted'}")
    with mxnet_timer(options.mxnet_python) as time_mxnet:
        peers = {
            "depengine": (time_depengine, 50_000),
            "depengine, replayed": (time_replay, 50_000),
            "MXNet 1.9.1": (time_mxnet, 50_000),
            "ThreadPoolExecutor": (time_executor, 50_000),
            # Fewer, since Dask's cost per task grows with the graph.
            "Dask threaded": (time_dask, 5_000),
        }
        compare_throughput(peers, options.repeats)
    compare_round_trips(options.repeats)


if __name__ == "__main__":
    main()
