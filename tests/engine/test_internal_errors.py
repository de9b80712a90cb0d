"""An exception in the engine's own code changes nothing, or is harmless, or breaks the engine."""

import asyncio
import gc
import itertools
import logging
import signal
import sys
import threading
from contextlib import contextmanager, nullcontext, suppress

import numpy as np
import pytest
import trio

import depengine as de
from tests import probes
from tests.support import (
    TIMEOUT,
    Boom,
    Gate,
    boom,
    eventually,
    in_thread,
    no_collection,
    nothing,
    run_script,
    started,
)


class Injector:
    """Raises `error` at the `index`-th call that the engine makes, on the caller or on a worker.

    A profiler sees no call between compiled functions, so the interpreted build has more to try.
    """

    def __init__(self, error, index, on_worker):
        self.error, self._calls, self._index = error, itertools.count(), index
        self._on_worker = on_worker
        self.is_armed = False
        self.place = None

    def __call__(self, frame, event, arg):
        if event not in ("call", "c_call") or not self.is_armed:
            return
        if (threading.current_thread() is not threading.main_thread()) != self._on_worker:
            return
        # The release at the end of a `with` block cannot fail, and finalisers cannot raise.
        if getattr(arg, "__name__", "") == "__exit__" or frame.f_code.co_name == "__del__":
            return
        if frame.f_code.co_name == "_descend":  # Its many calls are all alike.
            return
        caller = frame.f_back if event == "call" else frame
        is_counted = is_ours(frame) and (is_ours(caller) or not self._on_worker)
        if is_counted and next(self._calls) == self._index:
            self.place = f"{frame.f_code.co_qualname}:{frame.f_lineno} {arg or ''}"
            raise self.error

    @contextmanager
    def armed(self):
        gc.disable()  # Python discards what is raised during a collection.
        self.is_armed = True
        threading.setprofile(self)
        sys.setprofile(self)
        try:
            yield
        finally:
            sys.setprofile(None)
            threading.setprofile(None)
            gc.enable()


def is_ours(frame):
    return frame is not None and frame.f_globals.get("__name__", "").startswith("depengine.")


class Program:
    """Each of its ops writes the same two variables, and logs that it has run."""

    def __init__(self, engine):
        self.engine, self.ops, self.ran = engine, [], []
        self.vars = [engine.new_var(), engine.new_var()]
        with engine.capture() as self.graph:
            engine.push(nothing, writes=self.vars)

    def push(self, fn=None, method="push", **options):
        number = len(self.ops)

        def run(op_ctx):
            self.ran.append(number)
            return fn and fn(op_ctx)

        self.ops.append(getattr(self.engine, method)(run, writes=self.vars, **options))
        return self.ops[-1]


def chain(program):
    program.push()
    program.push(priority=1).add_done_callback(id)


def failure(program):
    program.push(lambda _: 1 / 0)
    program.push()


def completion(program):
    program.push(lambda op_ctx: op_ctx.async_on_complete(), "push_async")
    program.push()


def arrays(program):
    array = np.zeros(4)
    with program.engine.activate():
        made = de.task(lambda: array[:2])()
        program.ops += [made, de.task(np.sum)(made)]
    program.push(overwrites=array)


def nested_wait(program):
    program.push(lambda _: program.engine.push(nothing).result(TIMEOUT))
    program.push()


def replay(program):
    program.ops.append(program.graph.launch())


def check_broken(program, injector):
    engine = program.engine
    for call in (engine.wait_for_all, lambda: engine.push(nothing), engine.close):
        with pytest.raises(de.EngineError, match="the engine is broken") as raised:
            call()
        assert raised.value.__cause__ is injector.error
    assert all(op.done() for op in program.ops)


def check_whole(program):
    engine = program.engine
    probes.check_invariants(engine)
    assert all(op.done() for op in program.ops)
    assert program.ran == sorted(set(program.ran))
    assert program.vars[0].version == program.vars[1].version
    assert engine.push(lambda _: 1, overwrites=program.vars).result(TIMEOUT) == 1
    engine.close()


def run_with_injection(scenario, mode, injector):
    program = Program(de.Engine(1, mode=mode, seed=0))
    engine, errors = program.engine, []
    expected = (type(injector.error), de.EngineError, ZeroDivisionError)
    with injector.armed():
        for step in (scenario, lambda _: engine.wait_for_all(TIMEOUT)):
            try:
                step(program)
            except expected as error:
                errors.append(error)
    with suppress(*expected):
        engine.wait_for_all(TIMEOUT)
    injector.is_armed = False
    eventually(lambda: probes.is_at_rest(engine))
    assert probes.is_outside_every_engine()
    if probes.is_broken(engine):
        check_broken(program, injector)
    else:
        check_whole(program)


@pytest.fixture
def quiet():
    logging.disable()
    yield
    logging.disable(logging.NOTSET)


@pytest.mark.parametrize("kind", [MemoryError, KeyboardInterrupt, Boom])
@pytest.mark.parametrize("scenario", [chain, failure, completion, arrays, nested_wait, replay])
def test_an_exception_at_any_call_of_a_push_or_a_finish(scenario, mode, kind, quiet):
    injected = 0
    for on_worker in (False, True) if mode == "threaded" else (False,):
        for index in itertools.count():
            injector = Injector(kind("injected"), index, on_worker)
            try:
                run_with_injection(scenario, mode, injector)
            except BaseException as error:
                raise AssertionError(f"after call {index}, at {injector.place}") from error
            if injector.place is None:
                break
            injected += 1
    assert injected > (0 if de.COMPILED else 100)


@pytest.mark.skipif(de.COMPILED, reason="a profiler sees no call between compiled functions")
def test_no_exception_escapes_from_a_worker_up_to_its_end(quiet, monkeypatch):
    escaped = []
    monkeypatch.setattr(threading, "excepthook", escaped.append)
    for index in itertools.count():
        injector = Injector(Boom("injected"), index, on_worker=True)
        with injector.armed(), suppress(Boom, de.EngineError), de.Engine(1) as engine:
            engine.push(nothing).result(TIMEOUT)
        assert not escaped, injector.place
        if injector.place is None:
            break
    assert index > 20


class Saboteur(probes.Observer):
    """Raises under the lock, in either build, as the op of this name finishes."""

    def finished(self, op, state):
        if op.spec.name == "last straw":
            raise MemoryError


def break_engine(engine):
    probes.observe(engine, Saboteur())
    with pytest.raises((de.EngineError, MemoryError)):
        engine.push(nothing, name="last straw").result(TIMEOUT)


def broken():
    return pytest.raises(de.EngineError, match="broken, as MemoryError was raised")


@pytest.mark.parametrize("wait", ["result", "future", "var", "all", "close", "await", "group"])
def test_a_break_wakes_every_kind_of_wait(mode, wait, quiet):
    engine = de.Engine(2, mode=mode)
    var, contexts = engine.new_var(), []
    op, op_ctx = started(engine, writes=var)

    async def awaits():
        await op

    def leaves_a_group():
        with engine.group():
            engine.push(contexts.append, reads=var)

    call = {
        "result": op.result,
        "future": op.as_future().result,
        "var": lambda: engine.wait_for_var(var),
        "all": engine.wait_for_all,
        "close": engine.close,
        "await": lambda: asyncio.run(awaits()),
        "group": leaves_a_group,
    }[wait]

    def waits():
        with pytest.raises((de.EngineError, MemoryError)) as raised:
            call()
        # In shuffle mode the waiting thread may be the one that meets the error.
        assert type(raised.value.__cause__ or raised.value) is MemoryError

    with in_thread(waits):
        eventually(lambda: probes.count_waiters(engine))
        break_engine(engine)
    op_ctx.async_on_complete()
    assert op.state == "failed"


def test_a_break_wakes_a_pusher_that_waits_for_room(quiet):
    engine, gate = de.Engine(2, max_pending=2), Gate()
    probes.observe(engine, Saboteur())
    _unfinished = started(engine)
    engine.push(gate, name="last straw")

    def pushes():
        with broken():
            engine.push(nothing)

    with in_thread(pushes):
        eventually(lambda: probes.is_throttled(engine))
        gate.open()


def test_a_break_calls_the_callbacks_and_is_logged(mode, caplog):
    engine, called = de.Engine(2, mode=mode), []
    op, _op_ctx = started(engine)
    op.add_done_callback(called.append)
    break_engine(engine)
    op.add_done_callback(called.append)
    eventually(lambda: len(called) == 2 and "the engine is broken" in caplog.text)
    assert "broken" in repr(engine)


@pytest.mark.parametrize("ending", ["close", "block", "raising block"])
def test_a_broken_engine_joins_its_threads_before_it_raises(ending, quiet, monkeypatch):
    engine, gate, join = de.Engine(2), Gate(), threading.Thread.join
    running = engine.push(gate)
    gate.wait_until_entered()
    break_engine(engine)
    assert (running.done(), running.state) == (True, "failed")
    monkeypatch.setattr(threading.Thread, "join", lambda thread: (gate.open(), join(thread)))
    if ending == "close":
        with broken():
            engine.close()
    else:
        with broken() if ending == "block" else pytest.raises(Boom), engine:
            if ending == "raising block":
                raise Boom
    assert (engine.closed, engine.stats()["threads"]) == (True, 0)


def test_a_broken_engine_lets_the_process_exit(mode):
    result = run_script(f"""
        from tests.engine.test_internal_errors import break_engine, started

        engine = de.Engine(2, mode={mode!r})
        earlier = engine.push(lambda _: 1 / 0, name="earlier")
        engine.push(id, reads=earlier, no_skip=True).result()
        unfinished = started(engine)
        break_engine(engine)
    """)
    assert "the engine is broken" in result.stderr
    assert "'earlier'" in result.stderr


def at_every_depth(call):
    """Call `call` with no room on the stack, and then with more and more."""

    def descend():
        try:
            distance = descend() + 1
        except RecursionError:
            distance = 0
        if distance < 100:
            try:  # `suppress` would need a frame.
                call()
            except RecursionError:
                pass
        return distance

    with no_collection():
        descend()


async def later(op_ctx):
    pass


def finishes_a_future(engine):
    with suppress(Boom):
        engine.push(boom).as_future().result(TIMEOUT)


def leaves_a_group(engine):
    with engine.group():
        engine.push(nothing)


CALLS = {
    "result": lambda engine: engine.push(nothing).result(TIMEOUT),
    "task": lambda engine: de.task(np.sum)([np.zeros(4)[::2]]).result(TIMEOUT),
    "callback": lambda engine: engine.push(nothing).add_done_callback(lambda op: op.exception()),
    "async op": lambda engine: engine.push(later).result(TIMEOUT),
    "cancel": lambda engine: engine.push(nothing).cancel(),
    "cancel all": lambda engine: engine.cancel_pending(),
    "clear": lambda engine: engine.clear_failure(),
    "wait": lambda engine: engine.wait_for_var(engine.new_var(), TIMEOUT),
    "stats": lambda engine: engine.stats(),
    "future": finishes_a_future,
    "group": leaves_a_group,
}


@pytest.mark.parametrize(
    ("place", "call"),
    [
        *itertools.product(["program", "op", "callback"], CALLS),
        *itertools.product(["async op"], ["callback", "cancel", "clear"]),  # These do not block.
    ],
)
def test_a_recursion_error_does_not_break_the_engine(mode, call, place, quiet):
    engine = de.Engine(2, mode=mode)

    def recurse(*args):
        with engine.activate():
            at_every_depth(lambda: CALLS[call](engine))

    async def recurse_later(op_ctx):
        recurse()

    engine.push(later).result(TIMEOUT)  # This imports trio.
    if place == "program":
        recurse()
    elif place == "callback":
        engine.push(nothing).add_done_callback(recurse)
    else:
        engine.push(recurse if place == "op" else recurse_later).result(TIMEOUT)
    with suppress(Boom):
        engine.wait_for_all(TIMEOUT)
    assert probes.is_outside_every_engine()
    probes.check_invariants(engine)
    engine.close()


def test_a_recursion_error_does_not_break_a_launch_or_a_report(engine):
    with engine.capture() as graph:
        engine.push(nothing)
    failed = engine.push(boom)
    failed.exception(TIMEOUT)
    at_every_depth(graph.launch)
    at_every_depth(failed.exception)
    at_every_depth(lambda: failed.add_done_callback(id))


def test_runaway_recursion_through_ops_fails_only_them(make_engine):
    def runaway(op_ctx):
        return engine.push(runaway).result(TIMEOUT)

    engine = make_engine(mode="serial")
    assert type(engine.push(runaway).exception(TIMEOUT)) is RecursionError
    with suppress(RecursionError):
        engine.wait_for_all(TIMEOUT)


def test_a_break_that_defeats_logging_is_logged_later(caplog):
    def refuse(record):
        raise RecursionError

    engine, logger = de.Engine(mode="serial"), logging.getLogger("depengine")
    logger.addFilter(refuse)
    try:
        break_engine(engine)
    finally:
        logger.removeFilter(refuse)
    for _ in range(2):
        with broken():
            engine.push(nothing)
    assert caplog.text.count("the engine is broken by") == 1


def test_a_broken_default_engine_is_replaced_once_it_has_raised(mode):
    result = run_script(f"""
        from tests.engine.test_internal_errors import Saboteur, eventually, probes

        de.set_default_engine(old := de.Engine(2, mode={mode!r}))
        probes.observe(old, Saboteur())
        try:
            old.push(id, name="last straw")
            if {mode!r} == "shuffle":
                old.wait_for_all()
        except MemoryError:
            pass
        eventually(lambda: probes.is_broken(old))
        try:
            de.wait()
        except de.EngineError:
            print("told")
        print(de.task(int)().result(), de.current_engine() is old)
    """)
    assert result.stdout == "told\n0 False\n"


@pytest.mark.parametrize("when", ["open", "closed", "under another lock"])
def test_a_broken_engine_that_is_dropped_logs_its_failures(mode, when, caplog):
    engine = de.Engine(2, mode=mode)
    earlier = engine.push(boom, name="earlier")
    while not earlier.done():
        engine.push(nothing).result(TIMEOUT)
    break_engine(engine)
    if when == "closed":
        with broken():
            engine.close()
    assert "'earlier'" not in caplog.text
    # The logged traceback may hold the engine, so this calls the finaliser itself.
    if when == "under another lock":
        de.Engine()._scheduler.lock.call(engine.__del__)
    else:
        engine.__del__()
    assert engine.closed
    assert [record.message[:12] for record in caplog.records].count("op 'earlier'") == 1


@pytest.mark.parametrize("step", ["ready", "started", "finished"])
async def test_a_break_after_an_async_op_does_not_crash_the_callers_loop(mode, step):
    """In serial mode, the trio task of the async op also runs the op that follows it."""

    def sabotage(self, op, state=None):
        if op.spec.name == "follower":
            raise MemoryError

    async def leader(op_ctx):
        await pushed.wait()

    engine, pushed = de.Engine(2, mode=mode), trio.Event()
    probes.observe(engine, type("Saboteur", (probes.Observer,), {step: sabotage})())
    with pytest.raises((de.EngineError, MemoryError)), trio.fail_after(TIMEOUT):
        async with engine.group():
            engine.push(nothing, reads=engine.push(leader), name="follower")
            pushed.set()
    assert probes.is_broken(engine)


def raise_keyboard_interrupt(*args):
    raise KeyboardInterrupt


@pytest.mark.parametrize("handler", [signal.default_int_handler, raise_keyboard_interrupt])
def test_ctrl_c_in_the_op_after_an_async_op_reaches_the_main_task(handler):
    """Trio holds Ctrl-C back from its system tasks only if the handler is Python's default."""

    async def leader(op_ctx):
        await trio.lowlevel.checkpoint()

    def follower(op_ctx):
        signal.raise_signal(signal.SIGINT)

    async def main():
        with trio.fail_after(TIMEOUT):
            async with engine.group():
                engine.push(follower, reads=engine.push(leader))

    before = signal.signal(signal.SIGINT, handler)
    try:
        with de.Engine(2, mode="serial") as engine:
            with pytest.raises(KeyboardInterrupt):
                trio.run(main)
            assert engine.push(lambda op_ctx: 1).result(TIMEOUT) == 1
    finally:
        signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("on_callers_loop", [False, True])
async def test_an_interrupt_from_an_async_ops_callback_is_logged(engine, on_callers_loop, caplog):
    async def leader(op_ctx):
        await trio.to_thread.run_sync(has_callback.wait, TIMEOUT)

    has_callback = threading.Event()
    with trio.fail_after(TIMEOUT):
        async with engine.group() if on_callers_loop else nullcontext():
            op = engine.push(leader)
            op.add_done_callback(raise_keyboard_interrupt)
            has_callback.set()
            await op
    engine.wait_for_all(timeout=TIMEOUT)
    assert not probes.is_broken(engine)
    assert [record.exc_info[0] for record in caplog.records] == [KeyboardInterrupt]
