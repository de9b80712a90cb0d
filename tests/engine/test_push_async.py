import gc

import pytest

import depengine as de
from depengine.engine.core import waits
from tests.support import TIMEOUT, Boom, boom, in_thread, nothing, started


def test_it_frees_its_worker_and_holds_its_variables(single):
    var = single.new_var()
    op, op_ctx = started(single, writes=var)
    reader = single.push(nothing, reads=var)
    single.push(nothing).result(TIMEOUT)
    assert (op.state, reader.state) == ("running", "pending")
    op_ctx.async_on_complete(result=7)
    reader.result(TIMEOUT)
    assert (op.result(0), var.version) == (7, 1)


def test_completing_with_an_error_from_another_thread(engine):
    var, error = engine.new_var(), Boom()
    _, op_ctx = started(engine, writes=var)
    with in_thread(op_ctx.async_on_complete, error), pytest.raises(Boom) as raised:
        engine.wait_for_var(var, TIMEOUT)
    assert raised.value is error


def test_a_second_completion_raises_in_its_caller(engine):
    op, op_ctx = started(engine)
    op_ctx.async_on_complete(result=1)
    with pytest.raises(de.EngineError, match="already completed"):
        op_ctx.async_on_complete(result=2)
    assert op.result(TIMEOUT) == 1


def test_raising_first_fails_the_op(engine):
    contexts = []
    op = engine.push_async(lambda op_ctx: boom(contexts.append(op_ctx)))
    assert isinstance(op.exception(TIMEOUT), Boom)
    with pytest.raises(de.EngineError, match="already completed or failed"):
        contexts[0].async_on_complete()


def test_raising_after_completing_is_not_lost(engine):
    op = engine.push_async(lambda op_ctx: boom(op_ctx.async_on_complete(result=1)))
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)
    assert op.result(0) == 1


def test_a_dropped_callback_fails_the_op(engine):
    with pytest.raises(de.EngineError, match="garbage-collected without being called"):
        engine.push_async(nothing).result(TIMEOUT)


def test_a_callback_dropped_into_a_cycle_is_found_by_a_stalled_wait(engine, monkeypatch):
    monkeypatch.setattr(waits, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(waits, "STALL_SECONDS", 0.05)
    op, op_ctx = started(engine)
    cycle = [op_ctx]
    cycle.append(cycle)
    gc.collect()  # into the oldest generation, which nothing but the wait will collect
    del op_ctx, cycle
    with pytest.raises(de.EngineError, match="garbage-collected"):
        op.result(TIMEOUT)


def test_skipping_the_op_that_would_complete_it_is_an_error_not_a_hang(engine):
    spoiled = engine.new_var()
    engine.push(boom, writes=spoiled)

    def start(op_ctx):
        engine.push(lambda _: op_ctx.async_on_complete(), reads=spoiled)

    with pytest.raises(de.EngineError, match="garbage-collected"):
        engine.push_async(start).result(TIMEOUT)
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)


def test_a_result_passed_as_the_error_is_refused_and_the_op_stays_open(engine):
    op, op_ctx = started(engine)
    with pytest.raises(TypeError, match="did you mean result=5"):
        op_ctx.async_on_complete(5)
    op_ctx.async_on_complete(result=5)
    assert op.result(TIMEOUT) == 5


def test_a_plain_op_cannot_complete_itself(engine):
    with pytest.raises(de.EngineError, match="push_async"):
        engine.push(lambda op_ctx: op_ctx.async_on_complete()).result(TIMEOUT)
