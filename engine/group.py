"""Groups: the ops of one block, waited for and cancelled together."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Self

from ..ctx.errors import EngineError
from .core import awaiting, waits
from .core.bells import in_trio, make_bell
from .core.cancelling import cancel_many
from .core.failures import by_push_order
from .core.lock import this_thread
from .core.members import ENTERED, Members, innermost
from .core.node import FenceNode

if TYPE_CHECKING:
    from collections.abc import Callable

    from .core.scheduler import Scheduler
    from .core.seams import Lane


class Group:
    """What ``engine.group()`` returns, to enter once with ``with`` or ``async with``."""

    __module__ = "depengine"

    def __init__(self, scheduler: Scheduler, own_loop: Callable[[], Lane]) -> None:
        self._scheduler = scheduler
        self._own_loop = own_loop
        self._members: Members | None = None

    def cancel(self) -> None:
        """Cancel its ops that have not started, now or later, and ask the running ones to stop."""
        if self._members is None:
            raise EngineError("a group can be cancelled only once it has been entered")
        self._scheduler.lock.call_soon(self._cancel, self._members)

    def __enter__(self) -> Self:
        self._open(None)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                try:
                    self._wait()
                    return
                except BaseException as interrupt:
                    error = interrupt
                    self.cancel()
                    self._wait()
                    raise
            self.cancel()
            self._wait()
        finally:
            self._leave(error)

    async def __aenter__(self) -> Self:
        loop = None
        if in_trio():
            from .lanes.trio_loop import LoopLane

            loop = LoopLane(self._scheduler)
            loop.attach()
        self._open(loop)
        self._scheduler.loop_threads.append(this_thread())
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            if error is None:
                try:
                    await self._await()
                    return
                except BaseException as interrupt:
                    error = interrupt
                    self.cancel()
                    await make_bell().shielded(self._await)
                    raise
            self.cancel()
            await make_bell().shielded(self._await)
        finally:
            # Under the lock, or a search of the list in another thread could skip an entry.
            with suppress(ValueError):  # after a fork
                self._scheduler.lock.call(self._scheduler.loop_threads.remove, this_thread())
            self._leave(error)

    def __repr__(self) -> str:
        return f"<Group, {len(self._members.ops) if self._members else 0} unfinished>"

    def _open(self, loop: Lane | None) -> None:
        if self._members is not None:
            raise EngineError("a group can be entered only once; call engine.group() again")
        outer = innermost(self._scheduler)
        self._members = Members(self._scheduler, outer, loop)
        if loop is not None:
            self._members.spare_loop = (outer and outer.loop) or self._own_loop()
        self._scheduler.has_groups = True
        ENTERED.set((*ENTERED.get(), self._members))

    def _cancel(self, members: Members) -> None:
        members.cancelled = True
        cancel_many(self._scheduler, list(members.ops), True)

    def _fence(self) -> FenceNode:
        fence = FenceNode(self._scheduler, False, False)
        fence.group = self._members
        return fence

    def _is_over(self) -> bool:
        assert self._members is not None
        return self._scheduler.lock.call(self._members.close_if_empty)

    def _wait(self) -> None:
        if self._scheduler.fence_lane is not None:  # which has work even once the ops are done
            waits.wait_for_fence(self._fence(), None)
        while not self._is_over():
            waits.wait_for_fence(self._fence(), None)

    async def _await(self) -> None:
        await awaiting.until_fence(self._fence())
        while not self._is_over():
            await awaiting.until_fence(self._fence())

    def _leave(self, error: BaseException | None) -> None:
        scheduler, members = self._scheduler, self._members
        assert members is not None
        members.closed = True
        ENTERED.set(tuple(other for other in ENTERED.get() if other is not members))
        unreported = scheduler.lock.call(partial(tuple, scheduler.ledger.unreported))
        own = tuple(filter(members.owns, unreported))
        taken, outside = dict(members.taken), tuple(members.outside)
        members.taken.clear()
        if error is not None:
            waits.report_to_log(scheduler, "while another exception left its group", own)
            return
        # The failure of an open group's op is left for that group to report.
        unowned = tuple(cause for cause in outside if cause.group is None or cause.group.closed)
        failure = waits.report(scheduler, own + unowned)
        if failure is None and taken:
            failure = taken[min(taken, key=by_push_order)]
        if failure is None and outside:
            failure = min(outside, key=by_push_order).dependency_error()
        try:
            if failure is not None:
                raise failure
        finally:
            del failure, taken  # the traceback holds this frame
