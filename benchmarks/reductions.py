"""Sums into one array with ``de.Sum``, beside the plain loop, and the memory of pending ones."""

import argparse
import statistics
import threading
import time
import tracemalloc
from collections.abc import Callable

import numba
import numpy as np

import depengine as de

WORKERS = 2
Run = Callable[[Callable[..., object]], np.ndarray]


def gram(block: np.ndarray, g: de.Sum[np.ndarray]) -> None:
    g += block.T @ block


def attract(these: np.ndarray, those: np.ndarray, on_these: de.Sum, on_those: de.Sum) -> None:
    """Add the forces between two blocks of bodies, each of unit mass, to both."""
    x, y, z = (those[axis] - these[axis, :, None] for axis in range(3))
    squares = x * x + y * y + z * z + 1e-3
    weights = 1 / (squares * np.sqrt(squares))
    for axis, distances in enumerate((x, y, z)):
        distances *= weights
        on_these[axis] += distances.sum(1)
        on_those[axis] -= distances.sum(0)


@numba.njit(nogil=True)
def attract_in_loops(
    these: np.ndarray, those: np.ndarray, on_these: de.Sum, on_those: de.Sum
) -> None:
    """The same sums. Each element of the targets is added to once, as in `attract`."""
    by_those, by_these = np.zeros(these.shape), np.zeros(those.shape)
    for i in range(these.shape[1]):
        for j in range(those.shape[1]):
            x, y, z = (
                those[0, j] - these[0, i],
                those[1, j] - these[1, i],
                those[2, j] - these[2, i],
            )
            square = x * x + y * y + z * z + 1e-3
            weight = 1 / (square * np.sqrt(square))
            for axis, distance in enumerate((x, y, z)):
                by_those[axis, i] += distance * weight
                by_these[axis, j] += distance * weight
    on_these += by_those
    on_those -= by_these


def gram_sum() -> Run:
    blocks = np.random.default_rng(0).normal(size=(64, 2000, 256))

    def run(call: Callable[..., object]) -> np.ndarray:
        g = np.zeros((256, 256))
        for block in blocks:
            call(block, g)
        return g

    return run


def n_body_step(bodies: int, size: int) -> Run:
    positions = np.random.default_rng(0).normal(size=(3, bodies))
    blocks = [slice(start, start + size) for start in range(0, bodies, size)]

    def run(call: Callable[..., object]) -> np.ndarray:
        forces = np.zeros_like(positions)
        for place, i in enumerate(blocks):
            # A block pulls on itself once, so the second half of that sum is thrown away.
            call(positions[:, i], positions[:, i], forces[:, i], np.zeros((3, size)))
            for j in blocks[:place]:
                call(positions[:, i], positions[:, j], forces[:, i], forces[:, j])
        return forces

    return run


def timed(run: Run, call: Callable[..., object]) -> tuple[float, np.ndarray]:
    start = time.perf_counter()
    result = run(call)
    de.wait()
    return time.perf_counter() - start, result


def megabytes_of_pending(count: int) -> float:
    """The peak of what NumPy and Python allocate, while the target is held up and afterwards."""
    target, pushed = np.zeros(1_000_000), threading.Event()
    add = de.task(lambda total: total[:8].__iadd__(1).size, reduces={"total": np.add})
    with de.Engine(WORKERS, max_pending=None) as engine:
        tracemalloc.start()
        engine.push(lambda op_ctx: pushed.wait(), writes=target)
        for _ in range(count):
            add(target)
        pushed.set()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert target[0] == count
    return peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=7)
    repeats = parser.parse_args().repeats
    # Until it has freed a large block, glibc gives temporaries back to the system after each call.
    # That would slow some threads and not others.
    np.ones(2_000_000)
    programs = {"Gram sum": (gram_sum(), gram)}
    for size in (256, 512, 1024):
        programs[f"N-body, NumPy, {size}"] = n_body_step(8192, size), attract
        programs[f"N-body, numba, {size}"] = n_body_step(8192, size), attract_in_loops
    print(f"{'':22}{'plain loop, s':>15}{'de.Sum, s':>12}{'times as fast':>15}")
    with de.Engine(WORKERS, blas_threads=1):
        for name, (run, fn) in programs.items():
            times, task = [], de.task(fn)
            for _ in range(repeats):
                (plain, expected), (ours, result) = timed(run, fn), timed(run, task)
                assert np.array_equal(result, expected)
                times.append((plain, ours))
            plain, ours = map(statistics.median, zip(*times, strict=True))
            print(f"{name:22}{plain:15.3f}{ours:12.3f}{plain / ours:15.2f}", flush=True)
    print(f"10,000 pending reductions into 8 MB add {megabytes_of_pending(10_000):.0f} MB")


if __name__ == "__main__":
    main()
