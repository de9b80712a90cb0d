"""Cancelling ops, launches, groups and waits."""

import asyncio
from contextlib import suppress

import trio

from .support import held, new_engine, nothing, pattern


@pattern(2000)
def cancelling_ops(n):
    with new_engine() as engine, held(engine) as gate:
        for op in [engine.push(nothing, reads=gate) for _ in range(n)]:
            op.cancel()


@pattern(500)
def cancelling_launches(n):
    with new_engine() as engine:
        var = engine.new_var()
        with engine.capture() as graph:
            engine.push(nothing, reads=var)
        with held(engine, writes=var):
            for launch in [graph.launch() for _ in range(n)]:
                launch.cancel()


@pattern(500)
def cancelling_all_after_each_push(n):
    with new_engine() as engine, held(engine) as gate:
        for _ in range(n):
            engine.push(nothing, reads=gate)
            engine.cancel_pending()


@pattern(500)
def cancelling_groups(n):
    with new_engine() as engine, held(engine) as gate:
        for _ in range(n):
            with engine.group() as group:
                engine.push(nothing, reads=gate)
                group.cancel()


@pattern(500)
def members_that_all_cancel_their_group(n):
    def start(op_ctx):
        op_ctx.on_cancel(lambda: (group.cancel(), op_ctx.async_on_complete()))

    with new_engine(mode="serial") as engine, engine.group() as group:
        for _ in range(n):
            engine.push_async(start)
        group.cancel()


@pattern(2000)
def cancelling_awaits_of_one_op(n):
    async def main(gate):
        tasks = [asyncio.ensure_future(gate) for _ in range(n)]
        await asyncio.sleep(0)
        for task in reversed(tasks):
            task.cancel()
        await asyncio.wait(tasks)

    with new_engine() as engine, held(engine) as gate:
        asyncio.run(main(gate))


@pattern(1000)
def cancelling_awaits_inside_one_op(n):
    async def wait(op):
        await op

    async def parent(op_ctx, ops):
        async with trio.open_nursery() as nursery:
            for op in ops:
                nursery.start_soon(wait, op)
            await trio.sleep(0)
            await trio.sleep(0)
            nursery.cancel_scope.cancel()

    with new_engine() as engine, held(engine) as gate:
        engine.push(parent, [engine.push(nothing, reads=gate) for _ in range(n)]).result()


def _poll_after_each_push(n, wait):
    with new_engine() as engine:
        var = engine.new_var()
        with held(engine, writes=var):
            for _ in range(n):
                op = engine.push(nothing, reads=var)
                with suppress(TimeoutError):
                    wait(engine, var, op)


@pattern(300)
def polling_an_op(n):
    _poll_after_each_push(n, lambda engine, var, op: op.result(0))


@pattern(300)
def polling_a_variable(n):
    _poll_after_each_push(n, lambda engine, var, op: engine.wait_for_var(var, 0))


@pattern(300)
def polling_for_all(n):
    _poll_after_each_push(n, lambda engine, var, op: engine.wait_for_all(0))
