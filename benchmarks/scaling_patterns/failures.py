"""Failures that pile up, spread and heal."""

import asyncio
import random
from concurrent.futures import Future
from contextlib import suppress

import numpy as np

import depengine as de

from .support import (
    Expected,
    fail,
    fail_to_update,
    failing_engine,
    held,
    nothing,
    overwrite,
    pattern,
    read,
    update,
)


def _fail_with_one_exception(n, error, name):
    future = Future()
    future.set_exception(error)
    with suppress(type(error)), failing_engine() as engine:
        for index in range(n):
            engine.push(lambda op_ctx: future.result(), name=name(index))


@pattern(500)
def ops_that_share_an_exception(n):
    _fail_with_one_exception(n, Expected(), lambda index: "op")


@pattern(1000)
def named_ops_that_share_an_exception(n):
    _fail_with_one_exception(n, Expected(), "op {}".format)


@pattern(300)
def ops_that_share_a_type_error(n):
    _fail_with_one_exception(n, TypeError(), lambda index: "op")


@pattern(300)
def concurrent_groups_that_fail(n):
    async def request(engine, everyone):
        with suppress(Expected):
            async with engine.group():
                engine.push(fail)
                await everyone.wait()

    async def serve(engine):
        everyone = asyncio.Barrier(n)
        await asyncio.gather(*[request(engine, everyone) for _ in range(n)])

    with failing_engine() as engine:
        asyncio.run(serve(engine))


@pattern(500)
def fences_over_unreported_failures(n):
    with failing_engine() as engine:
        fences = [(engine.push(fail), engine.fence())[1] for _ in range(n)]
        for fence in fences:
            fence.exception()


@pattern(500)
def clearing_all_after_each_failure(n):
    array = np.zeros((n, 2))
    with failing_engine() as engine, held(engine):
        for row in array:
            fail_to_update(row)
            engine.clear_failure()


@pattern(1000)
def skips_along_a_chain(n):
    with failing_engine() as engine:
        var = engine.new_var()
        engine.push(fail, writes=var)
        for _ in range(n):
            engine.push(nothing, writes=var)


@pattern(2000)
def failing_readers_of_one_array(n):
    @de.task
    def fail_to_read(x):
        raise Expected

    array = np.zeros(4)
    with failing_engine():
        for _ in range(n):
            fail_to_read(array)


def _use_whole_after_rows_fail(n, use):
    array = np.zeros((n, 2))
    with failing_engine() as engine:
        for row in array:
            fail_to_update(row)
        with suppress(Expected):
            engine.wait_for_all()
        for row in array:
            use(array, row)


@pattern(100)
def failed_rows_then_whole_reads(n):
    _use_whole_after_rows_fail(n, lambda array, row: read(array))


@pattern(100)
def failed_rows_then_whole_writes(n):
    _use_whole_after_rows_fail(n, lambda array, row: update(array))


@pattern(100)
def failed_rows_then_whole_waits(n):
    _use_whole_after_rows_fail(n, lambda array, row: de.current_engine().fence(array).exception())


@pattern(100)
def healing_failed_rows_between_whole_reads(n):
    _use_whole_after_rows_fail(n, lambda array, row: (read(array), overwrite(row)))


def _heal(block, parts):
    with failing_engine():
        fail_to_update(block).exception()
        for part in parts:
            overwrite(part)


@pattern(500)
def healing_a_strided_block_by_rows(n):
    block = np.zeros((n, 4))[:, :2]
    _heal(block, block)


@pattern(500)
def healing_rows_in_random_order(n):
    block = np.zeros((n, 4))[:, :2]
    _heal(block, random.Random(0).sample(list(block), n))


@pattern(500)
def healing_a_block_by_columns(n):
    block = np.zeros((8, n))
    _heal(block, block.T)


@pattern(500)
def failed_objects_that_stay_alive(n):
    lists = [[] for _ in range(n)]
    with failing_engine():
        for one in lists:
            fail_to_update(one)
