import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import trio
import trio.testing

import depengine as de
from tests import probes
from tests.engine.test_async_ops import forever
from tests.support import TIMEOUT, Boom, boom, eventually, held, in_thread, nothing, started


def test_it_waits_for_just_its_ops_and_those_they_push(engine):
    children = []
    with held(engine) as outsider:
        with engine.group():
            engine.push(lambda _: children.append(engine.push(nothing)))
            with in_thread(contextvars.Context().run, lambda: engine.push(nothing, reads=outsider)):
                pass
        assert children[0].done() and not outsider.done()


def test_it_raises_just_its_own_failures(engine):
    engine.push(boom, "outside")
    with pytest.raises(Boom, match="inside"), engine.group():
        engine.push(boom, "inside")
    with engine.group():
        engine.push(boom).exception(TIMEOUT)
    with pytest.raises(Boom, match="outside"):
        engine.wait_for_all(TIMEOUT)


@pytest.mark.parametrize(("reported", "error"), [(False, Boom), (True, de.DependencyError)])
def test_a_skip_by_an_outside_failure_is_raised(engine, reported, error):
    var = engine.new_var()
    gate, gate_ctx = started(engine)
    failing = engine.push(boom, reads=gate, writes=var)
    with pytest.raises(error), engine.group():
        engine.push(nothing, reads=var)
        gate_ctx.async_on_complete()
        if reported:
            failing.exception(TIMEOUT)


@pytest.mark.parametrize("awaits", [False, True])
async def test_a_shared_failure_reaches_both_groups(engine, awaits):
    var, errors, pushed, seen = engine.new_var(), {}, trio.Event(), trio.Event()

    async def writer():
        async with engine.group():
            engine.push(boom, writes=var)
            pushed.set()
            await seen.wait()

    async def reader():
        await pushed.wait()
        async with engine.group():
            op = engine.push(nothing, reads=var)
            if awaits:
                await op

    async def note(request):
        with pytest.raises((Boom, de.DependencyError)) as raised:
            await request()
        errors[request] = raised.type
        seen.set()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(note, writer)
        nursery.start_soon(note, reader)
    assert errors == {writer: Boom, reader: Boom if awaits else de.DependencyError}


def test_a_body_that_raises_cancels_and_waits(engine, caplog):
    with held(engine) as outsider, pytest.raises(KeyError), engine.group():
        running, op_ctx = started(engine)
        op_ctx.on_cancel(lambda: op_ctx.async_on_complete(Boom()))
        blocked = engine.push(nothing, reads=outsider)
        clean_up = engine.push(nothing, reads=running, no_skip=True)
        raise KeyError
    assert [op.state for op in (running, blocked, clean_up)] == ["failed", "cancelled", "done"]
    assert [record.exc_info[0] for record in caplog.records] == [Boom]


def test_cancel_covers_nested_groups_and_later_pushes(engine):
    with engine.group() as outer, engine.group():
        ops = [engine.push(forever)]
        outer.cancel()
        ops.append(engine.push(nothing))
    assert [op.state for op in ops] == ["cancelled", "cancelled"]
    assert engine.push(lambda _: 1).result(TIMEOUT) == 1


@pytest.mark.parametrize("when", ["in the body", "while leaving"])
async def test_nothing_outlives_a_cancelled_block(threaded, when):
    entered, asked, log = threading.Event(), threading.Event(), []

    def slow(op_ctx):
        op_ctx.on_cancel(asked.set)
        entered.set()
        assert asked.wait(TIMEOUT)

    with trio.CancelScope() as scope:
        async with threaded.group():
            ops = [threaded.push(slow), threaded.push(forever, log)]
            assert entered.wait(TIMEOUT)
            await trio.testing.wait_all_tasks_blocked(0.01)
            scope.cancel()
            if when == "in the body":
                await trio.lowlevel.checkpoint()
    assert scope.cancelled_caught
    assert ([op.state for op in ops], log) == (["done", "cancelled"], ["unwound"])


async def test_async_ops_run_on_the_callers_loop(engine):
    async def token(op_ctx):
        return trio.lowlevel.current_trio_token()

    async with engine.group():
        inside = await engine.push(lambda _: engine.push(token))
    assert inside.result(0) is trio.lowlevel.current_trio_token() is not await engine.push(token)


async def test_a_push_from_a_groups_loop_never_blocks(make_engine):
    engine = make_engine(max_pending=1)
    async with engine.group() as group:
        ops = [engine.push(forever) for _ in range(5)]
        group.cancel()
    assert {op.state for op in ops} == {"cancelled"}


def test_a_timeout_under_asyncio(engine):
    async def main():
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0), engine.group():
                op = engine.push(forever)
        return op.state

    assert asyncio.run(main()) == "cancelled"


def test_a_group_inside_an_op(make_engine, mode):
    engine = make_engine(1, mode=mode)
    var = engine.new_var()

    def parent(op_ctx, reads):
        with engine.group():
            child = engine.push(lambda _: 1, reads=reads)
        return child.result(0)

    assert engine.push(parent, ()).result(TIMEOUT) == 1
    with pytest.raises(de.DeadlockError):
        engine.push(parent, var, writes=var).result(TIMEOUT)


def test_a_group_is_entered_once(engine):
    with engine.group() as group, pytest.raises(de.EngineError, match="only once"), group:
        pass


async def test_an_async_op_pushed_as_its_group_closes_does_not_need_the_groups_loop(make_engine):
    async def where(op_ctx):
        return threading.current_thread().name

    engine, has_closed = make_engine(max_pending=1), threading.Event()
    engine.push(lambda _: has_closed.wait(TIMEOUT))
    with ThreadPoolExecutor(1) as pool:
        async with engine.group():
            pushing = pool.submit(contextvars.copy_context().run, engine.push, where)
            eventually(lambda: probes.is_throttled(engine))
        has_closed.set()
        assert pushing.result(TIMEOUT).result(TIMEOUT) == "depengine-trio"
