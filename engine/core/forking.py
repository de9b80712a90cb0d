"""Empties a scheduler that a forked child has inherited."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from .epochs import Epochs
from .failures import raised
from .lock import this_thread
from .members import ENTERED

if TYPE_CHECKING:
    from .scheduler import Scheduler


def disown(scheduler: Scheduler) -> list[object]:
    """Fail the parent's ops. Returns what they held, for keeping alive. Needs the lock."""
    thread = this_thread()
    ops = scheduler.graph.ops()
    held: list[object] = [[op.callbacks for op in ops]]
    scheduler.tally.throttled = []
    scheduler.tally.in_line.clear()
    scheduler.loop_threads.clear()
    for group in ENTERED.get():
        group.loop = None
    scheduler.epochs = Epochs(scheduler, scheduler.graph, scheduler.epochs.open.epoch + 1)
    for op in ops:
        op.callbacks = op.waiters = op.scope = None
        op.queued = False
        if not op.done:
            failure = raised(op, EngineError("this op belongs to the parent of this process"))
            failure.reported_at = scheduler.graph.pushes
            scheduler.fail(op, failure)
    for op in ops:
        scheduler.retire(op, thread)
    scheduler.settle(thread)
    held.append([failure.error for failure in scheduler.claim(None)])
    held.append(thread.garbage)
    thread.garbage = []
    return held
