"""Rounds in which the engine's own code raises."""

import faulthandler
import functools
import itertools
import logging
import multiprocessing
import random
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import trio

import depengine as de
from tests import probes
from tests.engine import test_internal_errors as errors
from tests.soak.ledger import Ledger
from tests.soak.programs.catalogue import run_apart, run_program
from tests.soak.programs.graphs import mixed_graphs
from tests.soak.pusher import Counter, Pusher
from tests.support import MODES, TIMEOUT, Boom, eventually, nothing, started

SURVIVED, BROKE = "injected errors that an engine survived", "injected errors that broke an engine"
WOKEN = "waits that a break ended"
FEATURES = [SURVIVED, BROKE, WOKEN]
SCENARIOS = [
    errors.chain,
    errors.failure,
    errors.completion,
    errors.arrays,
    errors.nested_wait,
    errors.replay,
]


def run_round(rng, programs):
    """Return how much of each feature ran.

    The round has a process to itself. A compiled engine that breaks never frees its unfinished
    ops, and that growth would hide any other.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(inject, rng, programs).result()


def inject(rng, programs):
    faulthandler.register(signal.SIGALRM, chain=True)  # A hang shows the stacks and ends the child.
    signal.alarm(TIMEOUT + TIMEOUT // 2)
    logging.getLogger("concurrent.futures").disabled = True  # The error may come in its callbacks.
    with Ledger().listening() as ledger:
        break_busy_engine(rng, ledger, programs)
        assert "the engine is broken" in str(ledger.surprises), "the break was not logged"
        logging.disable()
        for _ in range(10):
            inject_into_call(rng, ledger)
    return {feature: ledger.tally[feature] for feature in FEATURES}


def inject_into_call(rng, ledger):
    """Raise at a random call. The engine must then be whole, or else broken for every caller."""
    error, mode = rng.choice([MemoryError, KeyboardInterrupt, Boom]), rng.choice(MODES)
    index, on_worker = rng.randrange(rng.choice([3, 30, 300])), rng.random() < 0.3
    injector = errors.Injector(error("injected"), index, on_worker and mode == "threaded")
    scenario, engines = rng.choice(SCENARIOS), []

    def run(program):
        engines.append(program.engine)
        scenario(program)

    errors.run_with_injection(run, mode, injector)
    if injector.place is not None:
        ledger.count(BROKE if probes.is_broken(engines[0]) else SURVIVED)


class InjectedError(MemoryError):
    pass


class Saboteur(probes.Observer):
    """Raises under the lock, after the engine has taken a given number of steps."""

    def __init__(self, steps):
        self._left = itertools.count(steps, -1)

    def pushed(self, op, state=None):
        if next(self._left) == 0:
            raise InjectedError

    ready = started = finished = pushed


def until_broken(action, *args):
    """Repeat `action`, which may end only with the injected error or an EngineError for it."""
    try:
        while True:
            action(*args)
    except (de.EngineError, InjectedError) as error:
        if not isinstance(error, InjectedError) and not isinstance(error.__cause__, InjectedError):
            raise


def break_busy_engine(rng, ledger, programs):
    """Break an engine while threads run programs on it, and others sleep in each kind of wait."""
    mode = rng.choice(["threaded"] * 3 + MODES)
    engine = de.Engine(rng.randrange(1, 5), mode=mode, max_pending=rng.choice([16, None]))
    var, counter = engine.new_var(), Counter(engine)
    held, op_ctx = started(engine, writes=var)

    async def awaits():
        await held

    def leave_group():
        with engine.group():
            engine.push(nothing, reads=var)

    def wait_once(wait):
        wait()
        raise AssertionError("a wait for an unfinished op has returned")

    def run_pusher(own_rng):
        pusher = Pusher(own_rng.random(), engine, counter, pool, None, ledger)
        trio.run(pusher.run, 30)
        pusher.check()

    waits = [held.result, held.as_future().result, lambda: engine.wait_for_var(var), leave_group]
    waits.append(lambda: trio.run(awaits))
    # The generator of mixed graphs asserts that a cancel succeeds, which a break can prevent.
    chosen = rng.sample([program for program in programs if program is not mixed_graphs], 2)
    actions = [(run_pusher, random.Random(rng.random()))]
    actions += [
        (run_program, program, engine, random.Random(rng.random()), ledger) for program in chosen
    ]
    with ThreadPoolExecutor(len(waits) + len(actions) + 1) as pool:
        start = functools.partial(pool.submit, run_apart, until_broken)
        runs = [start(wait_once, wait) for wait in waits]
        eventually(lambda: probes.count_waiters(engine) >= len(waits))
        probes.observe(engine, Saboteur(rng.randrange(2000)))
        runs += [start(*action) for action in actions]
        for run in runs:
            run.result()
    op_ctx.async_on_complete()
    for call in (engine.wait_for_all, lambda: engine.push(nothing), engine.close):
        until_broken(wait_once, call)
    assert (held.state, engine.stats()["threads"]) == ("failed", 0)
    ledger.count(BROKE)
    ledger.count(WOKEN, len(waits))
