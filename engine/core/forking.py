"""Empties a scheduler that a forked child has inherited."""

from __future__ import annotations

from ...ctx.errors import EngineError
from .failures import raised
from .scheduler import Scheduler


def reset_after_fork(scheduler: Scheduler) -> list[object]:
    """Fail the parent's ops, and return what they held, to be kept alive. This needs the lock."""
    thread, ops = scheduler.lock.held_by(), scheduler.graph.ops()
    held: list[object] = [[op.listeners for op in ops], list(scheduler.lock.listeners)]
    scheduler.lock.listeners.clear()
    scheduler.back_pressure.threads.clear()
    scheduler.back_pressure.tasks.clear()
    scheduler.nonblocking_threads.clear()
    scheduler.epochs.restart(scheduler, scheduler.epochs.open.epoch + 1)
    for op in ops:
        op.listeners = op.scope = None
        if not op.phase.is_done:
            failure = raised(op.spec, EngineError("this op belongs to the parent of this process"))
            failure.reported_at = scheduler.graph.pushes
            scheduler.end(op, failure)
    for op in ops:
        scheduler.retirement.retire(op, scheduler.observer)
    scheduler.drain()
    held.append([failure.error for failure in scheduler.mark_reported(None)])
    held.append((thread.garbage, thread.actions))
    thread.garbage = []
    return held
