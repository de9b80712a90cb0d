"""One round: several pushers, while the main thread traces, forks and is interrupted."""

import contextlib
import contextvars
import json
import logging
import os
import random
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import trio

import depengine as de
from tests.soak.pusher import Counter, Pusher
from tests.support import FREE_THREADED, MODES, TIMEOUT, Boom

PUSHERS = 3


class Told(logging.Handler):
    """The failures that waits have raised and that the engine has logged."""

    def __init__(self):
        super().__init__()
        self.failures, self.surprises = set(), []
        self.is_interrupt_dropped = False

    def note_unraisable(self, unraisable):
        """Python drops a Ctrl-C that lands in a finaliser."""
        if unraisable.exc_type is KeyboardInterrupt:
            self.is_interrupt_dropped = True
        else:
            self.surprises.append(unraisable.exc_value)

    def report(self, error):
        if isinstance(error, Boom):
            self.failures.add(str(error))
        elif not isinstance(error, de.DependencyError):
            self.surprises.append(error)

    def emit(self, record):
        self.report(record.exc_info[1] if record.exc_info else record.getMessage())


def run_round(seed, lasting, gpu, trace_file):
    """Returns how many ops it pushed."""
    rng, told = random.Random(seed), Told()
    mode = None if rng.random() < 0.7 else rng.choice(MODES)
    with contextlib.ExitStack() as stack:
        logging.getLogger("depengine").addHandler(told)
        stack.callback(logging.getLogger("depengine").removeHandler, told)
        sys.unraisablehook = told.note_unraisable
        pool = stack.enter_context(ThreadPoolExecutor(PUSHERS + 1))
        engine, cupy = lasting, gpu.cupy
        if mode is not None:
            room = rng.choice([4, 64, None])
            engine = de.Engine(rng.randrange(1, 5), mode=mode, max_pending=room, seed=seed)
            stack.enter_context(engine)
            cupy = None  # the model remembers every stream, which would look like a leak
        forks = rng.random() < 0.2
        if forks and FREE_THREADED:
            # There a dict that threads contend for, as the model's pool is, can stay locked in the
            # child, which then hangs in a finaliser before `os.fork` returns.
            cupy = None
        before, counter = engine.stats()["pushed"], Counter(engine)
        pushers = [
            Pusher(f"{seed}.{index}", engine, counter, pool, cupy, told.report)
            for index in range(PUSHERS)
        ]
        is_traced = rng.random() < 0.2
        with engine.trace(trace_file) if is_traced else contextlib.nullcontext():
            # Without the GIL, a thread that an op adds to the pool inherits that op's groups.
            runs = [
                pool.submit(contextvars.Context().run, trio.run, pusher.run, rng.randrange(200))
                for pusher in pushers
            ]
            if forks:
                fork(engine)
            if de.COMPILED and mode in (None, "threaded") and rng.random() < 0.3:
                interrupt(engine, counter, rng, told)
            for run in runs:
                run.result()
        try:
            engine.wait_for_all()
        except (Boom, de.DependencyError) as error:
            told.report(error)
        stats = engine.stats()
    counter.check()
    assert told.failures == set().union(*(pusher.check() for pusher in pushers))
    assert (told.surprises, gpu.races) == ([], [])
    assert stats["pending"] == stats["running"] == stats["unreported"] == 0
    assert not is_traced or json.loads(trace_file.read_bytes())["traceEvents"]
    return stats["pushed"] - before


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


def interrupt(engine, counter, rng, told):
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
        while not told.is_interrupt_dropped:
            for _ in range(rng.randrange(20)):
                counter.push([0, 1])
            engine.wait_for_var(counter.variables, TIMEOUT)
    except KeyboardInterrupt:
        pass
    sender.join()
