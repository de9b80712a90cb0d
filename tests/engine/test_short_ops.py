"""A pool keeps short ops on one worker. That must never withhold a worker that an op needs."""

import threading
from types import SimpleNamespace

import pytest

from depengine.engine.executors.durations import Durations
from depengine.engine.runtime.waker import Waker
from tests.support import TIMEOUT, Gate, held, in_thread, needs_interpreted, nothing


def call(op_ctx, fn):
    if fn is not None:
        fn()


def push_calls(engine, fns, **declarations):
    """All of these ops have one push site, and so one record of their duration."""
    return [engine.push(call, fn, **declarations) for fn in fns]


@pytest.fixture
def trained(threaded):
    """An engine that has only seen `push_calls` make short ops."""
    for _ in range(20):
        with held(threaded) as gate:
            push_calls(threaded, [None] * 100, reads=gate)
        threaded.wait_for_all(TIMEOUT)
    return threaded


@pytest.mark.parametrize("workers", [2, 4])
@pytest.mark.parametrize("between", [0, 50])
def test_ops_that_were_short_get_workers_when_they_block_on_each_other(trained, workers, between):
    barrier = threading.Barrier(workers, timeout=TIMEOUT)
    with held(trained) as gate:
        ops = push_calls(trained, ([None] * between + [barrier.wait]) * workers, reads=gate)
    assert [op.exception(TIMEOUT) for op in ops] == [None] * len(ops)


def test_an_op_pushed_later_passes_one_that_was_short(trained):
    gate = Gate()
    (blocked,) = push_calls(trained, [gate])
    gate.wait_until_entered()
    push_calls(trained, [None, gate.open])
    blocked.result(TIMEOUT)


def test_a_pusher_is_not_held_up_by_an_op_that_waits_for_it(trained):
    gate = Gate()
    push_calls(trained, [gate])
    gate.wait_until_entered()
    with held(trained) as later:
        ops = push_calls(trained, [None] * 3000, reads=later)
        gate.open()
    trained.wait_for_all(TIMEOUT)
    assert all(op.state == "done" for op in ops)


def test_short_ops_may_wait_for_short_ops(trained):
    def descend(depth):
        if depth:
            push_calls(trained, [lambda: descend(depth - 1)])[0].result(TIMEOUT)

    for op in push_calls(trained, [lambda: descend(6)] * 8):
        op.result(TIMEOUT)


def test_short_ops_never_run_on_the_pusher(trained):
    ops = [trained.push(lambda _: threading.get_ident()) for _ in range(3000)]
    trained.push(nothing, reads=ops).result(TIMEOUT)
    assert threading.get_ident() not in {op.result() for op in ops}


@needs_interpreted
def test_an_op_counts_as_short_until_it_takes_long():
    durations, spec = Durations(), SimpleNamespace(name="op", code=None, lasti=0)
    assert not durations.is_short(spec)
    for _ in range(20):
        durations.record(spec, 500, True)
    assert durations.is_short(spec)
    assert any(durations.needs_timing(spec) for _ in range(20))
    durations.record(spec, 5_000_000, False)  # It may only have waited for a pusher's GIL.
    assert durations.is_short(spec)
    durations.record(spec, 5_000_000, True)
    assert not durations.is_short(spec)


@needs_interpreted
def test_other_ops_do_not_keep_a_short_op_from_being_timed():
    durations = Durations()
    short, other = (SimpleNamespace(name="op", code=None, lasti=lasti) for lasti in (0, 2))
    for _ in range(20):
        durations.record(short, 500, True)
    assert any(durations.needs_timing(other) and durations.needs_timing(short) for _ in range(20))


@pytest.mark.parametrize("spin", [0, 1e-4])
def test_a_waker_remembers_one_wake_up(spin):
    waker = Waker()
    waker.wake()
    waker.wake()
    assert waker.wait(spin, TIMEOUT)
    assert not waker.wait(spin, 0)


@pytest.mark.parametrize(("spin", "timeout"), [(0, TIMEOUT), (1e-5, TIMEOUT), (0, 1e-6)])
def test_wakers_lose_no_wake_up_whenever_it_comes(spin, timeout):
    def answer(mine, theirs):
        for _ in range(2000):
            while not mine.wait(spin, timeout):
                assert timeout < TIMEOUT
            theirs.wake()

    ping, pong = Waker(), Waker()
    ping.wake()
    with in_thread(answer, ping, pong):
        answer(pong, ping)
    assert ping.wait(0, 0) and not pong.wait(0, 0)
