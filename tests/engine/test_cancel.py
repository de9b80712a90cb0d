from concurrent.futures import CancelledError

import pytest

import depengine as de
from tests.support import TIMEOUT, held, nothing, occupied, started


def test_the_held_op_finishes_the_queued_never_start_and_new_work_runs(single):
    log = []
    with occupied(single) as running:
        queued = [single.push(log.append) for _ in range(100)]
        single.cancel_pending()
        assert {op.state for op in queued} == {"cancelled"}
    assert single.push(lambda _: 1).result(TIMEOUT) == 1
    assert (running.state, log) == ("done", [])


def test_a_cancelled_op_is_done_at_once_but_still_orders_its_neighbours(make_engine):
    engine = make_engine(mode="serial")
    var = engine.new_var()
    with held(engine, writes=var):
        cancelled = engine.push(nothing, writes=var)
        after = engine.push(nothing, overwrites=var)
        assert cancelled.cancel() and cancelled.cancel() and cancelled.done()
        assert after.state == "pending"
    assert after.state == "done"
    for ask in (cancelled.result, cancelled.exception):
        with pytest.raises(CancelledError):
            ask(0)


def test_its_writes_fail_already_reported(engine):
    var = engine.new_var()
    with held(engine, writes=var):
        cancelled = engine.push(nothing, writes=var)
        reader = engine.push(nothing, reads=var)
        cancelled.cancel()
    engine.wait_for_all(TIMEOUT)
    assert reader.state == "skipped"
    with pytest.raises(de.DependencyError, match="CancelledError"):
        engine.wait_for_var(var, TIMEOUT)


def test_a_running_op_is_only_asked(engine):
    op, op_ctx = started(engine)
    log = []
    op_ctx.on_cancel(lambda: log.append("before"))
    assert not op.cancel() and not op.cancel()
    op_ctx.on_cancel(lambda: log.append("after"))
    assert (op_ctx.cancel_requested, log) == (True, ["before", "after"])
    op_ctx.async_on_complete(result=1)
    assert (op.result(TIMEOUT), op.cancel()) == (1, False)


def test_on_cancel_may_complete_the_op(engine):
    op, op_ctx = started(engine)
    op_ctx.on_cancel(lambda: op_ctx.async_on_complete(result="stopped"))
    op.cancel()
    assert op.result(TIMEOUT) == "stopped"


def test_mass_cancellation_spares_clean_up(engine):
    var = engine.new_var()
    with held(engine, writes=var):
        ops = [
            engine.push(nothing, writes=var),
            engine.push(nothing, reads=var, no_skip=True),
            engine.delete_var(var, nothing),
        ]
        engine.cancel_pending()
    engine.wait_for_all(TIMEOUT)
    assert [op.state for op in ops] == ["cancelled", "done", "done"]
