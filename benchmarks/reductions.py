"""Sums into one array with ``de.Sum``, beside the plain loop, and the memory of pending ones."""

import argparse
import statistics
import threading
import time
import tracemalloc
from collections.abc import Callable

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


def gram_sum() -> Run:
    blocks = np.random.default_rng(0).normal(size=(64, 2000, 256))

    def run(call: Callable[..., object]) -> np.ndarray:
        g = np.zeros((256, 256))
        for block in blocks:
            call(block, g)
        return g

    return run


def n_body_step() -> Run:
    positions = np.random.default_rng(0).normal(size=(3, 8192))
    blocks = [slice(start, start + 256) for start in range(0, 8192, 256)]

    def run(call: Callable[..., object]) -> np.ndarray:
        forces = np.zeros_like(positions)
        for place, i in enumerate(blocks):
            # A block pulls on itself once, so the second half of that sum is thrown away.
            call(positions[:, i], positions[:, i], forces[:, i], np.zeros((3, 256)))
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
    print(f"{'':12}{'plain loop, s':>15}{'de.Sum, s':>12}{'times as fast':>15}")
    with de.Engine(WORKERS, blas_threads=1):
        for name, run, fn in [
            ("Gram sum", gram_sum(), gram),
            ("N-body step", n_body_step(), attract),
        ]:
            times, task = [], de.task(fn)
            for _ in range(repeats):
                (plain, expected), (ours, result) = timed(run, fn), timed(run, task)
                assert np.array_equal(result, expected)
                times.append((plain, ours))
            plain, ours = map(statistics.median, zip(*times, strict=True))
            print(f"{name:12}{plain:15.3f}{ours:12.3f}{plain / ours:15.2f}", flush=True)
    print(f"10,000 pending reductions into 8 MB add {megabytes_of_pending(10_000):.0f} MB")


if __name__ == "__main__":
    main()
