"""Whether the time and memory of compiling grow in step with the graph."""

import ctypes
import gc
import multiprocessing
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
from footprint import resident_mib

import depengine as de

from .timing import WORKERS, print_row, verdict

Calls = Iterator[tuple[np.ndarray, np.ndarray]]
Shape = Callable[[np.ndarray, np.ndarray], Calls]


@numba.njit
def add_corner(source: np.ndarray, out: de.InOut[np.ndarray]) -> None:
    out[0, 0] = (out[0, 0] + source[-1, 0] + 1) % 1_000_003


def tiles_reused(a: np.ndarray, b: np.ndarray) -> Calls:
    for step in range(len(a)):
        sweep, tile = divmod(step, 16)
        source, out = (b, a) if sweep % 2 else (a, b)
        yield source[tile : tile + 3], out[tile + 1 : tile + 2]


def views_distinct(a: np.ndarray, b: np.ndarray) -> Calls:
    for row in range(len(a)):
        yield a[row : row + 1], b[row : row + 1]


def rows_then_whole(a: np.ndarray, b: np.ndarray) -> Calls:
    """Every read follows every write, so an edge for each pair would be quadratic."""
    rows = len(a) // 2
    for row in range(rows):
        yield b[row : row + 1], a[row : row + 1]
    for row in range(rows, 2 * rows):
        yield a[:rows], b[row : row + 1]


def growing_prefixes(a: np.ndarray, b: np.ndarray) -> Calls:
    """Every read overlaps every earlier write, so even finding the pairs would be quadratic."""
    for row in range(1, len(a)):
        yield a[:row], a[row : row + 1]


SHAPES: dict[str, Shape] = {
    "tiles reused": tiles_reused,
    "distinct views": views_distinct,
    "rows, then the whole": rows_then_whole,
    "growing prefixes": growing_prefixes,
}


def resident_bytes() -> float:
    """Unlike tracemalloc, this counts what C code allocates too."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return resident_mib() * 2**20


def costs_of(shape: Shape, steps: int) -> tuple[float, float, float, float]:
    """The seconds and the bytes per step of capturing, and then of compiling."""
    state, expected = np.ones((2, 2, steps, 4), np.int64)
    task = de.task(add_corner)
    with de.Engine(WORKERS) as engine:
        # A small graph comes first, so that numba has done its own compiling.
        with engine.capture() as small:
            for call in shape(*np.ones((2, 32, 4), np.int64)):
                task(*call)
        small.compile().launch().result()

        empty, start = resident_bytes(), time.perf_counter()
        with engine.capture() as graph:
            for call in shape(*state):
                task(*call)
        capturing = time.perf_counter() - start

        captured, start = resident_bytes(), time.perf_counter()
        compiled = graph.compile()
        compiling = time.perf_counter() - start
        added = resident_bytes() - captured
        compiled.launch().result()
    for call in shape(*expected):
        add_corner.py_func(*call)
    assert np.array_equal(state, expected)
    return capturing, (captured - empty) / steps, compiling, added / steps


def measure() -> None:
    print("Capturing and then compiling, once each: seconds, and the bytes that each adds per step")
    print_row("", "capture s", "bytes", "compile s", "bytes")
    # Each case gets a new process, or it would reuse the memory that the one before had freed.
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, max_tasks_per_child=1) as pool:
        for name, shape in SHAPES.items():
            for steps in (10_000, 100_000):
                capturing, held, compiling, added = pool.submit(costs_of, shape, steps).result()
                is_met = compiling < 3 and added < 1000
                note = verdict("under 3 s and 1 KB", is_met) if steps == 100_000 else ""
                cells = (capturing, f"{held:.0f}", compiling, f"{added:.0f}")
                print_row(f"{name}, {steps:,}", *cells, note=note)
