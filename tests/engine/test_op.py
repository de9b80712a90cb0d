import asyncio
import pickle
import queue
import typing
from concurrent.futures import CancelledError

import numpy as np
import pytest
import trio
import trio.testing

import depengine as de
from tests.support import TIMEOUT, Boom, Gate, boom, held, nothing, occupied, started


def test_states(single):
    var = single.new_var()
    with occupied(single) as running:
        ops = [single.push(boom, writes=var), single.push(nothing, reads=var), single.push(nothing)]
        assert [op.state for op in (running, *ops)] == ["running", *["pending"] * 3]
        assert not running.done()
        ops[2].cancel()
    with pytest.raises(Boom):
        single.wait_for_all(TIMEOUT)
    assert [op.state for op in (running, *ops)] == ["done", "failed", "skipped", "cancelled"]
    assert single.stats() == {
        "pushed": 4,
        "pending": 0,
        "running": 0,
        "unreported": 0,
        "threads": 1,
        "done": 1,
        "failed": 1,
        "skipped": 1,
        "cancelled": 1,
    }


@pytest.mark.parametrize("misuse", [bool, np.asarray, pickle.dumps])
def test_an_op_is_not_its_result(threaded, misuse):
    with pytest.raises(TypeError, match=r"call result\(\)"):
        misuse(threaded.push(nothing))


def test_op_is_generic_and_made_only_by_pushing():
    assert typing.get_args(de.Op[int]) == (int,)
    with pytest.raises(TypeError, match="pushing"):
        de.Op()


def test_callbacks_run_once_in_order_and_at_once_when_done(engine):
    log = []
    with held(engine) as op:
        op.add_done_callback(lambda done: log.append((1, done.state)))
        op.add_done_callback(lambda done: log.append((2, done is op)))
        assert log == []
    engine.wait_for_all(TIMEOUT)
    op.add_done_callback(lambda done: log.append(3))
    assert log == [(1, "done"), (2, True), 3]


def test_a_failing_callback_is_logged_and_the_rest_run(engine, caplog):
    log = []
    with held(engine) as op:
        op.add_done_callback(boom)
        op.add_done_callback(log.append)
    engine.wait_for_all(TIMEOUT)
    assert len(log) == 1
    assert [record.exc_info[0] for record in caplog.records] == [Boom]


def test_a_callback_may_push_and_wait(single):
    results = queue.SimpleQueue()
    with occupied(single) as op:
        op.add_done_callback(lambda _: results.put(single.push(lambda _: 1).result(TIMEOUT)))
    assert results.get(timeout=TIMEOUT) == 1


def test_a_wait_for_all_covers_a_callback_until_that_waits(single):
    before, after = Gate(), Gate()

    def callback(op):
        before()
        fence.result(TIMEOUT)
        after()

    with occupied(single) as op:
        op.add_done_callback(callback)
        fence = single.fence()
    before.wait_until_entered()
    assert op.done() and not fence.done()
    before.open()
    after.wait_until_entered()
    single.wait_for_all(TIMEOUT)
    after.open()


def test_a_long_chain_of_callbacks_does_not_recurse(engine):
    remaining = list(range(5000))

    def again(op):
        if remaining:
            remaining.pop()
            engine.push(nothing).add_done_callback(again)

    again(None)
    engine.wait_for_all(TIMEOUT)
    assert remaining == []


async def test_await_under_trio(engine):
    assert await engine.push(lambda _: 3) == 3
    with pytest.raises(Boom):
        await engine.push(boom)
    done = engine.push(nothing)
    await done
    with trio.testing.assert_checkpoints():
        await done


async def test_cancelling_an_await_leaves_the_op_alone(engine):
    op, op_ctx = started(engine)

    async def wait():
        await op

    async with trio.open_nursery() as nursery:
        nursery.start_soon(wait)
        await trio.testing.wait_all_tasks_blocked()
        nursery.cancel_scope.cancel()
    assert not op_ctx.cancel_requested
    op_ctx.async_on_complete(result=1)
    assert await op == 1


def test_await_under_asyncio(engine):
    async def main():
        with held(engine) as first:
            cancelled = engine.push(nothing, reads=first)
            cancelled.cancel()
            with pytest.raises(CancelledError) as raised:
                await cancelled
            assert not isinstance(raised.value, asyncio.CancelledError)
        return await engine.push(lambda _: 3, reads=first)

    assert asyncio.run(asyncio.wait_for(main(), TIMEOUT)) == 3
