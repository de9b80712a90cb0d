"""Looks into an engine, for the tests that must. Other tests use only the public names."""

import _thread
import gc
import signal
import sys
from functools import partial

from depengine.engine.core.epochs import AllFence
from depengine.engine.core.fences import Fence
from depengine.engine.core.groups import GroupState
from depengine.engine.core.interfaces import Observer
from depengine.engine.core.scheduler import Scheduler
from depengine.engine.core.thread_state import this_thread
from depengine.engine.core.waiter import Waiter

__all__ = ["GroupState", "Observer", "Scheduler"]


def nodes(engine):
    scheduler = engine._scheduler
    return scheduler.lock.read(scheduler.graph.ops)


def ancestors(engine, ops):
    """For each of these unfinished ops, the places in `ops` of all that it follows."""
    places = {op._node: place for place, op in enumerate(ops)}
    found = {node: set() for node in nodes(engine)}
    for node, before in found.items():
        passed_on = before | {places[node]} if node in places else before
        edge = node.first_edge
        while edge is not None:
            found[edge.successor] |= passed_on
            edge = edge.next
    return [found[op._node] for op in ops]


def while_locked(engine, fn):
    """Call `fn` as a finaliser that interrupts the engine would be called."""
    engine._scheduler.lock.read(fn)


def holds_a_lock():
    """Whether this thread holds the lock of any engine."""
    return this_thread().lock is not None


def is_outside_every_engine():
    thread = this_thread()
    inside = (thread.lock, thread.op, thread.task, thread.scope, thread.in_callback, thread.waits)
    return not any(inside)


def is_broken(engine):
    return engine._scheduler.lock.error is not None


def is_at_rest(engine):
    """Whether no worker is awake, so that none can still break the engine."""
    pool = engine._router.normal
    return is_broken(engine) or not (hasattr(pool, "workers") and pool.workers.active)


def count_waiters(engine):
    return sum(isinstance(one, Waiter) for one in list(engine._scheduler.lock.listeners))


def is_throttled(engine):
    """Whether a thread is waiting for room to push."""
    return engine._scheduler.lock.read(bool, engine._scheduler.back_pressure.threads)


def is_waited_on(engine):
    return is_throttled(engine) or any(node.listeners for node in nodes(engine))


def is_waited_for(op):
    return bool(op._node.listeners)


def has_wait_for_all(engine):
    return any(isinstance(node, AllFence) for node in nodes(engine))


def is_seen_by_collector(op):
    return any(map(gc.is_tracked, [op, op._node, op._node.call.context_vars]))


def has_failed_ranges(engine):
    return bool(engine._regions.failed.owners)


def is_short_of_gpu_memory(engine):
    return bool(engine._router._gpus[0]._awaiting_memory)


def observe(engine, observer):
    engine._scheduler.observer = observer


def interpreted_calls_under_the_lock(action):
    """Run `action`, and name each function in which Ctrl-C could have come under the lock."""
    calls = []

    def profile(frame, event, arg):
        if event == "call" and holds_a_lock():
            calls.append(frame.f_code.co_qualname)

    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
    return calls


def signal_checks_under_the_lock(action):
    """Run `action` with a signal always pending, and count how often it came under the lock."""

    class Resend:
        # No bytecode runs after this, so the signal waits for the next check.
        __del__ = staticmethod(partial(_thread.interrupt_main, signal.SIGUSR1))

    def handle(*args):
        are_locked.append(holds_a_lock())
        return Resend() if is_armed else None

    are_locked, is_armed = [], True
    old = signal.signal(signal.SIGUSR1, handle)
    try:
        Resend()
        action()
    finally:
        is_armed = False
        holds_a_lock()  # This call takes the last signal.
        signal.signal(signal.SIGUSR1, old)
    assert len(are_locked) > 1
    return sum(are_locked)


def check_invariants(engine):
    """Assert what holds of the graph whenever the lock is free."""
    engine._scheduler.lock.read(_check_invariants, engine._scheduler)


def _check_invariants(scheduler):
    ops = scheduler.graph.ops()
    assert not scheduler.graph.unblocked.size
    assert [op.seq for op in ops] == sorted({op.seq for op in ops})
    predecessors, blockers = dict.fromkeys(ops, 0), dict.fromkeys(ops, 0)
    for op in ops:
        edge = op.first_edge
        while edge is not None:
            assert op.seq < edge.successor.seq
            assert edge.blocks or (edge.at_launch and op.phase.is_launched)
            predecessors[edge.successor] += 1
            blockers[edge.successor] += edge.blocks
            edge = edge.next
    for op in ops:
        assert not op.phase.is_retired
        assert op.predecessors == predecessors[op]
        assert op.blockers - blockers[op] in ((0, 1) if isinstance(op, Fence) else (0,))
        assert not (op.blockers and (op.phase.is_queued or op.phase.is_running))
        assert op.blockers or op.predecessors or not op.phase.has_ended
        for var in op.variables():
            writer, reader = var.last_writer(), var.readers
            assert writer is None or writer in predecessors
            while reader is not None:
                assert reader.user in predecessors
                assert writer is None or writer.seq <= reader.user.seq
                reader = reader.older
    counted = [op for op in ops if op.spec.is_counted and not op.phase.is_done]
    assert scheduler.counters.unfinished == len(counted)
    assert scheduler.counters.running == sum(op.phase.is_running for op in counted)
