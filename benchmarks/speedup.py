"""Speed-up against kernel size, for one C kernel on a stencil under each scheduler. Linux only.

The baseline is a loop in C, which pays nothing for each call. Two workers can at best double it.
"""

import argparse
import os
from collections.abc import Callable
from functools import partial

import dask.threaded
import numba
import numpy as np
from compiled_graphs.native import TASKS, rounds_per_microsecond, time_ours, time_peer
from compiled_graphs.timing import WORKERS, in_turns, print_row, seconds_of
from mixing import addresses_of, last_row, load_kernel, new_grid, views_of
from overhead import mxnet_peer
from patterns import WIDTH, inputs_of

import depengine as de

MICROSECONDS = (0.3, 1, 3, 10, 30, 100, 300, 1000)
LIBRARY = load_kernel()
mix = LIBRARY.mix

# Given the runs of the graph and the kernel's rounds, a contestant returns its seconds and result.
Contestant = Callable[[int, int], tuple[float, np.ndarray]]


def time_in_runs(run: Callable[[], object], runs: int) -> float:
    """As in the C++ peers, one run comes before the clock starts."""
    run()
    return seconds_of(lambda: [run() for _ in range(runs)])


@numba.njit(nogil=True)
def mix_cells(cells: np.ndarray, out: de.Out[np.ndarray], rounds: int) -> None:
    mix(cells.ctypes.data, out.ctypes.data, rounds)


def time_tasks(runs: int, rounds: int) -> tuple[float, np.ndarray]:
    grid, task = new_grid(WIDTH), de.task(mix_cells)
    views = views_of(grid, TASKS)

    def run() -> None:
        for cells, out in views:
            task(cells, out, rounds)
        de.wait()

    with de.Engine(WORKERS):
        return time_in_runs(run, runs), last_row(grid)


@numba.njit(parallel=True)
def run_prange(grid: np.ndarray, rounds: int) -> None:
    for row in range(TASKS // WIDTH):
        old, new = grid[row % 2], grid[1 - row % 2]
        for cell in numba.prange(WIDTH):
            mix(old[cell].ctypes.data, new[cell + 1].ctypes.data, rounds)


def time_prange(runs: int, rounds: int) -> tuple[float, np.ndarray]:
    grid = new_grid(WIDTH)
    return time_in_runs(partial(run_prange, grid, rounds), runs), last_row(grid)


def time_dask(runs: int, rounds: int) -> tuple[float, np.ndarray]:
    """Dask is given its edges ready-made, since it cannot find them for in-place code."""

    def step(cells: int, out: int, *before: None) -> None:
        mix(cells, out, rounds)

    grid = new_grid(WIDTH)
    steps = zip(addresses_of(grid, TASKS), inputs_of("stencil", TASKS), strict=True)
    graph = {
        f"t{index}": (partial(step, *addresses), *[f"t{i}" for i in before])
        for index, (addresses, before) in enumerate(steps)
    }
    run = partial(dask.threaded.get, graph, list(graph)[-WIDTH:], num_workers=WORKERS)
    return time_in_runs(run, runs), last_row(grid)


def speedup(
    contestants: dict[str, Contestant], runs: int, rounds: int, repeats: int
) -> list[float]:
    """Return the microseconds of a step in the C loop, and then each contestant's speed-up."""
    everyone = {"C loop": partial(time_peer, "loop", WIDTH), **contestants}
    trials = {name: partial(trial, runs, rounds) for name, trial in everyone.items()}
    loop, *others = in_turns(trials, repeats).values()
    return [loop / (runs * TASKS) * 1e6, *(loop / seconds for seconds in others)]


def plot(names: list[str], rows: list[list[float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panel = figure.subplots()
    sizes, *curves = zip(*rows, strict=True)
    for name, curve, marker in zip(names, curves, "os^vDP", strict=True):
        style = {"linewidth": 2.5, "zorder": 3} if "depengine" in name else {"linestyle": "--"}
        panel.semilogx(sizes, curve, marker=marker, markersize=5, label=name, **style)
    panel.axhline(1, color="grey", linestyle=":")
    panel.xaxis.set_major_formatter("{x:g}")
    panel.set(xlabel="length of one kernel (µs)", ylabel="times as fast as a loop in C", ylim=0)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet-python", required=True, help="a Python with MXNet 1.9.1")
    parser.add_argument("--plot", help="where to save the chart")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:WORKERS])
    numba.set_num_threads(WORKERS)
    rate = rounds_per_microsecond(LIBRARY)
    with mxnet_peer(options.mxnet_python) as ask_mxnet:

        def time_mxnet(runs: int, rounds: int) -> tuple[float, np.ndarray]:
            seconds, *cells = ask_mxnet("mix", TASKS, runs, rounds)
            return float(seconds), np.array([int(cell) for cell in cells], np.uint64)

        contestants: dict[str, Contestant] = {
            "depengine, compiled graph": partial(time_ours, de.Kernel(LIBRARY.mix_step), WIDTH),
            "depengine, tasks": time_tasks,
            "Taskflow (C++)": partial(time_peer, "taskflow", WIDTH),
            "numba.prange": time_prange,
            "MXNet's engine": time_mxnet,
            "Dask, threaded": time_dask,
        }
        print(f"Times as fast as a C loop, {WORKERS} workers, medians of {options.repeats}")
        print_row("", "kernel, µs", "compiled", "tasks", "Taskflow", "prange", "MXNet", "Dask")
        rows = []
        for length in MICROSECONDS:
            runs = max(1, min(8, round(50 / length)))
            rows.append(speedup(contestants, runs, round(length * rate), options.repeats))
            print_row(f"about {length:g} µs", *rows[-1])
    if options.plot:
        plot(list(contestants), rows, options.plot)


if __name__ == "__main__":
    main()
