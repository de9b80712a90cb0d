import gc
import threading

import pytest

import depengine as de
from tests.support import TIMEOUT, Boom, Gate, boom, eventually, in_thread, nothing, started


def test_close_waits_for_what_ops_push_and_ends_the_threads(mode):
    before, log = set(threading.enumerate()), []
    for _ in range(2):
        with de.Engine(mode=mode) as engine:
            engine.push(lambda _: engine.push(log.append, prop=de.FnProperty.PRIORITIZED))
    assert len(log) == 2
    assert set(threading.enumerate()) <= before
    with pytest.raises(de.EngineError, match="closed"):
        engine.push(nothing)
    engine.close()
    assert repr(engine).endswith("closed>")


def test_close_raises_an_unreported_failure_and_still_closes(mode):
    with pytest.raises(Boom), de.Engine(mode=mode) as engine:
        engine.push(boom)
    with pytest.raises(de.EngineError, match="closed"):
        engine.push(nothing)


def test_an_exception_leaving_the_block_stays_and_the_failure_is_logged(mode, caplog):
    with pytest.raises(KeyError), de.Engine(mode=mode) as engine:
        engine.push(boom)
        op = engine.push(nothing)
        raise KeyError
    assert op.state == "done"
    assert [record.exc_info[0] for record in caplog.records] == [Boom]


def test_close_can_cancel_what_has_not_started(mode):
    engine = de.Engine(mode=mode)
    running, op_ctx = started(engine)
    queued = engine.push(nothing, reads=running)
    queued.add_done_callback(lambda _: op_ctx.async_on_complete())
    engine.close(cancel=True)
    assert (running.state, queued.state) == ("done", "cancelled")


def test_a_push_that_races_close_is_run_or_refused(mode, eager_switching):
    engine, ops, going = de.Engine(2, mode=mode), [], threading.Event()

    def push_until_closed():
        with pytest.raises(de.EngineError, match="closed"):
            while True:
                ops.append(engine.push(nothing))
                going.set()

    with in_thread(push_until_closed):
        assert going.wait(TIMEOUT)
        engine.close()
    assert {op.state for op in ops} == {"done"}


def test_a_dropped_engine_finishes_its_ops_and_ends_its_threads():
    before, gate = set(threading.enumerate()), Gate()
    engine = de.Engine(2)
    op = engine.push(lambda _: 1, reads=engine.push(gate))
    del engine
    gate.open()
    assert op.result(TIMEOUT) == 1
    eventually(lambda: set(threading.enumerate()) <= before)


def test_a_dropped_engine_logs_its_failure(mode, caplog):
    de.Engine(mode=mode).push(boom)
    eventually(lambda: gc.collect() >= 0 and caplog.records)
    assert [record.exc_info[0] for record in caplog.records] == [Boom]
