"""Views that overlap many others, whose ops share joins and earlier searches."""

import random

import numpy as np
import pytest

import depengine as de
from tests import probes
from tests.engine.arrays.test_random_programs import TASKS, overwrite, update
from tests.support import TIMEOUT, Boom, boom, held, nothing

ROWS, COLUMNS = 80, 4
WIDE_VIEWS = [np.s_[:], np.s_[:50], np.s_[30:], np.s_[::2], np.s_[:, 0], np.s_[:, 1:]]


def random_accesses(rng, bursts=10):
    """Pairs of an index and whether it is written, in runs that are long enough to need joins."""
    accesses = []
    for _ in range(bursts):
        count = rng.choice([1, 2, 5, 40, 70])
        share_written = rng.choice([0, 0, 0.1, 1, 1])
        wide = rng.choices(WIDE_VIEWS, k=rng.randint(1, 2))
        rows = [np.s_[row : row + 1] for row in rng.sample(range(ROWS), count)]
        ends = sorted(rng.sample(range(1, ROWS), count))
        nested = rng.choice([[np.s_[:end] for end in ends], [np.s_[end:] for end in ends]])
        for index in rng.choice([rows, rows, rng.choices(wide, k=count), rows + wide, nested]):
            accesses.append((index, rng.random() < share_written))
    return accesses


def check_wide_program(engine, seed, xp=np, fetch=np.asarray):
    rng, ops = random.Random(seed), []
    base, expected = [m.arange(ROWS * COLUMNS).reshape(ROWS, COLUMNS) for m in (xp, np)]
    results, sink = [m.zeros((1000, 1), int) for m in (xp, np)]
    with engine.activate():
        for salt, (index, writes) in enumerate(random_accesses(rng)):
            if writes:
                fn = rng.choice([update, overwrite])
                ops.append(TASKS[fn]([], base[index], salt))
                fn([], expected[index], salt)
            else:
                ops.append(TASKS[overwrite]([base[index]], results[salt], salt))
                overwrite([expected[index]], sink[salt], salt)
            if rng.random() < 0.01:
                rng.choice(ops).result(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert np.array_equal(fetch(base), expected)
    assert np.array_equal(fetch(results), sink)


@pytest.mark.parametrize("seed", range(15))
def test_results_equal_the_sequential_run(engine, seed, eager_switching):
    check_wide_program(engine, seed)


@pytest.mark.parametrize("seed", range(15))
def test_an_op_follows_exactly_the_ops_that_it_must(threaded, seed):
    array, accesses = np.zeros((ROWS, COLUMNS)), random_accesses(random.Random(seed))
    masks, expected = [], []
    for index, writes in accesses:
        mask, ancestors = np.zeros(array.shape, bool), set()
        mask[index] = True
        bits = int.from_bytes(np.packbits(mask))
        for earlier in reversed(range(len(masks))):
            if earlier not in ancestors and bits & masks[earlier] and writes | accesses[earlier][1]:
                ancestors |= {earlier, *expected[earlier]}
        masks.append(bits)
        expected.append(ancestors)

    with held(threaded) as gate:
        ops = []
        for index, writes in accesses:
            view = [array[index]]
            ops.append(threaded.push(nothing, reads=[gate, *view], writes=view * writes))
        probes.check_invariants(threaded)
        assert probes.ancestors(threaded, ops) == expected


def rows_then_reads(rows, whole):
    return [{"writes": row} for row in rows] + [{"reads": whole}] * len(rows)


def reads_then_rows(rows, whole):
    return rows_then_reads(rows, whole)[::-1]


def a_read_after_each_row(rows, whole):
    return [targets for row in rows for targets in ({"writes": row}, {"reads": whole})]


def a_write_after_each_row(rows, whole):
    return [targets for row in rows for targets in ({"reads": row}, {"writes": whole[:, 0]})]


def growing_reads(rows, whole):
    return [t for at, row in enumerate(rows) for t in ({"writes": row}, {"reads": whole[: at + 1]})]


def shrinking_writes(rows, whole):
    return [{"writes": whole[at:]} for at in range(len(rows))]


@pytest.mark.parametrize(
    ("program", "times"),
    [
        (rows_then_reads, 2),
        (reads_then_rows, 2),
        (a_read_after_each_row, 2),
        (a_write_after_each_row, 2),
        (growing_reads, 1),
        (shrinking_writes, 1),
    ],
)
def test_edges_grow_only_with_the_ops(threaded, program, times):
    def edges_per_op(n):
        array = np.zeros((n, 2))
        with held(threaded, writes=array):
            pushes = program(list(array), array) * times
            for targets in pushes:
                threaded.push(nothing, **targets)
            return sum(node.predecessors for node in probes.nodes(threaded)) / len(pushes)

    few = edges_per_op(200)
    threaded.wait_for_all(TIMEOUT)
    assert 0 < edges_per_op(600) < 1.1 * few


def test_fences_on_rows_share_a_join_of_the_readers(threaded):
    array = np.zeros((200, 2))
    with held(threaded, writes=array):
        reads = [threaded.push(nothing, reads=array) for _ in array]
        fences = [threaded.fence(row, write=True) for row in array]
        assert sum(node.predecessors for node in probes.nodes(threaded)) < 5 * len(array)
    fences[0].result(TIMEOUT)
    assert all(op.done() for op in reads)


def test_a_failure_passes_a_join_only_to_the_ops_that_read_its_bytes(threaded):
    array = np.zeros((ROWS, 2))
    with held(threaded, writes=array):
        for index, row in enumerate(array):
            threaded.push(boom if index == 70 else nothing, writes=row[:1] if index == 70 else row)
        spoiled = [threaded.push(nothing, reads=array[:, 0]) for _ in range(3)]
        clean = [threaded.push(nothing, reads=array[:, 1]) for _ in range(3)]
    with pytest.raises(Boom):
        threaded.wait_for_all(TIMEOUT)
    assert [op.state for op in spoiled + clean] == ["skipped"] * 3 + ["done"] * 3


def test_joins_are_neither_counted_nor_shown(threaded):
    array = np.zeros((ROWS, 2))
    with held(threaded, writes=array):
        ops = [threaded.push(nothing, **targets) for targets in rows_then_reads(list(array), array)]
        assert len(probes.nodes(threaded)) > len(ops) + 1
        assert threaded.describe().startswith(f"{len(ops) + 1} unfinished")
        with pytest.raises(TimeoutError, match="held") as caught:
            ops[-1].result(0.001)
        assert "join" not in threaded.describe() + str(caught.value)


def test_a_cancelled_reader_does_not_release_the_readers_that_share_its_join(threaded):
    array = np.zeros((ROWS, 2))
    with held(threaded, writes=array[0]):
        with held(threaded, writes=array[1:]):
            for row in array:
                threaded.push(lambda _, row: row.fill(1), row, writes=row)
            sums = [threaded.push(lambda _: array.sum(), reads=array) for _ in range(4)]
            assert sums.pop(1).cancel()
        threaded.wait_for_var(array[1:], TIMEOUT)
        assert not any(op.done() for op in sums)
    assert [op.result(TIMEOUT) for op in sums] == [array.size] * 3


def test_a_deadlock_is_found_through_a_join(threaded):
    array = np.zeros((ROWS, 2))

    def wait_for_a_reader(op_ctx):
        ops = [threaded.push(nothing, **targets) for targets in rows_then_reads(list(array), array)]
        ops[-1].result(TIMEOUT)

    with pytest.raises(de.DeadlockError) as caught:
        threaded.push(wait_for_a_reader, writes=array).result(TIMEOUT)
    assert "join" not in str(caught.value)


@pytest.mark.parametrize("seed", range(10))
def test_readers_of_a_returned_argument_see_it_as_in_push_order(engine, seed):
    @de.task
    def increment(x: de.InOut):
        x += 1
        return x

    total, rng = de.task(np.sum), random.Random(seed)
    array, expected, results, sums = np.zeros(4), np.zeros(4), [], []
    with engine.activate():
        with held(engine, writes=array):
            for _ in range(150):
                if not results or rng.random() < 0.5:
                    index = rng.choice([np.s_[:], np.s_[:2], np.s_[1:]])
                    results.append((increment(array[index]), index))
                    expected[index] += 1
                else:
                    op, index = rng.choice(results)
                    sums.append((total(op), expected[index].sum()))
        assert [op.result(TIMEOUT) for op, _ in sums] == [value for _, value in sums]
