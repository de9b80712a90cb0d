import threading

import pytest

import depengine as de
from tests.support import TIMEOUT, Boom, boom, eventually, held, nothing


@pytest.fixture
def engine(make_engine, mode):
    return make_engine(1, mode=mode, seed=0)


def test_an_op_waits_for_its_child(engine):
    op = engine.push(lambda _: engine.push(lambda _: 1).result(TIMEOUT) + 1)
    assert op.result(TIMEOUT) == 2


def test_a_childs_error_reaches_the_outer_wait_awaited_or_not(engine):
    with pytest.raises(Boom):
        engine.push(lambda _: engine.push(boom).result(TIMEOUT)).result(TIMEOUT)
    engine.push(lambda _: engine.push(boom))
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)


def test_recursion_needs_few_threads(engine):
    most = []

    def fibonacci(op_ctx, n):
        most.append(engine.stats()["threads"])
        if n < 2:
            return n
        return sum(op.result(TIMEOUT) for op in [engine.push(fibonacci, n - k) for k in (1, 2)])

    assert engine.push(fibonacci, 14).result(TIMEOUT) == 377
    assert max(most) < 300  # of the 609 ops that wait


def test_spare_threads_end(single):
    def descend(op_ctx, depth):
        return single.push(descend, depth - 1).result(TIMEOUT) if depth else single.stats()

    assert single.push(descend, 5).result(TIMEOUT)["threads"] == 6
    eventually(lambda: single.stats()["threads"] == 1)


def test_waiting_for_its_own_output_is_a_deadlock(engine):
    var = engine.new_var()
    op = engine.push(lambda _: engine.wait_for_var(var), writes=var, name="selfish")
    with pytest.raises(de.DeadlockError, match="'selfish' pushed at"):
        op.result(TIMEOUT)


def test_waiting_for_a_child_that_follows_it_is_a_deadlock(engine):
    var = engine.new_var()
    op = engine.push(lambda _: engine.push(nothing, reads=var).result(), writes=var, name="parent")
    with pytest.raises(de.DeadlockError, match=r"'nothing' .* which needs 'parent'"):
        op.result(TIMEOUT)


def test_a_cycle_through_two_waiting_ops_fails_one_wait(threaded):
    a, b, both = threaded.new_var(), threaded.new_var(), threading.Barrier(2)

    def wait_for(op_ctx, var):
        both.wait(TIMEOUT)
        try:
            threaded.wait_for_var(var)
        except de.DeadlockError:
            return "deadlock"
        return "returned"

    ops = [threaded.push(wait_for, b, writes=a), threaded.push(wait_for, a, writes=b)]
    assert sorted(op.result(TIMEOUT) for op in ops) == ["deadlock", "returned"]


@pytest.mark.parametrize("call", ["wait_for_all", "close"])
def test_waiting_for_all_inside_an_op_is_a_deadlock(engine, call):
    with pytest.raises(de.DeadlockError, match=call):
        engine.push(lambda _: getattr(engine, call)()).result(TIMEOUT)
    assert engine.push(lambda _: 1).result(TIMEOUT) == 1


def test_a_fence_for_all_that_covers_its_own_successor_fails(engine):
    fences = []
    with held(engine) as first:
        engine.push(lambda _: engine.push(nothing, reads=fences), reads=first)
        fences.append(engine.fence())
    with pytest.raises(de.DeadlockError):
        fences[0].result(TIMEOUT)


def test_a_wait_for_a_waiting_op_is_no_deadlock(engine):
    a, b = engine.new_var(), engine.new_var()
    engine.push(lambda _: engine.push(nothing).result(TIMEOUT), writes=a)
    engine.push(lambda _: engine.wait_for_var(a, TIMEOUT), writes=b)
    engine.wait_for_var(b, TIMEOUT)
    assert (a.version, b.version) == (1, 1)


def test_an_op_may_use_another_engine(engine, make_engine):
    other = make_engine(1)

    def delegate(op_ctx):
        op = other.push(lambda _: engine.push(lambda _: 5).result(TIMEOUT))
        return op

    assert engine.push(delegate).result(TIMEOUT).result(TIMEOUT) == 5


def test_a_child_may_wait_for_a_parent_that_is_waiting_for_something_else(engine):
    var = engine.new_var()

    def complete_elsewhere(op_ctx):
        threading.Thread(target=op_ctx.async_on_complete).start()

    def parent(op_ctx):
        child = engine.push(lambda _: engine.wait_for_var(var, TIMEOUT))
        engine.push_async(complete_elsewhere).result(TIMEOUT)
        return child

    assert engine.push(parent, writes=var).result(TIMEOUT).exception(TIMEOUT) is None
