"""Ctrl-C, signal handlers and finalisers, which run in the middle of whatever the engine does."""

import asyncio
import signal
import threading

import pytest
import trio

import depengine as de
from depengine.engine.aio.wakers import EntryQueue
from tests import probes
from tests.support import (
    TIMEOUT,
    eventually,
    in_thread,
    needs_compiled,
    nothing,
    run_script,
    started,
)

CTRL_C = """
        signal.signal(signal.SIGINT, signal.default_int_handler)

        def ctrl_c():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
"""


@pytest.mark.parametrize(
    "wait", ["op.result()", "engine.wait_for_var(var)", "engine.close()", "engine.push(id)"]
)
def test_ctrl_c_ends_a_wait_and_the_engine_goes_on(wait):
    result = run_script(f"""{CTRL_C}
        from tests.probes import is_waited_on

        def interrupt(op_ctx):
            while not is_waited_on(engine):
                pass
            ctrl_c()
            go.wait()

        engine, go = de.Engine(max_pending=1), threading.Event()
        var = engine.new_var()
        op = engine.push(interrupt, writes=var)
        try:
            {wait}
        except KeyboardInterrupt:
            go.set()
        engine.push(lambda _: print(op.state), reads=var)
        engine.close()
    """)
    assert result.stdout == "done\n"


def test_ctrl_c_inside_a_serial_op_fails_it_and_propagates(make_engine):
    engine = make_engine(mode="serial")
    var, children = engine.new_var(), []

    def interrupted(op_ctx):
        children.append(engine.push(lambda _: 1))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.push(interrupted, writes=var)
    with pytest.raises(de.DependencyError, match="KeyboardInterrupt"):
        engine.wait_for_var(var, TIMEOUT)
    assert children[0].result(TIMEOUT) == 1


@pytest.mark.parametrize("block", ["with engine:", "if engine:"])
def test_ctrl_c_that_ends_the_block_or_the_program_cancels_what_has_not_started(block):
    result = run_script(
        f"""
        def first(op_ctx):
            asked = threading.Event()
            op_ctx.on_cancel(asked.set)
            running.set()
            asked.wait()
            print("first")

        engine, running = de.Engine(1), threading.Event()
        {block}
            engine.push(first)
            engine.push(lambda _: print("second"))
            engine.push(lambda _: print("clean-up"), no_skip=True)
            running.wait()
            raise KeyboardInterrupt
        """,
        status=-signal.SIGINT,
    )
    assert result.stdout.split() == ["first", "clean-up"]


def test_a_wait_times_out_though_a_signal_handler_outlasts_it():
    result = run_script("""
        def outlast(*args):
            threading.Event().wait(0.3)

        signal.signal(signal.SIGALRM, outlast)
        with de.Engine(1) as engine:
            is_over = threading.Event()
            op = engine.push(lambda _: is_over.wait())
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            try:
                op.result(0.3)
            except TimeoutError:
                print("timed out")
            signal.setitimer(signal.ITIMER_REAL, 0)
            is_over.set()
    """)
    assert result.stdout == "timed out\n"


@needs_compiled
@pytest.mark.parametrize("functions", ["[id] * 20", "[later, id, later]"])
def test_a_storm_of_interrupts_never_tears_a_push(functions):
    result = run_script(f"""
        async def later(op_ctx):
            pass

        def interrupt(*args):
            global armed
            if armed:
                armed = False
                raise KeyboardInterrupt

        armed, caught = False, 0
        signal.signal(signal.SIGALRM, interrupt)
        with de.Engine(2, max_pending=64) as engine:
            a, b = engine.new_var(), engine.new_var()
            engine.push(later, writes=[a, b])  # which imports trio
            signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)
            while caught < 1500:
                try:
                    armed = True
                    while True:
                        for fn in {functions}:
                            engine.push(fn, writes=[a, b])
                        engine.wait_for_var(a)
                except KeyboardInterrupt:
                    caught += 1
                    engine.wait_for_var(a, {TIMEOUT})
            signal.setitimer(signal.ITIMER_REAL, 0)
        print(a.version, b.version, engine.stats()["pushed"])
    """)
    assert len(set(result.stdout.split())) == 1


@pytest.mark.parametrize("kind", ["KeyboardInterrupt", "RuntimeError"])
@pytest.mark.parametrize("define", ["def", "async def"])
def test_no_interrupt_lands_in_the_start_of_a_thread(define, kind):
    result = run_script(f"""{CTRL_C}
        {define} answer(op_ctx):
            steps.add("ran")

        def interrupt(*args):
            handled.set()
            raise {kind}

        def interrupted_start(thread):
            threading.Thread.start = start
            while not handled.wait(0.1):  # a signal that just precedes a wait does not end it
                ctrl_c()
            start(thread)
            steps.add("started")

        steps, handled = set(), threading.Event()
        signal.signal(signal.SIGINT, interrupt)
        start, threading.Thread.start = threading.Thread.start, interrupted_start
        with de.Engine(1) as engine:
            try:
                engine.push(answer)
            except {kind}:
                steps.add("interrupted")
            engine.wait_for_all({TIMEOUT})
        print(*sorted(steps))
    """)
    assert result.stdout == "interrupted ran started\n"


def test_code_that_interrupts_the_listing_of_threads_may_push():
    result = run_script("""
        class Threads(dict):
            def values(self):  # which `enumerate` calls under the lock that starting one needs
                threading._active = active
                ops.append(engine.push(lambda _: 42))
                return super().values()

        ops, active = [], threading._active
        with de.Engine(1) as engine:
            threading._active = Threads(active)
            threading.enumerate()
        print(ops[0].result())
    """)
    assert result.stdout == "42\n"


def interrupt_next_posts(monkeypatch, interrupts):
    post, main = EntryQueue.call_soon, threading.current_thread()

    def interrupted_post(queue, fn):
        if interrupts and threading.current_thread() is main:
            raise interrupts.pop()
        return post(queue, fn)

    monkeypatch.setattr(EntryQueue, "call_soon", interrupted_post)


async def answer(op_ctx):
    return 42


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, TimeoutError])
def test_the_loop_is_woken_whatever_signal_handlers_raise(threaded, monkeypatch, kind):
    threaded.push(answer).result(TIMEOUT)
    interrupt_next_posts(monkeypatch, [kind("second"), kind("first")])
    with pytest.raises(kind, match="second"):
        threaded.push(answer)
    threaded.wait_for_all(TIMEOUT)


@needs_compiled
def test_the_loop_is_woken_though_two_signals_come_at_once():
    result = run_script(f"""
        from depengine.engine.aio.wakers import EntryQueue

        async def later(op_ctx):
            pass

        def interrupted_post(queue, fn):
            EntryQueue.call_soon = post
            signal.pthread_sigmask(signal.SIG_BLOCK, signals)
            for number in signals:
                signal.pthread_kill(threading.get_ident(), number)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, signals)

        signals = [signal.SIGINT, signal.SIGTERM]
        for number in signals:
            signal.signal(number, signal.default_int_handler)
        with de.Engine(1) as engine:
            for _ in range(2):  # the first may leave a wake-up to spare
                engine.push(later).result()
            post, EntryQueue.call_soon = EntryQueue.call_soon, interrupted_post
            try:
                engine.push(later)
            except KeyboardInterrupt:
                engine.wait_for_all({TIMEOUT})
                print("finished")
    """)
    assert result.stdout == "finished\n"


def test_ctrl_c_does_not_lose_the_cancellation_of_an_async_op(threaded, monkeypatch):
    async def forever(op_ctx):
        is_running.set()
        await trio.sleep(2 * TIMEOUT)

    is_running, interrupts = threading.Event(), []
    interrupt_next_posts(monkeypatch, interrupts)
    op = threaded.push(forever)
    assert is_running.wait(TIMEOUT)
    interrupts.append(KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        op.cancel()
    threaded.wait_for_all(TIMEOUT)
    assert op.state == "cancelled"


def test_ctrl_c_does_not_keep_an_awaiting_task_asleep(threaded, monkeypatch):
    async def wait():
        with trio.fail_after(TIMEOUT):
            return await op

    op, op_ctx = started(threaded)
    with in_thread(trio.run, wait) as waiting:
        eventually(lambda: probes.is_waited_for(op))
        interrupt_next_posts(monkeypatch, [KeyboardInterrupt()])
        with pytest.raises(KeyboardInterrupt):
            op_ctx.async_on_complete(result=1)
        assert waiting.result(TIMEOUT) == 1


async def test_ctrl_c_does_not_leave_trios_lock_held(monkeypatch):
    def interrupted(token, fn):
        lock.acquire()
        raise KeyboardInterrupt

    lock = trio.lowlevel.current_trio_token()._reentry_queue.lock
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trio.lowlevel.TrioToken, "run_sync_soon", interrupted)
        EntryQueue().call_soon(list)
    with pytest.raises(RuntimeError, match="un-acquired"):
        lock.release()


class Interrupter(probes.Observer):
    """Calls `fn` once under the engine's lock, as a finaliser or signal handler might."""

    def __init__(self, fn):
        self.calls = [fn]

    def pushed(self, op):
        while self.calls:
            self.calls.pop()()


def test_code_that_interrupts_the_engine_may_push_delete_and_complete(engine):
    var, ops = engine.new_var(), []
    first, op_ctx = started(engine, writes=var)

    def interrupt():
        ops.extend([engine.push(lambda _: 1, reads=var), engine.delete_var(var, lambda _: 2)])
        op_ctx.async_on_complete(result=3)

    probes.observe(engine, Interrupter(interrupt))
    engine.push(nothing)
    assert [op.result(TIMEOUT) for op in (*ops, first)] == [1, 2, 3]


def test_code_that_interrupts_the_engine_may_not_wait(engine):
    errors = []

    def interrupt():
        with pytest.raises(de.EngineError, match="interrupts the engine") as raised:
            engine.wait_for_all()
        errors.append(raised.type)

    probes.observe(engine, Interrupter(interrupt))
    engine.push(nothing).result(TIMEOUT)
    assert errors == [de.EngineError]


def test_finalisers_may_push_from_any_collection(mode):
    result = run_script(f"""
        import gc

        class Tensor:
            def __init__(self):
                self.var, self.cycle = engine.new_var(), self
                engine.push(id, writes=self.var)

            def __del__(self):
                engine.delete_var(self.var, freed.append)

        gc.set_threshold(3)
        freed = []
        with de.Engine(2, mode={mode!r}) as engine:
            for _ in range(3000):
                Tensor()
            while len(freed) < 3000:
                gc.collect()
                engine.wait_for_all()
        print(len(freed))
    """)
    assert (result.stdout, result.stderr) == ("3000\n", "")


@pytest.mark.parametrize(
    "interrupt", [asyncio.CancelledError(), BaseExceptionGroup("nursery", [KeyboardInterrupt()])]
)
def test_an_event_loops_interrupt_cancels_too_even_what_ops_push_later(interrupt):
    later = []
    with pytest.raises(type(interrupt)), de.Engine() as engine:
        running, op_ctx = started(engine)
        op_ctx.on_cancel(lambda: op_ctx.async_on_complete(later.append(engine.push(nothing))))
        queued = engine.push(nothing, reads=running)
        raise interrupt
    assert [op.state for op in (running, queued, *later)] == ["done", "cancelled", "cancelled"]


def test_any_number_of_finalisers_may_interrupt_one_call(engine):
    ran = []
    probes.while_locked(engine, lambda: [engine.push(ran.append) for _ in range(5000)])
    engine.wait_for_all(TIMEOUT)
    assert len(ran) == 5000


@pytest.mark.parametrize("is_broken", [False, True])
def test_any_number_of_engines_may_be_dropped_in_one_call(engine, is_broken):
    dropped = [de.Engine(mode="serial") for _ in range(1000)]
    schedulers = [one._scheduler for one in dropped]
    for scheduler in schedulers if is_broken else ():
        scheduler.lock.fail(MemoryError())
    probes.while_locked(engine, dropped.clear)
    assert all(scheduler.closed for scheduler in schedulers)
    assert sum(scheduler.lock.error is not None for scheduler in schedulers) == 1000 * is_broken


def test_any_number_of_callbacks_may_use_an_engine_as_it_breaks():
    engine, counts = de.Engine(mode="shuffle"), []
    op = engine.push_async(nothing)
    for _ in range(1000):
        op.add_done_callback(lambda _: counts.append(engine.stats()["pushed"]))
    engine._scheduler.lock.fail(MemoryError())
    assert counts == [1] * 1000
