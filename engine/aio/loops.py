"""Chooses the event loop on which an ``async def`` op runs."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ..core.groups import ENTERED_GROUPS, GroupState
from ..core.process import SETUP_LOCK
from .wakers import in_trio

if TYPE_CHECKING:
    from ..core.scheduler import Scheduler
    from ..core.thread_state import ThreadState
    from .executor import LoopExecutor
    from .trio_loop import OwnTrioExecutor


class LoopGroup(GroupState):
    """A group that was entered with ``async with`` under trio. That loop runs its async ops."""

    executor: LoopExecutor | None = None


class Loops:
    """An engine's event loops, as a `Service`.

    Importing trio is slow, so that waits until the first ``async def`` op.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._own: list[OwnTrioExecutor] = []  # This holds the engine's own loop, once it has one.
        self._inherited: list[OwnTrioExecutor] = []  # A forked child must not close these.
        self._open_groups: dict[ThreadState, int] = {}  # This counts ``async with`` blocks.

    def executor_for(self, group: GroupState | None) -> LoopExecutor:
        while group is not None:
            if isinstance(group, LoopGroup) and group.executor is not None:
                return group.executor
            group = group.outer()
        if not self._own:
            with SETUP_LOCK:
                from .trio_loop import OwnTrioExecutor

                self._own = self._own or [OwnTrioExecutor(self._scheduler)]
        return self._own[0]

    def new_async_group(self, outer: GroupState | None) -> GroupState:
        if not in_trio():
            return GroupState(self._scheduler, outer)
        with SETUP_LOCK:
            from .trio_loop import TrioExecutor

        group, executor = LoopGroup(self._scheduler, outer), TrioExecutor(self._scheduler)
        executor.attach()
        executor.group, executor.fallback = group, self.executor_for(outer)
        group.executor = executor
        return group

    def count_in(self, thread: ThreadState) -> None:
        """Note that this thread's loop has entered a group, so its pushes must not block.

        This needs the lock.
        """
        self._open_groups[thread] = self._open_groups.get(thread, 0) + 1
        if thread not in self._scheduler.nonblocking_threads:
            self._scheduler.nonblocking_threads.append(thread)

    def count_out(self, thread: ThreadState) -> None:
        """Undo one call of `count_in`. This needs the lock."""
        count = self._open_groups.pop(thread, 0)  # After a fork the group is no longer counted.
        if count > 1:
            self._open_groups[thread] = count - 1
        elif count:
            with suppress(ValueError):  # An interrupt has cut `count_in` short.
                self._scheduler.nonblocking_threads.remove(thread)

    def stop(self) -> None:
        for executor in self._own:
            executor.stop()

    def join(self) -> None:
        for executor in self._own:
            executor.own_thread.join()

    def count_threads(self) -> int:
        return sum(executor.own_thread.count() for executor in self._own)

    def after_fork(self) -> None:
        self._inherited += self._own
        self._own = []
        self._open_groups.clear()
        entered = ENTERED_GROUPS.get()
        while entered:
            group, entered = entered
            if isinstance(group, LoopGroup):
                group.executor = None
