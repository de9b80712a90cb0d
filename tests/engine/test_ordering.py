import random
import threading

import pytest

import depengine as de
from tests.support import TIMEOUT, held, in_thread, nothing, occupied


def meet(op_ctx, barrier):
    barrier.wait(TIMEOUT)


def test_reads_overlap_between_the_writes(threaded):
    var, log, both = threaded.new_var(), [], threading.Barrier(2)

    def read(op_ctx):
        both.wait(TIMEOUT)
        log.append("read")

    threaded.push(lambda _: log.append("first"), writes=[var])
    threaded.push(read, reads=[var])
    threaded.push(read, reads=[var])
    threaded.push(lambda _: log.append("last"), writes=[var])
    threaded.wait_for_all(TIMEOUT)
    assert log == ["first", "read", "read", "last"]


@pytest.mark.parametrize("first", ["reads", "writes", "overwrites"])
@pytest.mark.parametrize("second", ["reads", "writes", "overwrites"])
def test_only_two_reads_may_overlap(make_engine, first, second):
    engine = make_engine(mode="serial")
    var = engine.new_var()
    with held(engine, **{first: var}):
        op = engine.push(nothing, **{second: var})
        assert op.done() == (first == second == "reads")
    assert op.done()


def test_every_worker_runs_at_once_and_no_more(make_engine):
    engine, everyone = make_engine(8), threading.Barrier(8)
    for _ in range(24):
        engine.push(meet, everyone, writes=engine.new_var())
    engine.wait_for_all(TIMEOUT)
    assert engine.stats()["threads"] == 8


def test_one_finish_wakes_as_many_workers_as_it_frees_ops(make_engine):
    engine, everyone = make_engine(6), threading.Barrier(6)
    var = engine.new_var()
    with occupied(engine, writes=var):
        ops = [engine.push(meet, everyone, reads=var) for _ in range(6)]
    assert [op.result(TIMEOUT) for op in ops] == [None] * 6


def test_pushes_are_atomic_over_their_variables(engine, eager_switching):
    a, b = engine.new_var(), engine.new_var()
    counts = {"a": 0, "b": 0}

    def increment(op_ctx):
        seen = dict(counts)
        counts.update(a=seen["a"] + 1, b=seen["b"] + 1)

    def push_all(writes):
        for _ in range(500):
            engine.push(increment, writes=writes)

    def watch():
        while any(pusher.is_alive() for pusher in pushers):
            engine.wait_for_var(a, TIMEOUT)

    pushers = [threading.Thread(target=push_all, args=[order]) for order in [[a, b], [b, a]] * 4]
    for pusher in pushers:
        pusher.start()
    with in_thread(watch):
        for pusher in pushers:
            pusher.join(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert counts == {"a": 4000, "b": 4000}


def test_repeated_targets_are_harmless(engine):
    a, log = engine.new_var(), []
    engine.push(lambda _: log.append(0), reads=[a, a])
    engine.push(lambda _: log.append(1), writes=[a, a])
    engine.push(lambda _: log.append(2), reads=[a], writes=[a], overwrites=[a])
    engine.wait_for_all(TIMEOUT)
    assert (log, a.version) == ([0, 1, 2], 2)


def test_targets_are_copied_at_the_push(engine):
    a, b = engine.new_var(), engine.new_var()
    with held(engine, writes=b):
        with held(engine, writes=a):
            reads = [a]
            op = engine.push(nothing, reads=reads)
            reads[0] = b
            assert op.state == "pending"
        op.result(TIMEOUT)


def test_reads_leave_the_version_and_writes_raise_it(engine):
    var = engine.new_var()
    for _ in range(10):
        engine.push(nothing, reads=var)
    engine.wait_for_all(TIMEOUT)
    assert var.version == 0
    for _ in range(10):
        engine.push(nothing, writes=var)
    engine.delete_var(var).result(TIMEOUT)
    assert var.version == 10


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("split", range(6))
def test_every_split_into_reads_and_writes(engine, split, is_async):
    variables = [engine.new_var() for _ in range(5)]
    push, fn = (engine.push, nothing)
    if is_async:
        push, fn = engine.push_async, lambda op_ctx: op_ctx.async_on_complete()
    push(fn, reads=variables[:split], writes=variables[split:]).result(TIMEOUT)
    assert [var.version for var in variables] == [0] * split + [1] * (5 - split)


@pytest.mark.parametrize("seed", range(5))
def test_ten_thousand_wide_ops_equal_the_sequential_run(engine, seed):
    def mix(op_ctx, data, reads, write):
        data[write] = hash((data[write], *[data[index] for index in reads]))

    rng = random.Random(seed)
    variables = [engine.new_var() for _ in range(100)]
    data, expected = list(range(100)), list(range(100))
    for _ in range(10_000):
        reads, write = rng.choices(range(100), k=rng.randint(2, 19)), rng.randrange(100)
        mix(None, expected, reads, write)
        targets = [variables[index] for index in reads]
        engine.push(mix, data, reads, write, reads=targets, writes=variables[write])
    engine.wait_for_all(TIMEOUT)
    assert data == expected


def test_higher_priority_goes_first_then_older(single):
    rng, log = random.Random(0), []
    priorities = [rng.randint(-3, 3) for _ in range(200)]
    with occupied(single):
        for index, priority in enumerate(priorities):
            single.push(lambda _, index: log.append(index), index, priority=priority)
    single.wait_for_all(TIMEOUT)
    assert log == sorted(range(200), key=lambda index: -priorities[index])


def test_an_older_op_that_is_ready_later_still_goes_first(single):
    var, log = single.new_var(), []
    with occupied(single, writes=var):
        single.push(lambda _: log.append("older"), reads=var)
        single.push(lambda _: log.append("newer"))
    single.wait_for_all(TIMEOUT)
    assert log == ["older", "newer"]


def test_a_prioritized_op_does_not_queue_behind_compute(single):
    with occupied(single):
        queued = single.push(nothing, priority=100)
        single.push(nothing, prop=de.FnProperty.PRIORITIZED).result(TIMEOUT)
        assert queued.state == "pending"


def test_an_op_as_a_target_orders_its_reader(engine):
    with held(engine) as first:
        second = engine.push(lambda _: first.done(), reads=first)
    assert second.result(TIMEOUT) is True
    assert engine.push(lambda _: 1, reads=[first, second]).result(TIMEOUT) == 1


def test_an_object_can_stand_for_a_variable(engine):
    class Tensor:
        var = engine.new_var()

        def __depengine_var__(self):
            return self.var

        def __iter__(self):
            raise AssertionError("a target must not be iterated")

    engine.push(nothing, writes=Tensor())
    engine.push(nothing, writes=(tensor for tensor in [Tensor()]))
    engine.wait_for_var(Tensor(), TIMEOUT)
    assert Tensor.var.version == 2


def test_a_delete_follows_every_earlier_user(engine):
    var = engine.new_var("weights")
    with held(engine, reads=var) as reader:
        delete = engine.delete_var(var, lambda op_ctx: reader.done())
        for use in (engine.wait_for_var, engine.delete_var, engine.clear_failure, engine.fence):
            with pytest.raises(ValueError, match="'weights' has been deleted"):
                use(var)
        with pytest.raises(ValueError, match=r"writes: .* has been deleted"):
            engine.push(nothing, writes=var)
    assert delete.result(TIMEOUT) is True
