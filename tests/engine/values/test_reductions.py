import collections
import threading
import weakref

import numpy as np
import pytest
import trio

import depengine as de
from tests.support import FREE_THREADED, TIMEOUT, Boom, Gate, eventually, held


@de.task
def add(value, total: de.Sum):
    total += value


@de.task
def spoil(total: de.Sum, text="boom"):
    raise Boom(text)


class Census:
    """Counts the private arrays that exist at once.

    Without the GIL, Python frees a dropped array only when the thread that made it next runs, so
    there each thread counts its own arrays.
    """

    def __init__(self):
        self.alive, self.most, self.calls = {}, 0, []
        self.task = de.task(lambda total: self.count(total), reduces={"total": np.add})

    def count(self, total):
        maker = threading.get_ident() if FREE_THREADED else None
        alive = self.alive.setdefault(maker, weakref.WeakValueDictionary())
        alive[id(total)] = total
        self.most = max(self.most, len(alive))
        self.calls.append(None)
        total += 1


def test_the_sum_has_the_bits_of_the_plain_loop(engine):
    values = (
        np.random.default_rng(0).normal(size=(200, 5)) * 10.0 ** np.arange(-8, 12, 0.1)[:, None]
    )
    values[:, 0] = -0.0
    total, expected = np.full(5, -0.0), np.full(5, -0.0)
    for value in values:
        add(value, total)
        expected += value
    de.wait(total)
    assert total.tobytes() == expected.tobytes()


def test_calls_overlap_and_are_added_in_push_order(threaded):
    second_ran, total = threading.Event(), np.array([1e16])

    @de.task
    def term(value, total: de.Sum):
        assert not total.any()
        total += value
        assert second_ran.set() is None if value > 0 else second_ran.wait(TIMEOUT)

    term(-1e16, total), term(1.0, total)
    de.wait(total)
    assert total[0] == 1  # In the other order the 1 would be rounded away.


@pytest.mark.parametrize(
    ("ufunc", "dtype"),
    [
        *[(u, d) for u in (np.add, np.multiply) for d in ("f2", "f8", "c16", "u1", "i8", "?")],
        *[(u, d) for u in (np.minimum, np.maximum) for d in ("f4", "c8", "u1", "i8", "?", "M8[s]")],
        *[(u, "?") for u in (np.logical_and, np.logical_or, np.logical_xor)],
        *[
            (u, d)
            for u in (np.bitwise_and, np.bitwise_or, np.bitwise_xor)
            for d in ("u1", "i4", "?")
        ],
        (np.add, "m8[s]"),
        (np.add, object),
    ],
)
def test_each_ufunc_starts_from_its_identity(threaded, ufunc, dtype):
    rows = np.array([[0, 1, 2, 3], [3, 0, 1, 1], [2, 2, 0, 1]]).astype(dtype)
    target, expected = rows[0].copy(), rows[0].copy()

    def reduce(row, into):
        ufunc(into[1:], row[1:], out=into[1:])

    for row in rows[1:]:
        de.task(reduce, reduces={1: ufunc})(row, target)
        reduce(row, expected)
    de.wait(target)
    assert np.array_equal(target, expected)


def test_a_private_array_is_like_its_view(engine):
    matrix = np.zeros((4, 6), np.float32)
    describe = de.task(lambda x: (x.shape, x.dtype, x.flags.f_contiguous), reduces={"x": np.add})
    assert describe(matrix.T).result(TIMEOUT) == ((6, 4), np.float32, True)
    add(1, matrix[::2, 1::3]), add(2, total=matrix[0])
    de.wait(matrix)
    assert matrix.tolist() == [[2, 3, 2, 2, 3, 2], [0] * 6, [0, 1, 0, 0, 1, 0], [0] * 6]


def test_a_task_may_have_several_targets_and_other_outputs(engine):
    @de.task
    def step(n, out: de.Out, grads: de.Sum, count: de.Sum = None):
        out[...] = n
        grads["w"] += n
        grads["b"][0] += 1
        return n if count is None else count.__iadd__(1).sum()

    outs, count, grads = np.zeros((3, 1)), np.zeros(()), {"w": np.zeros(2), "b": [np.zeros(1)]}
    ops = [step(0, outs[0], grads), step(1, outs[1], grads, None), step(2, outs[2], grads, count)]
    assert [op.result(TIMEOUT) for op in ops] == [0, 1, 1]
    assert (*outs.flat, *grads["w"], *grads["b"][0], count) == (0, 1, 2, 3, 3, 3, 1)


def test_the_op_of_a_failed_reduction_has_its_error_and_later_ones_are_skipped(engine):
    total = np.zeros(2)
    first, second, third = spoil(total, "first"), spoil(total, "second"), add(1, total)
    with pytest.raises(Boom, match="first"):
        de.wait(total)
    engine.fence().exception(TIMEOUT)
    assert [op.state for op in (first, second, third)] == ["failed", "skipped", "skipped"]
    assert first.name == "spoil" and isinstance(first.exception(), Boom)
    assert not total.any()


def test_writing_an_input_gives_the_usual_hint(engine):
    task = de.task(lambda x, total: x.fill(0), reduces={"total": np.add})
    with pytest.raises(ValueError, match="the task gets x read-only"):
        task(np.ones(1), np.ones(1)).result(TIMEOUT)


def test_cancelling_stops_the_function_or_else_says_that_it_is_too_late(threaded):
    census, total, other, gate = Census(), np.zeros(1), np.zeros(1), Gate()
    with held(threaded) as first:
        op = de.task(lambda _, total: census.count(total), reduces={1: np.add})(first, total)
        assert op.cancel() and op.state == "cancelled"
    running = de.task(lambda total: gate(), reduces={0: np.add})(other)
    gate.wait_until_entered()
    assert running.state == "running" and not running.cancel()
    gate.open()
    de.wait()
    assert running.state == "done" and not census.calls


@pytest.mark.parametrize("targets", [1, 300])
def test_few_private_arrays_exist_however_many_calls_are_pending(make_engine, targets):
    census, totals = Census(), [np.zeros(1) for _ in range(targets)]
    with make_engine(2, mode="shuffle", seed=0).activate():
        for n in range(900):
            census.task(totals[n % targets])
        de.wait()
    assert 1 < census.most <= (4 if targets == 1 else 8)
    assert np.sum(totals) == 900


def test_a_target_that_is_held_up_does_not_hold_up_another(threaded):
    census, stuck, free = Census(), np.zeros(1), np.zeros(1)
    with held(threaded, writes=stuck):
        for _ in range(50):
            census.task(stuck), add(1, free)
        de.wait(free, timeout=TIMEOUT)
        eventually(lambda: len(census.calls) == 4)
    de.wait()
    assert stuck[0] == free[0] == 50


def test_an_op_can_wait_for_its_own_reductions_while_others_wait_for_it(threaded):
    outer, gate = np.zeros(1), Gate()

    def inner(op_ctx):
        gate()
        total = np.zeros(1)
        for _ in range(20):
            add(1, total)
        de.wait(total)
        return total

    op = threaded.push(inner)
    for n in range(20):
        add(op, outer if n % 2 else np.zeros(1))
    gate.open()
    de.wait(outer, timeout=TIMEOUT)
    assert outer[0] == 200


@pytest.mark.parametrize("compiles", [False, True])
def test_a_graph_keeps_few_private_arrays_too(threaded, compiles):
    census, total = Census(), np.zeros(1)
    with threaded.capture() as graph:
        for _ in range(100):
            census.task(total)
        add(de.param("extra", 0.0), total)
    (graph.compile() if compiles else graph).launch(times=3, extra=0.5).result(TIMEOUT)
    assert total[0] == 301.5 and census.most <= 6


def test_async_nested_and_method_calls(engine):
    @de.task
    async def later(total: de.Sum):
        await trio.lowlevel.checkpoint()
        total += 1

    class Model:
        @de.task(reads=["self.weight"])
        def step(self, total: de.Sum):
            total += self.weight

    total, model = np.zeros(1), Model()
    model.weight = 100
    later(total), model.step(total)
    de.task(lambda total: add(10, total), writes="total")(total)
    de.wait(total)
    assert total[0] == 111


def test_check_mode_accepts_a_reduction_that_returns_an_array(make_engine):
    with make_engine(2, check=True).activate():
        task = de.task(lambda x, total: total.__iadd__(x) * 2, reduces={"total": np.add})
        total = np.zeros(2)
        assert [task(np.ones(2), total).result(TIMEOUT)[0] for _ in range(3)] == [2, 2, 2]


@pytest.mark.parametrize(
    ("target", "error", "text"),
    [
        (0.0, TypeError, "total: a reduction needs a NumPy or CuPy array, not float"),
        ([0.0], TypeError, "not float"),
        (bytearray(1), TypeError, "not bytearray"),
        (np.broadcast_to(0.0, 2), ValueError, "total: the array is read-only"),
        (np.zeros(1, "M8[s]"), TypeError, r"add cannot reduce into an array of datetime64\[s\]"),
    ],
)
def test_a_bad_target_is_refused_at_the_call(threaded, target, error, text):
    with pytest.raises(error, match=text):
        add(1, target)
    assert threaded.stats()["pushed"] == 0


@pytest.mark.parametrize(
    ("options", "error", "text"),
    [
        ({"reduces": "x"}, TypeError, "reduces must be a dict"),
        ({"reduces": {"x": max}}, ValueError, "needs one of NumPy's add, multiply"),
        ({"reduces": {"x": np.subtract}}, ValueError, "needs one of NumPy's"),
        ({"reduces": {"y": np.add}}, ValueError, "'y' is not the name or position"),
        ({"reduces": {"x.y": np.add}}, ValueError, "'x.y' is a field"),
        ({"reduces": {"x": np.add}, "writes": "x"}, ValueError, "is also in reads, writes"),
    ],
)
def test_bad_options_are_refused(options, error, text):
    with pytest.raises(error, match=text):
        de.task(lambda x: None, **options)


@pytest.mark.parametrize(
    ("target", "change"),
    [
        ({"w": np.zeros(1)}, lambda g: g.update(w=g["w"] + 1)),
        ({"w": [np.zeros(1)]}, lambda g: g["w"].pop()),
        (collections.Counter(), lambda g: g.update("abc")),
        ([], lambda g: g.append(1)),
    ],
)
def test_a_change_to_a_private_container_is_an_error_and_not_lost(engine, target, change):
    with pytest.raises(de.EngineError, match="added, removed or replaced an item of g"):
        de.task(change, reduces={"g": np.add})(target).result(TIMEOUT)


def test_a_masked_view_ends_as_in_the_plain_loop(engine):
    value = np.ma.array([5.0, 1.0], mask=[True, False])
    target, expected = (np.ma.array(np.ones(4), mask=[0, 0, 0, 1]) for _ in range(2))
    add(value, target[:2]), add.__wrapped__(value, expected[:2])
    de.wait(target)
    assert (target.tolist(), target.data.tolist()) == (expected.tolist(), expected.data.tolist())


def test_the_identity_has_the_targets_byte_order(engine):
    target = np.zeros(1, ">m8[s]")
    de.task(lambda x: None, reduces={"x": np.minimum})(target).result(TIMEOUT)
    assert not target.any()


def test_returning_the_private_array_returns_the_target(engine):
    total = np.ones(1)
    task = de.task(lambda g: (g.__iadd__(1), {"g": g}), reduces={"g": np.add})
    first, second = task(total).result(TIMEOUT)
    assert first is second["g"] is total


def test_reductions_into_a_pending_result_overlap(threaded):
    barrier = threading.Barrier(2, timeout=TIMEOUT)
    meet = de.task(lambda g: g["w"].__iadd__(barrier.wait() + 1).size, reduces={"g": np.add})
    with held(threaded) as first:
        total = de.task(lambda _: {"w": np.zeros(1)})(first)
        meet(total), meet(total)
    assert total.result(TIMEOUT)["w"][0] == 3
