"""Cancels ops that have not started, and asks running ops to stop. All functions need the lock."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .fences import BatchFence, ops_up_to
from .node import OpNode
from .scheduler import Scheduler, scheduler_of

if TYPE_CHECKING:
    from .groups import GroupState
    from .interfaces import Listener


def cancel_op(op: OpNode, running: list[OpNode]) -> None:
    """Cancel `op`, or if it is running, ask it to stop and add it to `running`.

    The caller needs that list, because the op may have stopped before the caller can read its
    phase.
    """
    scheduler = scheduler_of(op)
    if op.phase.is_running:
        running.append(op)
        _request_cancel(op)
    elif isinstance(op, BatchFence) and op.watched_batch.unfinished:
        # A batch counts as cancelled only if none of its ops has run or will run.
        ops = op.members(scheduler.graph.newest)
        unstarted = [member for member in ops if member.phase.is_pending]
        if sum([not member.spec.no_skip for member in unstarted]) == op.watched_batch.size:
            scheduler.retirement.cancel(op)
        _cancel_many(scheduler, ops, True)
    elif not op.phase.is_done and op.seq >= 0:
        scheduler.retirement.cancel(op)
        scheduler.drain()


def cancel_with_source(op: OpNode, source: OpNode, running: list[OpNode]) -> None:
    """Cancel `source`, which calls the user's function, and `op` too if `source` is pending."""
    if source.phase.is_pending:
        cancel_op(op, running)
    cancel_op(source, running)


def cancel_group(scheduler: Scheduler, group: GroupState) -> None:
    if not group.closed:
        group.cancelled[group] = None
    since, group.cancelled_before = group.cancelled_before, scheduler.graph.pushes
    _cancel_many(scheduler, group.members(since), True)


def cancel_pending(scheduler: Scheduler) -> None:
    since, scheduler.cancelled_before = scheduler.cancelled_before, scheduler.graph.pushes
    _cancel_many(scheduler, ops_up_to(scheduler.graph.newest, since), False)


def cancel_everything(scheduler: Scheduler) -> None:
    """Cancel all ops, including those that are pushed from now on."""
    scheduler.cancelling = True
    _cancel_many(scheduler, scheduler.graph.ops(), True)


def _cancel_many(scheduler: Scheduler, ops: list[OpNode], running_too: bool) -> None:
    """Cancel these ops, except for ``no_skip`` ops and deletes, which may be cleaning up."""
    for op in ops:
        if op.spec.no_skip:
            continue
        if op.phase.is_pending:
            scheduler.retirement.cancel(op)
        elif op.phase.is_running and running_too:
            _request_cancel(op)
    scheduler.drain()


def _request_cancel(op: OpNode) -> None:
    run = op.run_state()
    run.cancel_requested = True
    for listener in run.cancel_listeners:
        listener.notify(op)
    run.cancel_listeners.clear()


def add_cancel_listener(op: OpNode, listener: Listener) -> None:
    if not op.phase.is_done:
        run = op.run_state()
        run.cancel_listeners.append(listener)
        if run.cancel_requested:
            _request_cancel(op)


def remove_cancel_listeners(op: OpNode, listeners: list[Listener]) -> None:
    run = op.run_state()
    run.cancel_listeners[:] = [one for one in run.cancel_listeners if one not in listeners]


def finish_cancelled(op: OpNode) -> None:
    """Mark a running op as cancelled, once it has stopped on request."""
    if not op.phase.has_ended:
        scheduler_of(op).retirement.cancel(op)
        scheduler_of(op).drain()
