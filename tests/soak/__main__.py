"""Runs every feature at once for a set time. A seed repeats the programs, but not their timing."""

import argparse
import faulthandler
import os
import random
import signal
import sys
import tempfile
import time
import warnings
from collections import Counter
from itertools import chain
from pathlib import Path

import depengine as de
from tests.gpu.backends import backend
from tests.soak import injection, rounds
from tests.soak.growth import check_growth, measure
from tests.soak.programs.catalogue import PROGRAMS, load_available
from tests.soak.tally import missing, report
from tests.support import TIMEOUT

WINDOWS = 10
MOST_EXTRA_ROUNDS = 1000  # A short run goes on for up to this many, until every feature has run.


def soak(seconds, seed):
    gpu, programs, samples, tally = backend(), load_available(), [], Counter()
    features = [*rounds.FEATURES, *chain(*PROGRAMS.values()), *injection.FEATURES]
    unavailable = [*chain(*(PROGRAMS[program] for program in PROGRAMS.keys() - programs))]
    unavailable += [] if de.COMPILED else ["interrupts", "native steps"]

    def run_round():
        faulthandler.dump_traceback_later(2 * TIMEOUT, exit=True)
        next_seed, trace_file = seed + tally["rounds"], Path(folder, "trace.json")
        try:
            tally.update(rounds.run_round(next_seed, engine, gpu, programs, trace_file))
        except BaseException as error:
            error.add_note(f"to start with this round, pass the seed {next_seed}")
            raise

    with de.Engine(4, max_pending=256) as engine, tempfile.TemporaryDirectory() as folder:
        for _ in range(WINDOWS):
            deadline = time.monotonic() + seconds / WINDOWS
            while time.monotonic() < deadline:
                run_round()
            samples.append(measure())
            print(f"{tally['rounds']} rounds, {tally['ops']} ops: {samples[-1]}", flush=True)
        for _ in range(MOST_EXTRA_ROUNDS):
            if missing(tally, features, unavailable):
                run_round()
    faulthandler.cancel_dump_traceback_later()
    report(tally, features, unavailable)
    check_growth(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}, Python {sys.version}", flush=True)
    warnings.filterwarnings("ignore", "This process", DeprecationWarning)  # It is about forks.
    warnings.simplefilter("error", RuntimeWarning)
    os.environ.update(TERM="xterm", COLUMNS="100")  # Progress bars depend on these.
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    sys.setswitchinterval(1e-5)
    soak(arguments.minutes * 60, arguments.seed)
    print("passed")


if __name__ == "__main__":
    main()
