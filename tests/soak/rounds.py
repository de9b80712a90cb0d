"""One round: threads run programs, while the main thread traces, forks and is interrupted."""

import contextlib
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import trio

import depengine as de
from tests.soak import injection
from tests.soak.ledger import Ledger
from tests.soak.programs.catalogue import run_apart, run_program
from tests.soak.programs.displays import checked_trace
from tests.soak.pusher import Counter, Pusher
from tests.support import FREE_THREADED, MODES, TIMEOUT

PUSHERS, PROGRAMS_AT_ONCE = 2, 3
FEATURES = ["rounds", "ops", "failures", "forks", "interrupts", "traces", "traced ops"]
FEATURES += [f"rounds in {mode} mode" for mode in MODES]


def run_round(seed, lasting, gpu, programs, trace_file):
    """Return how much of each feature ran."""
    rng = random.Random(seed)
    with Ledger().listening() as ledger:
        share_engine(rng, ledger, lasting, gpu, programs, trace_file)
    ledger.check()
    if rng.random() < 0.25:
        ledger.tally.update(injection.run_round(rng, programs))
    return ledger.tally


def share_engine(rng, ledger, lasting, gpu, programs, trace_file):
    mode = None if rng.random() < 0.7 else rng.choice(MODES)
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(PUSHERS + PROGRAMS_AT_ONCE + 1))
        engine, cupy = lasting, gpu.cupy
        if mode is not None:
            room, seed = rng.choice([4, 64, None]), rng.randrange(10**9)
            engine = de.Engine(rng.randrange(1, 5), mode=mode, max_pending=room, seed=seed)
            stack.enter_context(engine)
            cupy = None  # The model remembers every stream, which would look like a leak.
        forks = rng.random() < 0.2
        if forks and FREE_THREADED:
            # There a dict that threads contend for, as the model's pool is, can stay locked in the
            # child, which then hangs in a finaliser before `os.fork` returns.
            cupy = None
        before, counter = engine.stats()["pushed"], Counter(engine)
        pushers = [
            Pusher(rng.random(), engine, counter, pool, cupy, ledger) for _ in range(PUSHERS)
        ]
        calls = [(trio.run, pusher.run, rng.randrange(200)) for pusher in pushers]
        calls += [
            (run_program, program, engine, random.Random(rng.random()), ledger)
            for program in rng.sample(programs, PROGRAMS_AT_ONCE)
        ]
        trace = checked_trace(engine, trace_file, random.Random(rng.random()), ledger)
        ledger.is_traced = rng.random() < 0.2
        with trace if ledger.is_traced else contextlib.nullcontext():
            runs = [pool.submit(run_apart, *call) for call in calls]
            if forks:
                fork(engine)
                ledger.count("forks")
            if de.COMPILED and mode in (None, "threaded") and rng.random() < 0.3:
                interrupt(engine, counter, random.Random(rng.random()), ledger)
                ledger.count("interrupts")
            for run in runs:
                run.result()
        with ledger.reporting():
            engine.wait_for_all()
        stats = engine.stats()
    counter.check()
    ledger.raised.update(*(pusher.check() for pusher in pushers))
    assert gpu.races == []
    assert stats["pending"] == stats["running"] == stats["unreported"] == 0
    ledger.count("ops", stats["pushed"] - before)
    ledger.count("rounds")
    ledger.count(f"rounds in {mode or 'threaded'} mode")


def fork(engine):
    if (child := os.fork()) == 0:
        status = 1
        try:
            signal.alarm(TIMEOUT)
            counter = Counter(engine)
            for _ in range(10):
                counter.push([0, 1])
            engine.wait_for_all()
            status = int(counter.counts != [10, 10])
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0


def interrupt(engine, counter, rng, ledger):
    """Push and wait until Ctrl-C, which must leave no op half pushed."""
    delay, main, is_armed = rng.random() / 100, threading.get_ident(), threading.Lock()

    def send():
        is_armed.acquire()
        time.sleep(delay)  # so that it lands anywhere
        signal.pthread_kill(main, signal.SIGINT)

    is_armed.acquire()
    sender = threading.Thread(target=send)
    sender.start()
    try:
        is_armed.release()
        while not ledger.is_interrupt_dropped:
            for _ in range(rng.randrange(20)):
                counter.push([0, 1])
            engine.wait_for_var(counter.variables, TIMEOUT)
    except KeyboardInterrupt:
        pass
    sender.join()
