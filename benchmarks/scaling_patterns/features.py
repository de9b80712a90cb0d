"""Traces, the debugging modes, gradients and clusters."""

import asyncio
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import numpy as np

import depengine as de
from depengine import operators

from .support import held, new_engine, nothing, pattern, read, update


@contextmanager
def _traced():
    with (
        tempfile.TemporaryDirectory() as folder,
        new_engine() as engine,
        engine.trace(Path(folder, "trace.json")),
    ):
        yield engine


@pattern(500)
def tracing_a_chain(n):
    with _traced() as engine:
        var = engine.new_var()
        for _ in range(n):
            engine.push(nothing, writes=var)


@pattern(300)
def tracing_whole_reads_after_row_writes(n):
    array = np.zeros((n, 2))
    with _traced():
        for row in array:
            update(row)
        de.wait()
        for _ in range(n // 10):
            read(array).result()


@pattern(300)
def tracing_row_writes_after_whole_reads(n):
    array = np.zeros((n, 2))
    with _traced():
        for _ in range(n):
            read(array)
        de.wait()
        for row in array[: n // 10]:
            update(row)


def _await_ops_that_end_in_turn(n, mode):
    async def main(engine):
        contexts = []
        gates = [engine.push_async(contexts.append) for _ in range(n)]
        tasks = [asyncio.ensure_future(engine.push(nothing, reads=gate)) for gate in gates]
        while len(contexts) < n:
            await asyncio.sleep(0)
        for op_ctx in contexts:
            op_ctx.async_on_complete()
            await asyncio.sleep(0)
        await asyncio.wait(tasks)

    with new_engine(mode=mode) as engine:
        asyncio.run(main(engine))


@pattern(100)
def awaits_in_threaded_mode(n):
    _await_ops_that_end_in_turn(n, "threaded")


@pattern(100)
def awaits_in_serial_mode(n):
    _await_ops_that_end_in_turn(n, "serial")


@pattern(100)
def awaits_in_shuffle_mode(n):
    _await_ops_that_end_in_turn(n, "shuffle")


def _wait_inside_ops(n, mode):
    def parent(op_ctx):
        with engine.group():
            engine.push(nothing, reads=engine.push(nothing))

    with new_engine(mode=mode) as engine:
        var = engine.new_var()
        with held(engine, writes=var):
            for _ in range(n):
                engine.push(parent, writes=var)


@pattern(300)
def waits_inside_ops_in_serial_mode(n):
    _wait_inside_ops(n, "serial")


@pattern(300)
def waits_inside_ops_in_shuffle_mode(n):
    _wait_inside_ops(n, "shuffle")


@pattern(300)
def checking_row_writes(n):
    array = np.zeros((n, 2))
    with new_engine(check=True) as engine, held(engine) as gate:
        for row in array:
            engine.push(nothing, reads=gate, writes=row)


@pattern(200)
def checking_one_op_with_many_arrays(n):
    inputs, outputs = ([np.zeros(2) for _ in range(n)] for _ in range(2))
    with new_engine(check=True) as engine, held(engine) as gate:
        engine.push(nothing, reads=[gate, *inputs], writes=outputs)
        for output in outputs:
            read(output)


@pattern(300)
def backward_along_a_chain(n):
    with new_engine():
        x = operators.tensor(np.ones(2))
        x.attach_grad()
        with operators.record():
            total = x
            for _ in range(n):
                total = total + x
        total.backward()


@cache
def _client():
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return Client(LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **options))


@pattern(50)
def row_writes_on_a_cluster(n):
    @de.task
    def add_one(row: de.InOut):
        row += 1

    array = np.zeros((n, 2))
    with new_engine(cluster=_client()):
        for row in array:
            add_one(row)
