"""Waits from trio or asyncio, with no thread and no polling. Each wait is a checkpoint."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from . import waits
from .bells import make_bell
from .lock import this_thread
from .seams import Waiter
from .shelter import despite_interrupts

if TYPE_CHECKING:
    from .node import FenceNode, OpNode
    from .scheduler import Scheduler


async def until(scheduler: Scheduler, target: OpNode | None) -> None:
    """Until `target` is done, or with None there is room to push. Cancelling leaves it alone."""
    bell = make_bell()
    if target is not None and target.done:
        await bell.checkpoint()
        return
    thread = this_thread()
    waiter = Waiter(target, partial(despite_interrupts, bell.ring))
    waiter.is_task = True
    waiter.stalled = True  # there is no timer here to find that out
    try:
        waits.begin(scheduler, waiter, thread)
        if waiter.over:
            await bell.checkpoint()
        while not waiter.over:
            if scheduler.host_lane.run_for(waiter, thread):
                await bell.checkpoint()
            else:
                await bell.wait()
    finally:
        waits.end(scheduler, waiter, thread)


async def until_fence(fence: FenceNode) -> None:
    """For a fence of our own, which has no use once the wait is over."""
    scheduler = fence.scheduler
    try:
        scheduler.accept(fence, this_thread())
        await until(scheduler, fence)
    finally:
        if not fence.done:
            scheduler.lock.call(scheduler.withdraw, fence)


async def until_room(scheduler: Scheduler) -> None:
    thread, tally = this_thread(), scheduler.tally
    if thread.op is not None and thread.op.scheduler is scheduler:
        await make_bell().checkpoint()  # the ops that take up the room may all be waiting here
        return
    try:
        await until(scheduler, None)
        while tally.unfinished >= tally.max_pending:  # another task took it
            await until(scheduler, None)
    finally:
        if tally.in_line:
            scheduler.lock.call(tally.admit_next, thread)
