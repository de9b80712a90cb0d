import asyncio
import contextvars
import functools
import threading
from concurrent import futures

import numpy as np
import pytest
import trio
import trio.testing

import depengine as de
from depengine.engine.core import waits
from tests.support import TIMEOUT, Boom, boom, eventually, held, notes, nothing, occupied, started


async def forever(op_ctx, log=None):
    try:
        await trio.sleep_forever()
    finally:
        if log is not None:
            log.append("unwound")


def test_an_async_op_holds_its_variables_until_it_returns(engine):
    var, request = engine.new_var(), contextvars.ContextVar("request")

    async def fetch(op_ctx, offset):
        await trio.lowlevel.checkpoint()
        assert de.current_engine() is engine and de.current_op().is_train
        return request.get() + offset

    request.set(1)
    op = engine.push(functools.partial(fetch, offset=2), writes=var, is_train=True)
    assert engine.push(lambda _: op.result(0), reads=var).result(TIMEOUT) == 3


def test_ten_thousand_wait_at_once_on_a_fixed_number_of_threads(make_engine):
    engine, arrived, everyone = make_engine(1, max_pending=None), [], trio.Event()

    async def meet(op_ctx):
        arrived.append(threading.active_count())
        if len(arrived) == 10_000:
            everyone.set()
        await everyone.wait()

    before = threading.active_count()
    for _ in range(10_000):
        engine.push(meet)
    engine.wait_for_all(TIMEOUT)
    assert max(arrived) <= before + 1


def test_a_failure_is_a_failure(engine):
    class Fetcher:
        async def __call__(self, op_ctx):
            raise Boom

    with pytest.raises(Boom) as raised:
        engine.push(Fetcher()).result(TIMEOUT)
    assert "'Fetcher' pushed at" in notes(raised.value)


def test_cancelling_before_during_and_after(engine):
    var, log = engine.new_var(), []
    during = engine.push(forever, log, writes=var)
    before = engine.push(forever, log, reads=var)
    assert before.cancel()
    eventually(lambda: during.state == "running")
    assert not during.cancel()
    with pytest.raises(futures.CancelledError):
        during.result(TIMEOUT)
    assert (log, during.state) == (["unwound"], "cancelled")
    with pytest.raises(de.DependencyError, match="cancelled"):
        engine.wait_for_var(var, TIMEOUT)

    async def quick(op_ctx):
        return 1

    after = engine.push(quick)
    assert (after.result(TIMEOUT), after.cancel(), after.state) == (1, False, "done")
    assert engine.stats()["running"] == 0


def test_what_its_child_tasks_push_is_waited_for(engine):
    log = []

    async def child():
        await engine.push(nothing)
        engine.push(log.append)

    async def parent(op_ctx):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(child)

    engine.push(parent)
    engine.wait_for_all(TIMEOUT)
    assert len(log) == 1


def test_awaiting_its_own_output_is_a_deadlock(engine):
    var = engine.new_var()

    async def selfish(op_ctx):
        await engine.fence(var)

    with pytest.raises(de.DeadlockError, match="selfish"):
        engine.push(selfish, writes=var).result(TIMEOUT)


async def test_blocking_the_loop_that_must_run_the_op_is_a_deadlock(engine):
    async def impatient(op_ctx):
        async with engine.group():
            engine.push(forever).result()

    with pytest.raises(de.DeadlockError, match="use await"):
        await engine.push(impatient)
    async with engine.group() as group:
        op = engine.push(nothing, reads=engine.push(forever))
        with pytest.raises(de.DeadlockError, match="'forever'"):
            op.result()
        assert engine.push(lambda _: 1).result(TIMEOUT) == 1
        group.cancel()


def test_what_cannot_run_as_a_trio_task_is_refused(threaded):
    with pytest.raises(ValueError, match="ctx: an async function cannot run on gpu"):
        threaded.push(forever, ctx="gpu")
    with pytest.raises(TypeError, match="use push"):
        threaded.push_async(forever)


def test_async_tasks(engine):
    @de.task
    def double(x: de.InOut):
        x *= 2

    @de.task
    async def fetch(x: de.Out, value):
        await trio.lowlevel.checkpoint()
        x[:] = value
        assert double(x).done()
        with pytest.raises(de.EngineError, match="fetch is async"):
            fetch(x, value)

    @de.task
    async def unmarked(x):
        x[0] = 0

    x = np.zeros(2)
    with engine.activate():
        fetch(x, 3)
        double(x)
        de.wait(x, timeout=TIMEOUT)
        assert x.tolist() == [12, 12]
        assert "de.InOut" in notes(unmarked(x).exception(TIMEOUT))


@pytest.mark.parametrize("library", ["trio", "asyncio"])
def test_an_op_may_finish_after_its_waiters_loop_has_gone(threaded, library, caplog):
    op, op_ctx = started(threaded)
    waiting = op.__await__()

    async def abandon():
        next(waiting)

    trio.run(abandon) if library == "trio" else asyncio.run(abandon())
    op_ctx.async_on_complete(result=1)
    waiting.close()
    assert (op.result(TIMEOUT), caplog.records) == (1, [])


async def test_waits_take_no_thread_and_do_not_poll(threaded):
    class Steps(trio.abc.Instrument):
        count = 0

        def before_task_step(self, task):
            self.count += task.name == "waiter"

    async def wait():
        await op

    op, op_ctx = started(threaded)
    before = threading.active_count()
    trio.lowlevel.add_instrument(steps := Steps())
    async with trio.open_nursery() as nursery:
        for _ in range(100):
            nursery.start_soon(wait, name="waiter")
        await trio.testing.wait_all_tasks_blocked(0.05)
        assert threading.active_count() <= before
        op_ctx.async_on_complete()
    assert steps.count == 200


async def test_capacity_returns_as_soon_as_there_is_room(make_engine):
    engine, contexts, log = make_engine(mode="serial", max_pending=4), [], []

    async def produce():
        await engine.capacity()
        log.append(engine.push_async(contexts.append))

    with trio.testing.assert_checkpoints():
        await engine.capacity()
    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(produce)
        for pushed in (4, 5):
            await trio.testing.wait_all_tasks_blocked(0.01)
            assert len(log) == pushed
            contexts.pop().async_on_complete()
    for op_ctx in contexts:
        op_ctx.async_on_complete()


async def test_async_with_closes_without_blocking_the_loop(mode, nursery):
    async def complete():
        op_ctx.async_on_complete()

    before = set(threading.enumerate())
    with pytest.raises(Boom):
        async with de.Engine(mode=mode) as engine:
            assert de.current_engine() is engine
            op, op_ctx = started(engine)
            engine.push(boom, reads=op)
            nursery.start_soon(complete)
    assert not [t for t in set(threading.enumerate()) - before if t.name.startswith("depengine")]


async def test_cancelling_the_close_cancels_the_ops(mode):
    with trio.CancelScope() as scope:
        async with de.Engine(mode=mode) as engine:
            op = engine.push(forever)
            scope.cancel()
    assert scope.cancelled_caught and op.state == "cancelled"
    assert repr(engine).endswith("closed>")


def test_as_future_is_a_real_future(engine):
    with held(engine) as first:
        good, bad, cancelled = (engine.push(fn, reads=first) for fn in (id, boom, id))
        pending = [op.as_future() for op in (good, bad, cancelled)]
        assert pending[2].cancel() and cancelled.state == "cancelled"
        with pytest.raises(TimeoutError):
            pending[0].result(0)
    assert pending[0].result(TIMEOUT) == good.result(0)
    engine.wait_for_all(TIMEOUT)  # the future has reported the failure
    assert futures.wait(pending, TIMEOUT).not_done == set()
    assert isinstance(pending[1].exception(), Boom) and pending[2].cancelled()


def test_a_running_future_cannot_be_cancelled(single):
    with occupied(single) as op:
        future = op.as_future()
        assert future.running() and not future.cancel()

    async def wrapped():
        return await asyncio.wrap_future(future)

    assert asyncio.run(asyncio.wait_for(wrapped(), TIMEOUT)) is None


async def test_a_cancelled_close_still_waits_for_running_ops(mode, monkeypatch, nursery):
    async def complete_later():
        await trio.testing.wait_all_tasks_blocked(0.05)
        op_ctx.async_on_complete()

    monkeypatch.setattr(waits, "PAUSE_SECONDS", 0.001)
    with trio.CancelScope() as scope:
        async with de.Engine(mode=mode) as engine:
            op, op_ctx = started(engine)
            nursery.start_soon(complete_later)
            scope.cancel()
    assert op.state == "done"


async def test_capacity_wakes_every_task_even_if_none_pushes(make_engine):
    engine = make_engine(max_pending=1)
    contexts = []

    async def inside(op_ctx):
        await engine.capacity()

    await engine.push(inside)
    engine.push_async(contexts.append)
    eventually(lambda: contexts)
    with trio.fail_after(TIMEOUT):
        async with trio.open_nursery() as nursery:
            for _ in range(50):
                nursery.start_soon(engine.capacity)
            await trio.testing.wait_all_tasks_blocked()
            assert len(nursery.child_tasks) == 50
            contexts.pop().async_on_complete()


async def test_a_callback_is_no_part_of_a_cancelled_group(threaded):
    pushed = []
    async with threaded.group() as group:
        threaded.push(forever).add_done_callback(lambda _: pushed.append(threaded.push(id)))
        await trio.testing.wait_all_tasks_blocked(0.01)
        group.cancel()
    assert pushed[0].exception(TIMEOUT) is None
