"""Fences, groups, and waits inside ops and event loops."""

import asyncio
import threading
from contextlib import ExitStack

import trio

import depengine as de

from .support import held, new_engine, nothing, pattern


@pattern(1000)
def fences_for_all(n):
    with new_engine() as engine, held(engine) as gate:
        for _ in range(n):
            engine.push(nothing, reads=gate)
            engine.fence()


@pattern(200)
def fences_for_the_readers_of_a_variable(n):
    with new_engine() as engine:
        var = engine.new_var()
        with held(engine, writes=var):
            for _ in range(n):
                engine.push(nothing, reads=var)
                engine.fence(var, write=True)


@pattern(300)
def pushes_inside_ops_under_many_fences(n):
    def parent(op_ctx):
        var = engine.new_var()
        engine.push(nothing, writes=var)
        engine.push(nothing, writes=var)

    with new_engine() as engine, held(engine) as gate:
        for _ in range(n):
            engine.push(parent, reads=gate)
            engine.fence()


@pattern(500)
def a_chain_of_ops_that_wait_for_children(n):
    with new_engine() as engine:
        var = engine.new_var()
        with held(engine, writes=var):
            for _ in range(n):
                engine.push(lambda op_ctx: engine.push(nothing).result(), writes=var)


@pattern(300)
def async_ops_that_await_a_long_chain(n):
    async def parent(op_ctx):
        child = engine.push(nothing, writes=log)
        arrivals.release()
        await child

    arrivals = threading.Semaphore(0)
    with new_engine() as engine:
        log = engine.new_var()
        with held(engine, writes=log):
            with held(engine) as gate:
                for _ in range(n):
                    engine.push(nothing, reads=engine.push(parent, reads=gate))
            for _ in range(n):
                arrivals.acquire()


@pattern(200)
def awaits_between_two_long_chains(n):
    async def parent(op_ctx):
        arrivals.release()
        await last

    arrivals = threading.Semaphore(0)
    with new_engine() as engine:
        before, after = engine.new_var(), engine.new_var()
        with held(engine, writes=before):
            with held(engine, writes=after):
                for _ in range(n):
                    last = engine.push(nothing, writes=before)
                    engine.push(parent, reads=after)
                for _ in range(n):
                    engine.push(nothing, writes=after)
            for _ in range(n):
                arrivals.acquire()


@pattern(150)
def workers_that_wait_for_one_op(n):
    def wait(op_ctx):
        arrivals.release()
        gate.result()

    arrivals = threading.Semaphore(0)
    with new_engine() as engine, held(engine) as gate:
        for _ in range(n):
            engine.push(wait)
        for _ in range(n):
            arrivals.acquire()


@pattern(200)
def a_tree_of_nested_groups(n):
    async def split(op_ctx, size):
        if size > 1:
            async with engine.group():
                engine.push(split, size // 2)
                engine.push(split, size - size // 2)

    with new_engine() as engine:
        engine.push(split, n)


@pattern(100)
def a_line_of_nested_groups(n):
    with new_engine() as engine, ExitStack() as stack:
        for _ in range(n):
            stack.enter_context(engine.group())
            engine.push(nothing)


@pattern(500)
def concurrent_groups_under_trio(n):
    async def request(engine):
        async with engine.group():
            engine.push(nothing)

    async def serve(engine):
        async with trio.open_nursery() as nursery:
            for _ in range(n):
                nursery.start_soon(request, engine)

    with new_engine() as engine:
        trio.run(serve, engine)


@pattern(500)
def tasks_that_wait_for_capacity(n):
    async def request(engine):
        await engine.capacity()
        await engine.push(nothing)

    async def serve(engine):
        await asyncio.gather(*[request(engine) for _ in range(n)])

    with de.Engine(2, max_pending=8) as engine:
        asyncio.run(serve(engine))
