"""Tasks on array views, beside the same code run serially and beside Dask. Linux only."""

import gc
import multiprocessing
import resource
import statistics
import time
from itertools import combinations_with_replacement

import dask.array
import numpy as np
from footprint import resident_mib
from overhead import WORKERS, time_dask
from scipy.linalg import solve_triangular
from threadpoolctl import threadpool_limits

import depengine as de

N, TILE = 3072, 384
REPEATS = 5


def factor(tile: de.InOut):
    tile[:] = np.linalg.cholesky(tile)


def solve(diagonal, tile: de.InOut):
    tile[:] = solve_triangular(diagonal, tile.T, lower=True, check_finite=False).T


def update(a, b, c: de.InOut):
    c -= a @ b.T


def cholesky(m, factor, solve, update):
    tiles = [slice(start, start + TILE) for start in range(0, N, TILE)]
    for n, k in enumerate(tiles):
        factor(m[k, k])
        for i in tiles[n + 1 :]:
            solve(m[k, k], m[i, k])
        for j, i in combinations_with_replacement(tiles[n + 1 :], 2):
            update(m[i, k], m[j, k], m[i, j])
    return m


def serially(m):
    return cholesky(m, factor, solve, update)


def with_tasks(m):
    with de.Engine(WORKERS):
        return cholesky(m, *map(de.task, (factor, solve, update)))


def with_dask(m):
    chunked = dask.array.from_array(m, chunks=TILE, name=False)
    return dask.array.linalg.cholesky(chunked, lower=True).compute(num_workers=WORKERS)


def time_cholesky(run):
    """In a process of its own, so that the peak memory is this run's."""
    x = np.random.default_rng(0).random((N, 8))
    times = []
    with threadpool_limits(1):
        for _ in range(3):
            m = x @ x.T
            m.flat[:: N + 1] += 1
            start = time.perf_counter()
            last_row = run(m)[-1].copy()
            times.append(time.perf_counter() - start)
            assert np.isclose(last_row @ last_row, x[-1] @ x[-1] + 1)
            del m
    return statistics.median(times), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare_cholesky():
    print(f"Cholesky, n = {N} in tiles of {TILE}, one BLAS thread a worker, median of {REPEATS}")
    runs = serially, with_tasks, with_dask
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        rounds = [pool.map(time_cholesky, runs, 1) for _ in range(REPEATS)]
    seconds, peaks = np.median(rounds, axis=0).T
    for run, time_taken, peak in zip(runs, seconds, peaks, strict=True):
        speed = seconds[0] / time_taken
        print(f"{run.__name__:14}{time_taken:8.3f} s{speed:8.2f}x serial{peak:8.0f} MiB at peak")


@de.task
def nothing(a, b, c: de.InOut):
    pass


def microseconds_per_call(calls, hold=None):
    """With `hold`, all are pending at once behind a writer of that array."""
    with de.Engine(WORKERS, max_pending=8192 if hold is None else None) as engine:
        gate = []
        gc.collect()
        start = time.perf_counter()
        if hold is not None:
            engine.push_async(gate.append, writes=hold)
            while not gate:
                engine.push(id).result()
        for a, b, c in calls:
            nothing(a, b, c)
        for op_ctx in gate:
            op_ctx.async_on_complete()
        de.wait()
        return (time.perf_counter() - start) / len(calls) * 1e6


def compare_calls():
    m, tiles = np.zeros((512, 512)), [slice(start, start + 16) for start in range(0, 512, 16)]
    calls = [(m[i, k], m[j, k], m[i, j]) for k in tiles for i in tiles for j in tiles]
    rounds = [
        (microseconds_per_call(calls), time_dask("random", 5000) / 5000 * 1e6)
        for _ in range(REPEATS)
    ]
    ours, theirs = np.median(rounds, axis=0)
    print(
        f"\nµs per task with three tiles: {ours:.2f}; Dask's: {theirs:.0f} ({theirs / ours:.1f}x)"
    )


def compare_view_counts():
    print("\nµs per call, with this many distinct views pending")
    for kind in ("rows", "columns", "tiles"):
        costs = {}
        for count in (1_000, 100_000):
            m = np.zeros(
                {"rows": (count, 4), "columns": (4, count), "tiles": (count // 25, 200)}[kind]
            )
            if kind == "tiles":
                views = [
                    m[i : i + 2, j : j + 4] for i in range(0, len(m), 2) for j in range(0, 200, 4)
                ]
            else:
                views = list(m if kind == "rows" else m.T)
            calls = [(None, None, view) for view in views]
            runs = [microseconds_per_call(calls, m) for _ in range(REPEATS)]
            costs[count] = statistics.median(runs)
        row = "".join(f"{count:10,}:{cost:6.2f}" for count, cost in costs.items())
        print(f"{kind:14}{row}{costs[100_000] / costs[1_000]:8.2f}x")


def sliding_windows():
    x, sizes = np.ones(1_000_100), []
    with de.Engine(WORKERS):
        for start in range(1_000_000):
            nothing(x[start : start + 64], None, x[start + 64 : start + 65])
            if start % 200_000 == 199_999:
                sizes.append(f"{resident_mib():.1f}")
    print("\nresident MiB after each 200,000 sliding windows:", *sizes)


if __name__ == "__main__":
    compare_cholesky()
    compare_calls()
    compare_view_counts()
    sliding_windows()
