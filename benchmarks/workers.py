"""What more workers cost, and what they gain on pure Python. It needs no peer."""

import statistics
import sys
import time

from graphs import GRAPHS, count_variables

import depengine as de


def count(op_ctx: de.OpContext, rounds: int) -> None:
    total = 0
    for number in range(rounds):
        total += number * number


def seconds_per_op(workers: int, graph: str, ops: int, rounds: int) -> float:
    steps = GRAPHS[graph](ops)
    with de.Engine(workers) as engine:
        variables = [engine.new_var() for _ in range(count_variables(steps))]
        pushes = [([variables[i] for i in step.reads], [variables[step.write]]) for step in steps]
        start = time.perf_counter()
        for reads, writes in pushes:
            engine.push(count, rounds, reads=reads, writes=writes)
        engine.wait_for_all()
        return (time.perf_counter() - start) / ops


def medians(counts: list[int], graph: str, ops: int, rounds: int) -> list[float]:
    turns = [[seconds_per_op(n, graph, ops, rounds) for n in counts] for _ in range(7)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def main() -> None:
    has_gil = getattr(sys, "_is_gil_enabled", lambda: True)()
    print(f"Python {sys.version.split()[0]}, GIL {'on' if has_gil else 'off'}")
    counts = [2, 8, 32]
    by_graph = [medians(counts, graph, 50_000, 0) for graph in GRAPHS]
    for workers, costs in zip(counts, zip(*by_graph, strict=True), strict=True):
        print(f"{workers:3} workers: {statistics.geometric_mean(costs) * 1e6:.2f} µs per empty op")
    rounds = int(20_000 * 1e-3 / medians([1], "independent", 20, 20_000)[0])
    one, two = medians([1, 2], "independent", 500, rounds)
    print(
        f"pure-Python ops of {one * 1e3:.1f} ms: {one / two:.2f}x as fast on two workers as on one"
    )


if __name__ == "__main__":
    main()
