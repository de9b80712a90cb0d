"""With the collector off, whatever is not freed here is held by a reference or a cycle."""

import contextvars
import gc
import sys
import weakref

import numpy as np
import pytest

import depengine as de
from depengine.engine.core.phases import TRANSITIONS
from tests import probes
from tests.support import (
    FREE_THREADED,
    TIMEOUT,
    Boom,
    blocks_leaked,
    boom,
    eventually,
    held,
    needs_compiled,
    no_collection,
    nothing,
)


@pytest.fixture(autouse=True)
def collector_off():
    with no_collection():
        yield


@pytest.mark.parametrize("ending", ["done", "skipped", "cancelled"])
def test_a_finished_op_holds_neither_function_nor_arguments(engine, ending):
    def fn(op_ctx, array):
        pass

    array, var = np.ones(3), engine.new_var()
    refs = [weakref.ref(fn), weakref.ref(array)]
    with held(engine, writes=var):
        earlier = engine.push(boom if ending == "skipped" else nothing, writes=var)
        op = engine.push(fn, array, reads=var)
        if ending == "cancelled":
            op.cancel()
        del fn, array
    earlier.exception(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert op.state == ending
    eventually(lambda: [ref() for ref in refs] == [None, None])


def test_a_finished_op_holds_no_dtype(threaded):
    array = np.array(["text"], np.dtypes.StringDType())  # The dtype owns the strings.
    before = sys.getrefcount(array.dtype)
    threaded.push(nothing, reads=array).result(TIMEOUT)
    eventually(lambda: sys.getrefcount(array.dtype) == before)


def test_a_result_lives_only_as_long_as_its_op(engine):
    var = engine.new_var()
    op = engine.push(lambda _: np.ones(3), writes=var)
    successor = engine.push(nothing, reads=[op, var])
    ref = weakref.ref(op.result(TIMEOUT))
    successor.result(TIMEOUT)
    del op
    eventually(lambda: ref() is None)


@pytest.mark.parametrize("wait", ["result", "wait_for_var", "wait_for_all"])
def test_a_reported_failure_frees_its_data(engine, wait):
    array, var = np.ones(10**6), engine.new_var()
    ref = weakref.ref(array)
    ops = [engine.push(lambda op_ctx, array: boom(op_ctx), array, writes=var)]
    del array
    try:
        if wait == "result":
            ops.pop().result(TIMEOUT)
        else:
            getattr(engine, wait)(*[var] * (wait == "wait_for_var"), TIMEOUT)
    except Boom:
        ops.clear()
    eventually(lambda: ref() is None)
    with pytest.raises(de.DependencyError):
        engine.wait_for_var(var, TIMEOUT)


def test_no_kind_of_use_leaks(engine):
    only_read = engine.new_var()

    def step():
        var = engine.new_var()
        with engine.bulk(2):
            first = engine.push(nothing, reads=only_read, writes=var)
            engine.push(nothing, reads=[first, var], requests=de.ResourceRequest.RANDOM).cancel()
        engine.push_async(lambda op_ctx: op_ctx.async_on_complete()).add_done_callback(id)
        engine.fence(var, write=True)
        engine.clear_failure(var)
        engine.delete_var(var)
        try:
            engine.push(nothing, reads=var)
        except ValueError:
            engine.wait_for_all(TIMEOUT)

    assert blocks_leaked(step) < 0.25


def test_waits_that_time_out_leak_nothing(engine):
    var = engine.new_var()

    def step():
        with held(engine):
            for wait in (lambda: engine.wait_for_var(var, 0), lambda: engine.wait_for_all(0)):
                try:
                    wait()
                except TimeoutError:
                    pass

    with held(engine, writes=var):
        assert blocks_leaked(step) < 0.25


def test_a_closed_engine_is_collected(mode):
    def count_schedulers():
        gc.collect()
        return sum(type(thing) is probes.Scheduler for thing in gc.get_objects())

    def use_an_engine():
        with de.Engine(1, mode=mode) as engine:
            var = engine.new_var()
            engine.push(boom, writes=var).exception(TIMEOUT)
            engine.push(boom, overwrites=var).exception(TIMEOUT)
            engine.push(nothing).cancel()

    before = count_schedulers()
    use_an_engine()
    assert count_schedulers() <= before


@needs_compiled
def test_pending_ops_are_hidden_from_the_collector(threaded):
    with held(threaded) as first:
        op = threaded.push(nothing, reads=first)
        assert not probes.is_seen_by_collector(op)


def test_pending_ops_keep_their_context_variables_apart(engine):
    setting = contextvars.ContextVar("setting")

    def swap(op_ctx):
        return setting.set("changed").old_value

    ops = []
    with held(engine) as first:
        for value in "aab":
            setting.set(value)
            ops += [engine.push(swap, reads=first) for _ in range(2)]
    assert "".join(op.result(TIMEOUT) for op in ops) == "aaaabb"


def test_a_result_that_holds_its_own_op_is_collected(engine):
    with held(engine) as first:
        ops = []
        ops.append(engine.push(lambda _, ops: ops, ops, reads=first))
    ref = weakref.ref(ops[0])
    engine.wait_for_all(TIMEOUT)
    del ops
    eventually(lambda: gc.collect() >= 0 and ref() is None)


@needs_compiled
@pytest.mark.skipif(not FREE_THREADED, reason="the GIL keeps a field from changing during a read")
def test_reading_a_phase_as_it_changes_cannot_free_it(threaded):
    counts = [sys.getrefcount(phase) for phase in TRANSITIONS]
    for _ in range(2000):
        node = threaded.push(nothing)._node
        while not node.phase.is_done:
            pass
    with held(threaded):
        assert [sys.getrefcount(phase) for phase in TRANSITIONS] == counts


def test_ops_that_run_no_python_leak_nothing(threaded):
    # Without the GIL, a collection would hide what a worker had failed to free.
    def blocks_after(pushes):
        for _ in range(pushes):
            threaded.push(id).result(TIMEOUT)
        return sys.getallocatedblocks()

    before = blocks_after(1000)
    assert blocks_after(10_000) - before < 5000


def test_a_full_collection_frees_the_memory_kept_for_future_ops(threaded):
    def blocks_after(pending):
        var = threaded.new_var()
        with held(threaded, writes=var):
            for _ in range(pending):
                threaded.push(nothing, writes=var)
        threaded.wait_for_all()
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after(10)
    assert blocks_after(3000) - before < 500
