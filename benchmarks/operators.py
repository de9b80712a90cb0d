"""An imperative add of tiny tensors, from the first call to the last finish, beside MXNet's."""

import argparse
import statistics
import time

from overhead import WORKERS, mxnet_timer

import depengine as de
from depengine import operators as ops

CALLS, REPEATS = 50_000, 5


def time_depengine():
    with de.Engine(WORKERS) as engine:
        a, b = ops.ones(4, dtype="f4"), ops.ones(4, dtype="f4")
        engine.wait_for_all()
        start = time.perf_counter()
        for _ in range(CALLS):
            a + b
        engine.wait_for_all()
        return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mxnet-python", required=True, help="a Python with MXNet 1.9.1")
    with mxnet_timer(parser.parse_args().mxnet_python) as time_mxnet:
        rounds = [(time_depengine(), time_mxnet("add", CALLS)) for _ in range(REPEATS)]
    ours, theirs = (statistics.median(times) / CALLS * 1e6 for times in zip(*rounds, strict=True))
    print(f"µs per a + b: {ours:.1f}; MXNet 1.9.1: {theirs:.1f} ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    main()
