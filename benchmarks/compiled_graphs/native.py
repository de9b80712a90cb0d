"""One C kernel as a de.Kernel, on Taskflow, and as OpenMP tasks."""

import ctypes
import statistics
import subprocess
from functools import partial
from itertools import product

import numpy as np
from mixing import BUILT, last_row, load_kernel, new_grid, views_of

import depengine as de

from .timing import WORKERS, at_least, in_turns, print_row, seconds_of

TASKS = 1024
PEERS = {"C loop": "loop", "Taskflow": "taskflow", "OpenMP": "openmp"}
# The runs of the graph in one trial, for each length of kernel in microseconds.
RUNS = {0: 200, 1: 80, 5: 20, 20: 6}


def rounds_per_microsecond(library: ctypes.CDLL, rounds: int = 1_000_000) -> float:
    cells = new_grid(1)
    run = partial(library.mix, cells.ctypes.data, cells.ctypes.data, rounds)
    return rounds / min(seconds_of(run) for _ in range(20)) / 1e6


def time_peer(peer: str, width: int, runs: int, rounds: int) -> tuple[float, np.ndarray]:
    numbers = (WORKERS, width, TASKS // width, runs, rounds)
    output = subprocess.check_output([BUILT / "peers", peer, *map(str, numbers)], text=True)
    seconds, *cells = output.split()
    return float(seconds), np.array([int(cell) for cell in cells], np.uint64)


def time_ours(kernel: de.Kernel, width: int, runs: int, rounds: int) -> tuple[float, np.ndarray]:
    """As the peers do, it starts afresh and runs the graph once before the clock starts."""
    mix, grid = de.task(kernel, writes=[1]), new_grid(width)
    with de.Engine(WORKERS) as engine:
        with engine.capture() as graph:
            for cells, out in views_of(grid, TASKS):
                mix(cells, out, rounds)
        compiled = graph.compile()
        compiled.launch().result()
        seconds = seconds_of(lambda: compiled.launch(times=runs).result())
    return seconds, last_row(grid)


def compare(repeats: int) -> None:
    library = load_kernel()
    kernel, rate = de.Kernel(library.mix_step), rounds_per_microsecond(library)
    print(f"Native steps in a graph of {TASKS}: µs per step, and our speed over each peer's")
    print_row("", *PEERS, "depengine", "/ OpenMP", "/ Taskflow")
    rows = []
    for width, (microseconds, runs) in product((2, 8), RUNS.items()):
        case = (width, runs, round(microseconds * rate))
        trials = {name: partial(time_peer, peer, *case) for name, peer in PEERS.items()}
        seconds = in_turns({**trials, "ours": partial(time_ours, kernel, *case)}, repeats)
        costs = [each / (runs * TASKS) * 1e6 for each in seconds.values()]
        rows.append([*costs, *(seconds[peer] / seconds["ours"] for peer in ("OpenMP", "Taskflow"))])
        print_row(f"{width} wide, {microseconds} µs", *rows[-1])
    means = [statistics.geometric_mean(column) for column in zip(*rows, strict=True)]
    print_row("geometric mean", *means, note=at_least(1, means[-1]))
