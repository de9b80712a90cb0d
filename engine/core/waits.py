"""Blocks a thread until an op is done or there is room to push.

Nothing here is called with the lock unless it says so.
"""

from __future__ import annotations

import gc
from time import monotonic, perf_counter_ns

from ..runtime.cpython import is_collector_enabled, require_stack, run_signal_handlers
from ..runtime.waker import FOR_EVER, Waker
from .callbacks import add_listener
from .deadlock import could_hold_up, deadlock_error, path_to, upstream
from .describe import describe_all, describe_wait
from .errors import LOGGER
from .failures import by_push_order
from .fences import Fence
from .lock import raise_if_any, refuse_if_locked
from .node import OpNode
from .scheduler import Scheduler, scheduler_of
from .thread_state import ThreadState, this_thread
from .waiter import Waiter

PAUSE_SECONDS = 1.0  # After this long without progress, a wait tries another way.
STALL_SECONDS = 10.0  # After this long, a wait looks for lost callbacks or warns.
_SPIN_SECONDS = 30e-6  # Waking a thread that sleeps would take longer than a small op.
_SHORT_SLEEP_SECONDS = 0.02


def check_timeout(timeout: float | None) -> None:
    if timeout is None:
        return
    if not hasattr(timeout, "__float__"):
        raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}")
    if timeout != timeout:
        raise ValueError("timeout must not be NaN")


def wait_for_op(op: OpNode, timeout: float | None) -> None:
    scheduler = scheduler_of(op)
    if not block(scheduler, op, timeout):
        stuck = scheduler.lock.read(describe_wait, op, float(min(timeout or 0, FOR_EVER)))
        raise TimeoutError(f"the wait timed out after {timeout} s; {stuck}")


def wait_for_fence(fence: Fence, timeout: float | None) -> None:
    """Link a fence and wait for it. If the wait gives up, the fence is withdrawn."""
    scheduler, thread = scheduler_of(fence), this_thread()
    check_timeout(timeout)
    refuse_if_locked(thread)
    require_stack()
    try:
        scheduler.accept(fence, thread)
        if fence.phase.is_done:
            record_wait(fence)
        else:
            wait_for_op(fence, timeout)
    finally:
        if not fence.phase.is_done:
            scheduler.lock.call_soon(scheduler.withdraw, fence)


def record_wait(op: OpNode) -> None:
    """Tell the observer of a wait that found `op` done, since another run might have blocked."""
    if (observer := scheduler_of(op).observer) is not None:
        observer.waited(op, perf_counter_ns())


def wait_for_room(scheduler: Scheduler) -> None:
    """Wait until half of ``max_pending`` is free or, if the ops stall, for any room at all."""
    stalled = 0.0
    while True:
        progress = scheduler.counters.progress()
        if block(scheduler, None, PAUSE_SECONDS):
            return
        if scheduler.counters.progress() != progress:
            stalled = 0.0
        elif not scheduler.back_pressure.is_full():
            return
        else:
            stalled += PAUSE_SECONDS
            if stalled - PAUSE_SECONDS < STALL_SECONDS <= stalled:
                LOGGER.warning(
                    "push has waited %g s at max_pending=%d without progress; %s",
                    STALL_SECONDS,
                    scheduler.back_pressure.max_pending,
                    scheduler.lock.read(describe_all, scheduler, True),
                )
                collect_lost_callbacks(scheduler)


def block(scheduler: Scheduler, target: OpNode | None, timeout: float | None) -> bool:
    """Wait for `target` or, if it is None, for room to push. Return False on a timeout."""
    thread = this_thread()
    limit = FOR_EVER if timeout is None else float(min(timeout, FOR_EVER))
    deadline = monotonic() + limit
    waker = Waker()
    waiter = Waiter(scheduler.lock, target, waker, True)
    refuse_if_locked(thread)
    require_stack()
    began = perf_counter_ns()
    thread.waits += 1
    try:
        begin_wait(scheduler, waiter, thread)
        patience, has_collected = PAUSE_SECONDS, False
        while not waiter.is_over:
            scheduler.lock.refuse_if_broken()
            if target is not None and thread in scheduler.nonblocking_threads:
                _refuse_to_block_executor(scheduler, target, thread)
                patience = PAUSE_SECONDS  # The target may yet come to need this thread.
            runner = scheduler.inline_runner
            ran = runner is not None and runner.run_for(waiter, thread)
            remaining = deadline - monotonic()
            if remaining <= 0:
                break
            if ran:
                # If the op has forked, the child's graph no longer lists this waiter, and cannot
                # notify it.
                waiter.is_over |= target is not None and target.phase.is_done
                patience = PAUSE_SECONDS
                continue
            progress = scheduler.counters.progress()
            if not _sleep(waker, min(remaining, patience, limit)):
                if remaining <= patience:
                    break
                waiter.is_stalled = True
                if patience < STALL_SECONDS:
                    patience = STALL_SECONDS
                elif scheduler.counters.progress() == progress and not has_collected:
                    has_collected = collect_lost_callbacks(scheduler)
    finally:
        thread.waits -= 1
        end_wait(scheduler, waiter, thread)
        if (observer := scheduler.observer) is not None:
            observer.waited(target, began)
    return waiter.is_over


def _sleep(waker: Waker, seconds: float) -> bool:
    """Sleep for up to `seconds`, and return whether a wake-up came.

    A signal that arrives during the spin does not interrupt the sleep that follows. That first
    sleep is therefore short, and signal handlers run after it.
    """
    run_signal_handlers()
    if waker.wait(_SPIN_SECONDS, min(seconds, _SHORT_SLEEP_SECONDS)):
        return True
    run_signal_handlers()
    return seconds > _SHORT_SLEEP_SECONDS and waker.wait(0, seconds - _SHORT_SLEEP_SECONDS)


def _refuse_to_block_executor(scheduler: Scheduler, target: OpNode, thread: ThreadState) -> None:
    found = scheduler.lock.read(upstream, scheduler.graph, target)
    for op in found:
        if op.executor is not None and not op.phase.is_done and op.executor.runs_on(thread):
            subject = "this wait blocks the loop that it needs, so use await"
            raise deadlock_error(subject, path_to(found, op))


def collect_lost_callbacks(scheduler: Scheduler) -> bool:
    """Collect garbage if an op awaits ``async_on_complete``, and return whether any does.

    An op fails if that callback is freed without being called. If the callback is in a reference
    cycle, only a collection frees it, and a stalled program starts no collection.
    """
    for op in scheduler.lock.read(scheduler.graph.ops) if is_collector_enabled() else ():
        if op.spec.needs_completion and op.phase.is_running and not op.phase.is_in_function:
            gc.collect()
            gc.collect()  # Without the GIL, the first may only hand an object back to its thread.
            return True
    return False


def begin_wait(scheduler: Scheduler, waiter: Waiter, thread: ThreadState) -> None:
    """Register a wait that `thread.waits` counts. Call `end_wait`, even if this raises."""
    scheduler.lock.listeners[waiter] = None
    hook = thread.blocking_hook
    many_are_blocked = thread.waits == 1 and hook is not None and hook.mark_blocked()
    # The target may depend on this thread's deferred callbacks or its holds on scopes.
    if thread.callbacks:
        raise_if_any(thread.run_deferred(True))
    while thread.holds:
        owner: Scheduler = thread.holds[-1].owner  # type: ignore[assignment]
        owner.lock.call_soon(owner.release_hold, thread.holds.pop())
    cycle = scheduler.lock.call(_register, scheduler, waiter, many_are_blocked)
    if cycle is not None:
        raise deadlock_error("this wait can never end", cycle)


def _register(scheduler: Scheduler, waiter: Waiter, many_are_blocked: bool) -> list[OpNode] | None:
    """Add the waiter to its target's listeners. This needs the lock.

    If the wait would close a cycle, return the ops of that cycle and add nothing.
    """
    target = waiter.target
    if target is None:
        scheduler.back_pressure.add(waiter)
        return None
    if target.phase.is_done:
        waiter.is_over = True
        return None
    stack = _ops_on_stack(scheduler, scheduler.lock.held_by())
    if many_are_blocked or (stack and could_hold_up(scheduler.epochs, stack, target)):
        found = upstream(scheduler.graph, target)
        for op in stack:
            if op in found and not op.phase.is_done:
                return path_to(found, op)
        # If many workers are blocked, the ops that the target needs go first. Otherwise each new
        # worker would start one more op that waits, and would need a replacement in turn.
        for op in sorted(found, key=by_push_order, reverse=True) if many_are_blocked else ():
            if op.executor is not None and op.phase.is_pending:
                op.run_state().is_urgent = True
                if op.phase.is_queued:
                    op.executor.promote(op)
    waiter.ops = stack
    for op in stack:
        op.run_state().awaiting[waiter] = target
    add_listener(target, waiter)
    return None


def _ops_on_stack(scheduler: Scheduler, thread: ThreadState) -> list[OpNode]:
    ops = []
    op = thread.op
    while op is not None:
        if op.spec.owner is scheduler:
            ops.append(op)
        op = None if op.run is None else op.run.outer
    return ops


def end_wait(scheduler: Scheduler, waiter: Waiter, thread: ThreadState) -> None:
    scheduler.lock.listeners.pop(waiter, None)
    if not thread.waits and thread.blocking_hook is not None:
        thread.blocking_hook.mark_unblocked()
    if waiter.ops or waiter.is_known_to_runner or not waiter.is_over:
        scheduler.lock.call_soon(_unregister, scheduler, waiter)


def _unregister(scheduler: Scheduler, waiter: Waiter) -> None:
    target = waiter.target
    if target is None:
        scheduler.back_pressure.remove(waiter)
    else:
        if target.listeners is not None:
            target.listeners.pop(waiter, None)
        for op in waiter.ops:
            del op.run_state().awaiting[waiter]
    if scheduler.inline_runner is not None:
        scheduler.inline_runner.remove_waiter(waiter)


def refuse_inside_op(scheduler: Scheduler, call: str) -> None:
    for op in _ops_on_stack(scheduler, this_thread()):
        raise deadlock_error(f"{call} inside an op can never end", [op])
