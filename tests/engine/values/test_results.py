"""Several results, results that tasks change, and comparisons with a handle."""

import asyncio
import gc
import threading
import weakref

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.support import TIMEOUT, Boom, boom, eventually, held, nothing

load = de.task(lambda after=None: np.ones(2))
total = de.task(lambda x: float(x.sum()))


@de.task
def double(x: de.InOut):
    x *= 2
    return x


@de.task
def spoil(x: de.InOut):
    raise Boom


def test_a_call_returns_several_ops_without_waiting(engine):
    a = np.array([[2.0, 0], [0, 3]])
    with held(engine, writes=a):
        q, r = de.task(np.linalg.qr, returns=2)(a)
        double(r)
        product = de.task(np.matmul)(q, r)
        assert not q.done() and (q.name, r.name) == ("qr[0]", "qr[1]")
    assert np.allclose(product.result(TIMEOUT), 2 * a)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [(1, TypeError, "one int"), ((1,), ValueError, "only 1"), (range(10**9), ValueError, "more")],
)
def test_a_wrong_number_of_results_fails_them_all(engine, value, error, text):
    first, second = de.task(lambda: value, returns=2)()
    with pytest.raises(error, match=f"has returns=2, but returned {text}"):
        second.result(TIMEOUT)
    assert isinstance(first.exception(TIMEOUT), de.DependencyError)


def test_several_results_of_async_nested_reducing_and_checked_calls(make_engine):
    @de.task(returns=2)
    async def pair(x, count: de.Sum):
        count += 1
        return x + 1, x + 2

    split, count = de.task(divmod, returns=2), np.zeros(1)
    with make_engine(2, check=True).activate():
        assert [op.result(TIMEOUT)[0] for op in pair(np.zeros(1), count)] == [1, 2]
        assert de.task(lambda: [op.result() for op in split(7, 2)])().result(TIMEOUT) == [3, 1]
    assert count[0] == 1


@pytest.mark.parametrize("count", [0, 1.5, "2", None])
def test_a_bad_count_is_refused(count):
    with pytest.raises((TypeError, ValueError), match="returns"):
        de.task(divmod, returns=count)


def test_unpacking_one_op_names_the_remedy(threaded):
    with pytest.raises(TypeError, match=r"de.task\(fn, returns=2\)"):
        _, _ = load()


@pytest.mark.parametrize("is_known", [False, True])
def test_every_user_of_an_op_keeps_its_place_around_a_change(engine, is_known):
    def peek(op_ctx, op):
        return float(op.result().sum())

    with held(engine) as first, held(engine) as second:
        op = load(None if is_known else first)
        if is_known:
            op.result(TIMEOUT)
        before = [engine.push(peek, op, reads=[op, second]), total(op)]
        double(op)
        after = [engine.push(peek, op, reads=op), total(op)]
        future = op.as_future()
        assert not future.done()
    assert future.result(TIMEOUT)[0] == 2
    assert [one.result(TIMEOUT) for one in before + after] == [2, 2, 4, 4]


@pytest.mark.parametrize(
    "wait",
    [
        lambda op: op.result(TIMEOUT),
        lambda op: de.wait(op, timeout=TIMEOUT),
        lambda op: op.as_future().result(TIMEOUT),
        lambda op: asyncio.run(asyncio.wait_for(op, TIMEOUT)),
        lambda op: de.current_engine().wait_for_var(op, TIMEOUT),
    ],
)
def test_each_way_to_wait_raises_the_error_of_a_change(engine, wait):
    op = load()
    spoil(op)
    with pytest.raises(Boom):
        wait(op)
    de.task(lambda x: x.fill(5), overwrites="x")(op)
    wait(op)
    assert op.result()[0] == 5


def test_result_times_out_on_a_pending_change_but_an_earlier_copy_does_not(threaded):
    with held(threaded) as second:
        with held(threaded) as first:
            op = load(first)
            copy = de.task(np.copy)(op)
            de.task(lambda x, _: x.fill(0), writes="x")(op, second)
        assert copy.result(TIMEOUT)[0] == 1
        with pytest.raises(TimeoutError):
            op.result(0.01)


def test_changes_of_results_that_share_only_read_only_inputs_overlap(threaded):
    table, barrier = np.ones(2), threading.Barrier(2, timeout=TIMEOUT)
    table.flags.writeable = False
    meet = de.task(lambda x: barrier.wait(), writes="x")
    with held(threaded, writes=table):
        changes = [meet(de.task(lambda x: x + 1)(table)) for _ in range(2)]
    assert sorted(op.result(TIMEOUT) for op in changes) == [0, 1]


def test_objects_and_the_ops_in_a_container_can_be_changed(engine):
    with held(engine) as first:
        items, rng = de.task(lambda _: [])(first), de.task(lambda _: iter([7, 8]))(first)
        for _ in range(2):
            de.task(lambda items, rng: items.append(next(rng)), writes=[0, 1])(items, rng)
        both = [load(first), np.ones(1)]
        de.task(lambda arrays: [a.__iadd__(1) for a in arrays], writes=0)(both)
        lost = de.task(lambda arrays: arrays.pop(), writes=0)([load(first)])
    assert items.result(TIMEOUT) == [7, 8]
    assert both[0].result(TIMEOUT)[0] == both[1][0] == 2
    with pytest.raises(de.EngineError, match="held Ops, so the task has a copy"):
        lost.result(TIMEOUT)


def test_a_refused_change_does_not_spoil_the_next(make_engine):
    refuse = de.task(lambda x, y: None, writes=[0, 1])
    for seed in range(20):
        with make_engine(mode="shuffle", seed=seed).activate():
            array = np.ones(2)
            view = de.task(lambda x: x[:])(array)
            before = total(view)
            with pytest.raises(TypeError, match="NumPy scalar"):
                refuse(view, np.float64(1))
            double(view)
            assert (total(array).result(TIMEOUT), before.result(TIMEOUT)) == (4, 2)


def test_a_long_chain_of_changes_is_pushed_without_waiting_and_claims_little(threaded):
    with held(threaded) as first:
        op = de.task(lambda x, _: x, writes="x")(np.ones(1), first)
        for _ in range(1000):
            op = double(op)
        assert len(op._node.all_uses()) < 8
    assert op.result(TIMEOUT)[0] == 2.0**1000


def test_a_chain_that_gathers_many_inputs_gives_the_right_result(make_engine):
    add = de.task(lambda x, y: x.__iadd__(y), writes="x")
    with make_engine(mode="shuffle", seed=0).activate() as engine:
        op = load()
        for _ in range(600):
            op = add(op, np.ones(2))
        assert 0 < engine.stats()["pending"] < 300
        assert op.result(TIMEOUT)[0] == 601


def test_a_changed_op_does_not_keep_the_inputs_of_its_producer(threaded):
    array = np.ones(2)
    reference = weakref.ref(array)
    with held(threaded) as first:
        op = de.task(lambda x, _: x + 1)(array, first)
        double(op)
    del array
    assert op.result(TIMEOUT)[0] == 4
    eventually(lambda: gc.collect() is None or reference() is None)


@pytest.mark.parametrize("compiles", [False, True])
def test_a_graph_changes_an_op_from_outside_and_follows_changes_to_one(engine, compiles):
    out = np.zeros(2)
    op = load()
    with engine.capture() as graph:
        double(op)
        de.copy(out, op)
    launch = (graph.compile() if compiles else graph).launch
    launch(times=2), double(op), launch()
    assert op.result(TIMEOUT)[0] == 16
    de.wait(out)
    assert out[0] == 16


def test_check_mode_accepts_a_change(make_engine):
    with make_engine(2, check=True).activate() as engine:
        with held(engine) as first:
            op = double(double(load(first)))
        assert op.result(TIMEOUT)[0] == 4


@pytest.mark.parametrize("other", [0, 1.5, True, "a", b"a", np.float64(1), np.zeros(2)])
@pytest.mark.parametrize(
    "make", [lambda: de.current_engine().push(nothing), lambda: ops.ones((2,))]
)
def test_comparing_a_handle_with_data_warns_at_the_users_line(threaded, make, other):
    handle = make()
    with pytest.warns(RuntimeWarning, match="compare the (Op|Tensor) itself") as caught:
        assert [handle == other, other == handle, handle != other] == [False, False, True]
    assert [one.filename for one in caught] == [__file__] * 3


def test_handles_still_compare_and_hash_by_identity(threaded):
    handles = [load(), load(), ops.ones((1,)), ops.ones((1,)), None]
    assert [handles.index(one) for one in handles] == [0, 1, 2, 3, 4]
    assert len(set(handles)) == 5


either_clear_failure = pytest.mark.parametrize(
    "clear_failure",
    [de.clear_failure, lambda *targets: de.current_engine().clear_failure(*targets)],
    ids=["function", "method"],
)


@either_clear_failure
def test_clear_failure_clears_a_failed_change(engine, clear_failure):
    op = load()
    spoil(op)
    with pytest.raises(Boom):
        op.result(TIMEOUT)
    spoil(op)
    clear_failure(op)
    assert total(op).result(TIMEOUT) == 2
    assert isinstance(engine.fence().exception(TIMEOUT), de.DependencyError)


def test_a_changed_op_is_cleared_in_its_own_engine_and_not_the_current_one(threaded, make_engine):
    op, var, other = load(), threaded.new_var(), make_engine(1)
    spoil(op)
    threaded.push(boom, writes=var)
    with pytest.raises(Boom):
        threaded.wait_for_all(TIMEOUT)
    with pytest.raises(ValueError, match="belongs to another engine"):
        other.clear_failure(op)
    with other.activate():
        threaded.clear_failure(iter([var, op]))
    threaded.wait_for_var([var, op], TIMEOUT)
    assert total(op).result(TIMEOUT) == 2


@either_clear_failure
def test_an_ops_own_failure_cannot_be_cleared(engine, clear_failure):
    var = engine.new_var()
    op = engine.push(boom, writes=var)
    with pytest.raises(Boom):
        op.result(TIMEOUT)
    with pytest.raises(TypeError, match="own failure cannot be cleared"):
        clear_failure(var, op)
    with pytest.raises(de.DependencyError):  # The refused call has cleared nothing.
        engine.wait_for_var(var, TIMEOUT)


def test_cancelling_one_result_cancels_the_call(threaded):
    calls = []
    with held(threaded) as first:
        q, r = de.task(lambda _: calls.append(1), returns=2)(first)
        assert q.cancel()
    assert isinstance(r.exception(TIMEOUT), de.DependencyError) and not calls


def test_changes_whose_results_are_combined_stay_cheap(threaded):
    plus = de.task(np.add)
    with held(threaded) as first:
        result = load(first)
        for _ in range(200):
            double(part := load(first))
            last = double(result := plus(result, part))
        assert len(last._node.all_uses()) < 16
    assert result.result(TIMEOUT)[0] > 2.0**200
