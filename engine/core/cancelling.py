"""Cancels ops that have not started, and asks running ones to stop. All of it needs the lock."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .deadlock import launched_by
from .lock import this_thread
from .node import FenceNode, OpNode
from .scheduler import Scheduler

if TYPE_CHECKING:
    from collections.abc import Callable


def cancel(op: OpNode) -> bool:
    scheduler: Scheduler = op.scheduler
    if op.state == "running":
        request_cancel(op)
    elif type(op) is FenceNode and op.members:
        _cancel_launch(op)
    elif not op.done and op.seq >= 0:
        scheduler.call_off(op, this_thread())
        scheduler.settle(this_thread())
    return op.state == "cancelled"


def _cancel_launch(launch: FenceNode) -> None:
    """It counts as cancelled only if none of it will have run."""
    scheduler: Scheduler = launch.scheduler
    ops = launched_by(launch)
    if sum([op.state == "pending" and not op.no_skip for op in ops]) == launch.launched_ops:
        scheduler.call_off(launch, this_thread())
    cancel_many(scheduler, ops, True)


def cancel_many(scheduler: Scheduler, ops: list[OpNode], running_too: bool) -> None:
    """Clean-up is spared: ``no_skip`` ops and deletes."""
    thread = this_thread()
    for op in ops:
        if op.no_skip:
            continue
        if op.state == "pending":
            scheduler.call_off(op, thread)
        elif op.state == "running" and running_too:
            request_cancel(op)
    scheduler.settle(thread)


def cancel_pending(scheduler: Scheduler) -> None:
    cancel_many(scheduler, scheduler.graph.ops(), False)


def cancel_everything(scheduler: Scheduler) -> None:
    """Even what is pushed from now on."""
    scheduler.cancelling = True
    cancel_many(scheduler, scheduler.graph.ops(), True)


def request_cancel(op: OpNode) -> None:
    scheduler: Scheduler = op.scheduler
    op.cancel_requested = True
    if op.cancel_callbacks is not None:
        scheduler.queue_callbacks(op, op.cancel_callbacks, this_thread())
        op.cancel_callbacks = None


def add_cancel_callback(op: OpNode, callback: Callable[[], object]) -> None:
    if not op.done:
        op.cancel_callbacks = [*(op.cancel_callbacks or ()), callback]
        if op.cancel_requested:
            request_cancel(op)
