"""A tiled Smith-Waterman alignment, against prange over its diagonals."""

from functools import partial
from itertools import product

import numba
import numpy as np

import depengine as de

from .timing import WORKERS, in_place, in_turns, print_row, verdict

LENGTH = 2048
MATCH, MISMATCH, GAP = 2, -1, -1


@numba.njit
def score(
    a: np.ndarray, b: np.ndarray, above: np.ndarray, left: np.ndarray, out: de.Out[np.ndarray]
) -> None:
    """`above` starts at the corner, one column before the tile."""
    for i in range(len(a)):
        diagonal, best = left[i - 1] if i else above[0], left[i]
        for j in range(len(b)):
            up = out[i - 1, j] if i else above[j + 1]
            best = max(0, diagonal + (MATCH if a[i] == b[j] else MISMATCH), up + GAP, best + GAP)
            out[i, j], diagonal = best, up


@numba.njit
def tile_arguments(
    a: np.ndarray, b: np.ndarray, scores: np.ndarray, i: int, j: int, size: int
) -> tuple[np.ndarray, ...]:
    return (
        a[i : i + size],
        b[j : j + size],
        scores[i, j : j + size + 1],
        scores[i + 1 : i + size + 1, j],
        scores[i + 1 : i + size + 1, j + 1 : j + size + 1],
    )


@numba.njit(parallel=True)
def run_prange(a: np.ndarray, b: np.ndarray, scores: np.ndarray, size: int) -> None:
    tiles = len(a) // size
    for diagonal in range(2 * tiles - 1):
        first = max(0, diagonal - tiles + 1)
        for index in numba.prange(min(diagonal + 1, tiles) - first):
            row = first + np.int64(index)
            x, y, above, left, out = tile_arguments(
                a, b, scores, row * size, (diagonal - row) * size, size
            )
            score(x, y, above, left, out)


def run_loop(tiles: list[tuple[np.ndarray, ...]]) -> None:
    for arguments in tiles:
        score(*arguments)


def milliseconds(size: int, repeats: int) -> list[float]:
    """A trial is one alignment, since repeats in a launch would overlap and prange's cannot."""
    a, b = np.random.default_rng(0).integers(4, size=(2, LENGTH), dtype=np.uint8)
    scores = np.zeros((LENGTH + 1, LENGTH + 1), np.int32)
    corners = product(range(0, LENGTH, size), repeat=2)
    tiles = [tile_arguments.py_func(a, b, scores, i, j, size) for i, j in corners]
    task = de.task(score)
    with de.Engine(WORKERS) as engine:
        with engine.capture() as graph:
            for arguments in tiles:
                task(*arguments)
        compiled = graph.compile()
        trials = {
            "plain loop": in_place(partial(run_loop, tiles), scores),
            "prange": in_place(partial(run_prange, a, b, scores, size), scores),
            "depengine": in_place(lambda: compiled.launch().result(), scores),
        }
        in_turns(trials, 1)  # This keeps numba's compilation out of the samples.
        return [seconds * 1e3 for seconds in in_turns(trials, repeats).values()]


def compare(repeats: int) -> None:
    numba.set_num_threads(WORKERS)
    samples = 3 * repeats  # A trial is short, so more are needed.
    print(f"Smith-Waterman on {LENGTH} letters: ms, median of {samples}, and our speed over each")
    print_row("", "plain loop", "prange", "depengine", "/ loop", "/ prange")
    for size in (32, 64, 128):
        loop, prange, ours = milliseconds(size, samples)
        note = verdict("above 1", prange > ours)
        print_row(f"tiles of {size}", loop, prange, ours, loop / ours, prange / ours, note=note)
