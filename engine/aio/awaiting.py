"""Waits from trio or asyncio, with no thread and no polling. Each wait is a checkpoint."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from ..core.scheduler import scheduler_of
from ..core.thread_state import this_thread
from ..core.waiter import Waiter
from ..core.waits import begin_wait, end_wait
from ..executors.inline import TaskWaiter
from ..runtime.cpython import require_stack
from ..runtime.interrupts import retry_on_interrupt
from .wakers import make_waker

if TYPE_CHECKING:
    from ..core.fences import Fence
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler


async def until(scheduler: Scheduler, target: OpNode | None) -> None:
    """Wait until `target` is done or, if it is None, until there is room to push.

    Cancelling the wait does not cancel the target.
    """
    waker = make_waker()
    if target is not None and target.phase.is_done:
        await waker.checkpoint()
        return
    require_stack()
    thread, runner = this_thread(), scheduler.inline_runner
    lock, wake = scheduler.lock, partial(retry_on_interrupt, waker.wake)
    if runner is None:
        waiter = Waiter(lock, target, wake, False)
    else:
        waiter = TaskWaiter(lock, target, wake, waker.loop)
    thread.waits += 1
    try:
        begin_wait(scheduler, waiter, thread)
        if waiter.is_over:
            await waker.checkpoint()
        while not waiter.is_over:
            scheduler.lock.refuse_if_broken()
            if runner is not None and runner.run_for(waiter, thread):
                await waker.checkpoint()
            else:
                await waker.wait()
    finally:
        thread.waits -= 1
        end_wait(scheduler, waiter, thread)


async def until_fence(fence: Fence) -> None:
    """Link a fence and wait for it. If the wait gives up, the fence is withdrawn."""
    scheduler = scheduler_of(fence)
    require_stack()
    try:
        scheduler.accept(fence, this_thread())
        await until(scheduler, fence)
    finally:
        if not fence.phase.is_done:
            scheduler.lock.call_soon(scheduler.withdraw, fence)


async def until_room(scheduler: Scheduler) -> None:
    op, back_pressure = this_thread().op, scheduler.back_pressure
    if op is not None and op.spec.owner is scheduler:
        # An op must not wait for room, since all the unfinished ops might be waiting here.
        await make_waker().checkpoint()
        return
    try:
        await until(scheduler, None)
        while back_pressure.is_full():  # Another task has taken the room.
            await until(scheduler, None)
    finally:
        if back_pressure.tasks:
            scheduler.lock.call_soon(back_pressure.wake_pushers)
