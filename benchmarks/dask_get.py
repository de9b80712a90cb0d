"""`de.dask_get` beside Dask's threaded scheduler with as many threads: time, and peak memory."""

import argparse
import gc
import resource
import statistics
import subprocess
import sys
import time

import dask
import dask.array as da

import depengine as de

SCHEDULERS = {"depengine": de.dask_get, "dask": "threads"}


def random(shape, chunks):
    return da.random.default_rng(0).random(shape, chunks=chunks)


def transposed_sum(x):
    return (x + x.T).sum()


def smooth(x):
    return x.map_overlap(lambda block: block * 0.5, depth=1, boundary="periodic").sum()


TINY = {
    "(x + 1).sum()": lambda: (da.ones(100_000, chunks=10) + 1).sum(),
    "(x + x.T).sum()": lambda: transposed_sum(da.ones((600, 600), chunks=10)),
    "(x - x.mean(0)).max()": lambda: ((x := random((500, 500), 10)) - x.mean(0)).max(),
    "map_overlap": lambda: smooth(da.ones((250, 250), chunks=10)),
}

# Each array has 4.6 GB, in chunks of 8 MB.
SHAPE = 24_000, 24_000
LARGE = {
    "x.sum()": lambda: random(SHAPE, 1000).sum(),
    "x.std(0)": lambda: random(SHAPE, 1000).std(0),
    "(x + x.T).sum()": lambda: transposed_sum(random(SHAPE, 1000)),
    "rechunk": lambda: random(SHAPE, 1000).rechunk((250, 4000)).sum(),
    "map_overlap": lambda: smooth(random(SHAPE, 1000)),
}


def seconds_of(call, *args, **options):
    gc.collect()
    start = time.perf_counter()
    call(*args, **options)
    return time.perf_counter() - start


def compare_times(rounds=7):
    print("chunks of 10 or 100 numbers: µs per task of the whole compute(), and times as fast")
    print(f"{'':24}{'tasks':>8}{'depengine':>11}{'dask':>8}")
    for name, make in TINY.items():
        array, keys = make(), []
        counter = None, None, lambda key, dsk, state, keys=keys: keys.append(key), None, None
        assert array.compute(scheduler=de.dask_get) == array.compute(callbacks=[counter])
        pairs = [
            [seconds_of(array.compute, scheduler=one) for one in SCHEDULERS.values()]
            for _ in range(rounds)
        ]
        ours, theirs = (
            statistics.median(side) / len(keys) * 1e6 for side in zip(*pairs, strict=True)
        )
        ratio = statistics.median(slow / fast for fast, slow in pairs)
        print(f"{name:24}{len(keys):8}{ours:11.0f}{theirs:8.0f}{ratio:8.2f}x")


def peak_mib():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def print_peak(name, scheduler):
    array = LARGE[name]()
    before = peak_mib()
    array.compute(scheduler=SCHEDULERS[scheduler])
    print(peak_mib(), peak_mib() - before)


def compare_memory(workers, rounds=3):
    """A process's peak never falls, so each run has a process of its own. This needs Linux."""

    def measure(name, scheduler):
        command = [sys.executable, __file__, f"--workers={workers}", "--peak", name, scheduler]
        runs = [map(float, subprocess.check_output(command).split()) for _ in range(rounds)]
        return map(statistics.median, zip(*runs, strict=True))

    print("4.6 GB of generated chunks: peak resident MiB, and how much of that compute() added")
    print(f"{'':24}" + f"{'depengine':>11}{'dask':>8}{'':9}" * 2)
    for name in LARGE:
        columns = zip(*(measure(name, one) for one in SCHEDULERS), strict=True)
        print(f"{name:24}" + "".join(f"{a:11.0f}{b:8.0f}{a / b:8.2f}x" for a, b in columns))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--only", choices=["time", "memory"])
    parser.add_argument("--peak", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    with de.Engine(options.workers), dask.config.set(num_workers=options.workers):
        if options.peak:
            print_peak(*options.peak)
            return
        # A child starts with its parent's peak, so memory goes first, while the parent is small.
        if options.only != "time":
            compare_memory(options.workers)
        if options.only != "memory":
            compare_times()


if __name__ == "__main__":
    main()
