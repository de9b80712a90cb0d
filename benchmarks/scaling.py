"""Whether the cost of an op grows with the size of the job.

Each pattern runs at a size N and at 10 N. The cost is the CPU time of all threads, divided by the
size. The target is that the cost at most doubles. Arguments pick patterns by a part of their name.

The last column leaves out Python's garbage collector, whose full collections a small job escapes.
It explains a miss, but does not excuse one.
"""

import gc
import logging
import math
import sys
import time

from scaling_patterns import arrays, cancels, engines, failures, features, waits
from scaling_patterns.support import SIZES

TARGET = 2
ROUNDS = 3
PATIENCE_SECONDS = 1.0  # A pattern that has taken this long gets no further round.


class CollectorClock:
    def __init__(self):
        self.seconds = 0.0

    def __call__(self, phase, info):
        self.seconds += time.thread_time() * (1 if phase == "stop" else -1)


COLLECTOR = CollectorClock()


def microseconds_per_op(pattern, size):
    """Return the cost with the collector and without. A pattern may return its own CPU time."""
    gc.collect()
    start, COLLECTOR.seconds = time.process_time(), 0.0
    seconds = pattern(size)
    if seconds is not None:
        return seconds / size * 1e6, math.nan
    seconds = time.process_time() - start
    return seconds / size * 1e6, (seconds - COLLECTOR.seconds) / size * 1e6


def measure(pattern):
    size, rounds = SIZES[pattern], []
    pattern(10)  # The first run pays for imports.
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(rounds) < ROUNDS and (not rounds or time.monotonic() < deadline):
        rounds.append([microseconds_per_op(pattern, n) for n in (size, 10 * size)])
    return map(min, zip(*rounds, strict=True))


def main(words):
    logging.disable()
    gc.callbacks.append(COLLECTOR)
    print(f"{'µs of CPU time per op':<44}{'N':>6}{'at N':>9}{'at 10 N':>9}{'ratio':>7}{'no gc':>7}")
    misses = 0
    for module in (arrays, failures, cancels, waits, engines, features):
        for pattern, size in SIZES.items():
            name = pattern.__name__.replace("_", " ")
            if pattern.__module__ != module.__name__:
                continue
            if words and not any(word in name for word in words):
                continue
            (small, small_own), (large, large_own) = measure(pattern)
            is_missed = large > TARGET * small
            misses += is_missed
            figures = f"{size:>6}{small:>9.1f}{large:>9.1f}{large / small:>7.1f}"
            figures += f"{large_own / small_own:>7.1f}".replace("nan", "  -")
            print(f"{name:<44}{figures}{'  over the target' if is_missed else ''}", flush=True)
    print(f"{misses} pattern(s) over the target of {TARGET}")


if __name__ == "__main__":
    main(sys.argv[1:])
