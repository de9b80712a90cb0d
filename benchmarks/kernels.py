"""Tasks that call a ``nogil`` numba kernel on a stencil, beside the plain loop over that kernel."""

import argparse
import statistics
import time
from collections.abc import Callable

import numba
import numpy as np

import depengine as de

WORKERS, WIDTH = 2, 8
SECONDS_PER_RUN = 0.2


@numba.njit(nogil=True)
def kernel(left: np.ndarray, right: np.ndarray, out: np.ndarray, rounds: int) -> None:
    value = (left[0] + right[0]) / 2
    for _ in range(rounds):
        value = value * 0.999999 + 0.5
    out[0] = value


def update(left: np.ndarray, right: np.ndarray, out: de.Out[np.ndarray], rounds: int) -> None:
    kernel(left, right, out, rounds)


def sweep(call: Callable[..., object], sweeps: int, rounds: int) -> tuple[float, np.ndarray]:
    """Two rows of cells take turns. Each cell is written from its neighbours in the other row."""
    grid = np.arange(2.0 * WIDTH * 16).reshape(2, WIDTH, 16)
    cells = [list(row) for row in grid]
    start = time.perf_counter()
    for step in range(sweeps):
        old, new = cells[step % 2], cells[1 - step % 2]
        for at in range(WIDTH):
            call(old[max(at - 1, 0)], old[min(at + 1, WIDTH - 1)], new[at], rounds)
    de.wait()
    return time.perf_counter() - start, grid


def rounds_per_microsecond() -> float:
    rounds = 100_000
    return rounds * 10 * WIDTH / min(sweep(kernel, 10, rounds)[0] for _ in range(5)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("microseconds", type=float, nargs="*", default=[0, 6, 22, 85])
    options = parser.parse_args()
    print(f"{'kernel, µs':>10}{'plain loop, µs':>16}{'tasks, µs':>12}{'times as fast':>15}")
    with de.Engine(WORKERS):
        speed, task = rounds_per_microsecond(), de.task(update)
        for length in options.microseconds:
            sweeps, rounds = int(SECONDS_PER_RUN * 1e6 / (length + 3) / WIDTH), int(length * speed)
            times = []
            for _ in range(options.repeats):
                plain, expected = sweep(kernel, sweeps, rounds)
                ours, grid = sweep(task, sweeps, rounds)
                assert np.array_equal(grid, expected)
                times.append((plain, ours))
            plain, ours = (
                statistics.median(column) / (sweeps * WIDTH) * 1e6
                for column in zip(*times, strict=True)
            )
            print(f"{length:10g}{plain:16.1f}{ours:12.1f}{plain / ours:15.2f}", flush=True)


if __name__ == "__main__":
    main()
