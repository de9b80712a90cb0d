"""Runs every feature at once for a set time. A seed repeats the programs, but not their timing."""

import argparse
import faulthandler
import gc
import os
import random
import signal
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import depengine as de
from tests.gpu.backends import backend
from tests.soak.rounds import run_round
from tests.support import FREE_THREADED, TIMEOUT

WINDOWS = 10
# What may be added between the end of the warm-up and the end of the run.
SLACK = {"MiB": 12, "objects": 2000, "threads": 4, "files": 0}
if FREE_THREADED:  # whose allocator frees late, so that both swing by nearly this much
    SLACK |= {"MiB": 32, "objects": 30_000}


def measure():
    gc.collect()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return {
        "MiB": pages * os.sysconf("SC_PAGE_SIZE") >> 20,
        "objects": sys.getallocatedblocks(),
        "threads": threading.active_count(),
        "files": len(os.listdir("/proc/self/fd")),
    }


def growth(samples):
    """The caches and the allocator take the first half to fill."""
    warm, late = samples[: WINDOWS // 2], samples[-2:]
    return {
        what: min(sample[what] for sample in late) - max(sample[what] for sample in warm)
        for what in SLACK
    }


def soak(seconds, seed):
    gpu, samples, first_seed, ops = backend(), [], seed, 0
    with de.Engine(4, max_pending=256) as engine, tempfile.TemporaryDirectory() as folder:
        for _ in range(WINDOWS):
            deadline = time.monotonic() + seconds / WINDOWS
            while time.monotonic() < deadline:
                faulthandler.dump_traceback_later(2 * TIMEOUT, exit=True)
                try:
                    ops += run_round(seed, engine, gpu, Path(folder, "trace.json"))
                except BaseException as error:
                    error.add_note(f"to start with this round, pass the seed {seed}")
                    raise
                seed += 1
            samples.append(measure())
            print(f"{seed - first_seed} rounds, {ops} ops: {samples[-1]}", flush=True)
    faulthandler.cancel_dump_traceback_later()
    grown = {what: more for what, more in growth(samples).items() if more > SLACK[what]}
    assert not grown, f"these have grown: {grown}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}, Python {sys.version}", flush=True)
    warnings.filterwarnings("ignore", "This process", DeprecationWarning)  # forks with threads
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    sys.setswitchinterval(1e-5)
    soak(arguments.minutes * 60, arguments.seed)
    print("passed")


if __name__ == "__main__":
    main()
