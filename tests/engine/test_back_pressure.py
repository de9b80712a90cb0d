import threading
import weakref

import numpy as np

from depengine.engine.core import waits
from tests import probes
from tests.support import TIMEOUT, eventually, held, in_thread, nothing, occupied, started


def test_only_about_max_pending_buffers_are_alive(make_engine, mode):
    engine, alive, most = make_engine(2, mode=mode, max_pending=32), set(), 0
    var = engine.new_var()
    for index in range(1000):
        buffer = np.zeros(2**20, np.uint8)
        alive.add(index)
        weakref.finalize(buffer, alive.discard, index)
        engine.push(lambda _, buffer: int(buffer.sum()), buffer, writes=var)
        most = max(most, len(alive))
    assert most <= 34


def test_a_push_blocks_at_the_limit_and_resumes_at_half(make_engine, monkeypatch):
    monkeypatch.setattr(waits, "PAUSE_SECONDS", TIMEOUT)
    engine = make_engine(mode="serial", max_pending=4)
    contexts = []
    for _ in range(4):
        engine.push_async(contexts.append)
    with in_thread(engine.push, nothing) as push:
        eventually(lambda: probes.is_throttled(engine))
        contexts.pop().async_on_complete()
        assert probes.is_throttled(engine)
        contexts.pop().async_on_complete()
        push.result(TIMEOUT)
    for op_ctx in contexts:
        op_ctx.async_on_complete()


def test_it_resumes_above_half_if_nothing_else_will_finish(make_engine, monkeypatch):
    monkeypatch.setattr(waits, "PAUSE_SECONDS", 0.01)
    engine = make_engine(mode="serial", max_pending=4)
    contexts = []
    for _ in range(4):
        engine.push_async(contexts.append)
    with in_thread(engine.push, lambda _: 1) as push:
        eventually(lambda: probes.is_throttled(engine))
        contexts.pop().async_on_complete()
        assert push.result(TIMEOUT).result(0) == 1
    for op_ctx in contexts:
        op_ctx.async_on_complete()


def test_a_stalled_push_logs_what_it_waits_for(make_engine, monkeypatch, caplog):
    monkeypatch.setattr(waits, "PAUSE_SECONDS", 0.01)
    monkeypatch.setattr(waits, "STALL_SECONDS", 0.03)
    engine = make_engine(max_pending=1)
    pusher = threading.Thread(target=engine.push, args=[nothing])
    with occupied(engine):
        pusher.start()
        eventually(lambda: caplog.records)
    pusher.join(TIMEOUT)
    (message,) = caplog.messages
    assert "max_pending=1" in message and "'gate' pushed at" in message


def test_fences_deletes_and_clears_never_block(make_engine):
    engine = make_engine(max_pending=2)
    var = engine.new_var()
    with held(engine, writes=var):
        engine.push(nothing, writes=var)
        engine.clear_failure(var)
        ops = [engine.fence(var), engine.fence(), engine.delete_var(var)]
        assert not any(op.done() for op in ops)


def test_ops_and_callbacks_never_block(make_engine, mode):
    engine = make_engine(1, mode=mode, max_pending=3)
    var = engine.new_var()

    def flood(_):
        for _ in range(20):
            engine.push(nothing, writes=var)

    _, op_ctx = started(engine, writes=var)
    op = engine.push(flood)
    op.result(TIMEOUT)
    op.add_done_callback(flood)
    assert engine.stats()["pending"] == 40
    op_ctx.async_on_complete()
