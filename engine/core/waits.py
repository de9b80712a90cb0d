"""Blocks a thread until an op is done or there is room to push, and reports what it meets.

Nothing here is called with the engine's lock unless it says so.
"""

from __future__ import annotations

import gc
from functools import partial
from threading import TIMEOUT_MAX, Lock
from time import monotonic, perf_counter_ns
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from .deadlock import could_hold_up, deadlock_error, upstream
from .describe import describe_all, describe_wait
from .errors import LOGGER
from .failures import by_push_order
from .interpreter import run_signal_handlers
from .lock import ThreadState, this_thread
from .node import FenceNode, OpNode
from .reports import choose_error, log_failures
from .scheduler import Scheduler
from .seams import Waiter

if TYPE_CHECKING:
    from collections.abc import Callable

    from .failures import Failure

PAUSE_SECONDS = 1.0  # without progress, before a wait tries another way
STALL_SECONDS = 10.0  # without progress, before it suspects that something is wrong


def check_timeout(timeout: float | None) -> None:
    if timeout is None:
        return
    if not hasattr(timeout, "__float__"):
        raise TypeError(f"timeout must be a number of seconds or None, not {timeout!r}")
    if timeout != timeout:
        raise ValueError("timeout must not be NaN")


def wait_for_op(op: OpNode, timeout: float | None) -> None:
    if not block(op.scheduler, op, timeout):
        raise TimeoutError(op.scheduler.lock.call(_explain_timeout, op, timeout))


def _explain_timeout(op: OpNode, timeout: float) -> str:
    return f"the wait timed out after {timeout} s; {describe_wait(op)}"


def wait_for_fence(fence: FenceNode, timeout: float | None) -> None:
    """Wait for a fence of our own, which has no use once the wait is over."""
    scheduler = fence.scheduler
    thread = this_thread()
    check_timeout(timeout)
    _refuse_if_locked(thread)
    try:
        scheduler.accept(fence, thread)
        if not fence.done:
            wait_for_op(fence, timeout)
        else:
            pass_by(fence)
    finally:
        if not fence.done:
            scheduler.lock.call(scheduler.withdraw, fence)


def pass_by(op: OpNode) -> None:
    """A wait has found `op` done, which with other timing it might not have been."""
    if (observer := op.scheduler.observer) is not None:
        observer.waited(op, perf_counter_ns())


def wait_for_room(scheduler: Scheduler) -> None:
    """Wait for the low-water mark or, if the ops above it are stuck, for any room at all."""
    stalled = 0.0
    while True:
        progress = scheduler.tally.progress()
        if block(scheduler, None, PAUSE_SECONDS):
            return
        if scheduler.tally.progress() != progress:
            stalled = 0.0
        elif scheduler.tally.unfinished < scheduler.tally.max_pending:
            return
        else:
            stalled += PAUSE_SECONDS
            if stalled - PAUSE_SECONDS < STALL_SECONDS <= stalled:
                LOGGER.warning(
                    "push has waited %g s at max_pending=%d without progress; %s",
                    STALL_SECONDS,
                    scheduler.tally.max_pending,
                    scheduler.lock.call(describe_all, scheduler, True),
                )
                collect_lost_callbacks(scheduler)


def block(scheduler: Scheduler, target: OpNode | None, timeout: float | None) -> bool:
    """Wait for `target`, or with None for the low-water mark. Returns False on a timeout."""
    thread = this_thread()
    limit = TIMEOUT_MAX if timeout is None else float(min(timeout, TIMEOUT_MAX))
    deadline = monotonic() + limit
    # Not a SimpleQueue, which on 3.11 forgets a timeout that passes during a signal handler.
    bell = Lock()
    bell.acquire()
    waiter = Waiter(target, partial(_ring, bell))
    _refuse_if_locked(thread)
    began = perf_counter_ns()
    try:
        begin(scheduler, waiter, thread)
        patience = PAUSE_SECONDS
        while not waiter.over:
            if scheduler.loop_threads and target is not None and thread in scheduler.loop_threads:
                scheduler.lock.call(_refuse_to_block_loop, target, thread)
                patience = PAUSE_SECONDS  # what it waits for may yet come to need the loop
            ran = scheduler.host_lane.run_for(waiter, thread)
            remaining = deadline - monotonic()
            if remaining <= 0:
                break
            if ran:
                patience = PAUSE_SECONDS
                continue
            progress = scheduler.tally.progress()
            run_signal_handlers()  # only one that comes during the sleep interrupts it
            if not bell.acquire(True, min(remaining, patience, limit)):
                if remaining <= patience:
                    break
                waiter.stalled = True
                if patience < STALL_SECONDS:
                    patience = STALL_SECONDS
                elif scheduler.tally.progress() == progress:
                    collect_lost_callbacks(scheduler)
                    patience = TIMEOUT_MAX
    finally:
        end(scheduler, waiter, thread)
        if (observer := scheduler.observer) is not None:
            observer.waited(target, began)
    return waiter.over


def _ring(bell: Lock) -> None:
    try:
        bell.release()
    except RuntimeError:
        pass  # it has been rung already


def _refuse_if_locked(thread: ThreadState) -> None:
    if thread.locked:
        raise EngineError("a finaliser or signal handler that interrupts the engine cannot wait")


def _refuse_to_block_loop(target: OpNode, thread: ThreadState) -> None:
    found = upstream(target)
    for op in found:
        if op.lane is not None and not op.done and op.lane.runs_on(thread):
            raise deadlock_error("this wait blocks the loop that it needs, so use await", found, op)


def collect_lost_callbacks(scheduler: Scheduler) -> None:
    """A callback dropped into a cycle fails its op only when collected, and a stalled program
    allocates nothing that would start a collection."""
    running = [op for op in scheduler.lock.call(scheduler.graph.ops) if op.state == "running"]
    if gc.isenabled() and any([op.is_async and not op.in_function for op in running]):  # noqa: C419
        gc.collect()


def begin(scheduler: Scheduler, waiter: Waiter, thread: ThreadState) -> None:
    """Register a wait. The caller must `end` it, even if this raises."""
    thread.waits += 1
    crowded = thread.waits == 1 and thread.worker_of is not None and thread.worker_of.step_aside()
    # What this thread still owes must not be left to wait for the wait.
    if thread.callbacks:
        thread.run_callbacks()
    while thread.holds:
        scope = thread.holds.pop()
        scope.scheduler.lock.call(scope.scheduler.release_hold, scope)
    scheduler.lock.acquire(thread)
    try:
        _register(scheduler, waiter, thread, crowded)
    finally:
        scheduler.lock.release(thread)


def _register(scheduler: Scheduler, waiter: Waiter, thread: ThreadState, crowded: bool) -> None:
    target = waiter.target
    if target is None and waiter.is_task:
        waiter.over = scheduler.tally.unfinished < scheduler.tally.max_pending
        if not waiter.over:
            scheduler.tally.in_line[waiter] = None
        return
    if target is None:
        waiter.over = scheduler.tally.unfinished <= scheduler.tally.low_water
        if not waiter.over:
            scheduler.tally.throttled.append(waiter)
        return
    if target.done:
        waiter.over = True
        return
    stack = _ops_on_stack(scheduler, thread)
    if crowded or (stack and could_hold_up(stack, target)):
        found = upstream(target)
        for op in stack:
            if op in found and not op.done:
                raise deadlock_error("this wait can never end", found, op)
        if crowded:
            # Otherwise each stand-in would start one more op that waits, and need its own.
            for op in sorted(found, key=by_push_order, reverse=True):
                if op.lane is not None and op.state == "pending":
                    op.lane.promote(op)
    waiter.ops = stack
    for op in stack:
        op.awaiting = [*(op.awaiting or ()), target]
    if target.waiters is None:
        target.waiters = []
    target.waiters.append(waiter)


def _ops_on_stack(scheduler: Scheduler, thread: ThreadState) -> list[OpNode]:
    ops = []
    op = thread.op
    while op is not None:
        if op.scheduler is scheduler:
            ops.append(op)
        op = op.outer
    return ops


def end(scheduler: Scheduler, waiter: Waiter, thread: ThreadState) -> None:
    thread.waits -= 1
    if not thread.waits and thread.worker_of is not None:
        thread.worker_of.step_back()
    if waiter.ops or waiter.known_to_lane or not waiter.over:  # else there is nothing to undo
        scheduler.lock.call_soon(_unregister, scheduler, waiter)


def _unregister(scheduler: Scheduler, waiter: Waiter) -> None:
    target = waiter.target
    waiters = scheduler.tally.throttled if target is None else target.waiters
    if waiters and waiter in waiters:
        waiters.remove(waiter)
    scheduler.tally.in_line.pop(waiter, None)
    for op in waiter.ops:
        assert op.awaiting is not None and target is not None
        op.awaiting.remove(target)
    scheduler.host_lane.dismiss(waiter)


def refuse_inside_op(scheduler: Scheduler, call: str) -> None:
    for op in _ops_on_stack(scheduler, this_thread()):
        raise deadlock_error(f"{call} inside an op can never end", {op: None}, op)


def report(scheduler: Scheduler, failures: tuple[Failure, ...] | None) -> BaseException | None:
    """Report these failures (None: all). Returns the error to raise, if any was unreported."""
    return _tell(scheduler, failures, choose_error)


def report_to_log(
    scheduler: Scheduler, why: str, failures: tuple[Failure, ...] | None = None
) -> None:
    _tell(scheduler, failures, partial(log_failures, why=why))


def error_of(op: OpNode) -> BaseException | None:
    """What a wait that met `op` should raise."""
    if not op.failures:
        return None
    error = report(op.scheduler, op.failures)
    if error is not None or (type(op) is FenceNode and op.for_all and op.failure is None):
        return error
    return min(op.failures, key=by_push_order).dependency_error()


def wait_and_raise(fence: FenceNode, timeout: float | None) -> None:
    wait_for_fence(fence, timeout)
    if fence.failures:
        _raise(error_of(fence))


def raise_unreported(scheduler: Scheduler) -> None:
    _raise(report(scheduler, None))


def _raise(error: BaseException | None) -> None:
    try:
        if error is not None:
            raise error
    finally:
        del error  # the traceback holds this frame, which must not hold the error in turn


def _tell(
    scheduler: Scheduler,
    failures: tuple[Failure, ...] | None,
    tell: Callable[[list[Failure]], BaseException | None],
) -> BaseException | None:
    fresh = scheduler.lock.call(scheduler.claim, failures)
    if not fresh:
        return None
    try:
        error = tell(fresh)
    except BaseException:  # Ctrl-C while logging: the next wait will tell instead
        scheduler.lock.call(scheduler.ledger.reopen, fresh)
        raise
    for failure in fresh:
        if failure.group is not None and not failure.group.closed:
            failure.group.notice_report(failure)
        failure.forget_error()
    return error
