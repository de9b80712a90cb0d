"""Counts how far a wait has come. The counts are polled, so they cost an op nothing."""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Protocol

from ..core.deadlock import upstream
from ..core.lock import refuse_if_locked
from ..core.scheduler import scheduler_of
from ..core.thread_state import this_thread
from ..runtime.cpython import require_stack

if TYPE_CHECKING:
    from ..core.fences import Fence
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler


class Count(Protocol):
    def poll(self) -> tuple[int, int]:
        """Return how many ops have finished since the wait began, and how many are left."""


class AllOps:
    """Counts every op of an engine."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._counters = scheduler.counters
        self._before = self._counters.progress()

    def poll(self) -> tuple[int, int]:
        return self._counters.progress() - self._before, self._counters.unfinished


class NeededOps:
    """Counts only the ops that some targets need."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._left: list[OpNode] = []
        self._total = 0

    def add(self, fence: Fence) -> None:
        """Count the ops that a new fence would wait for. The fence is linked only to find them."""
        scheduler, thread = scheduler_of(fence), this_thread()
        refuse_if_locked(thread)
        require_stack()
        try:
            scheduler.accept(fence, thread)
            found = scheduler.lock.read(upstream, scheduler.graph, fence)
        finally:
            if not fence.phase.is_done:
                scheduler.lock.call_soon(scheduler.withdraw, fence)
        ops = [op for op in found if op.spec.is_counted and not op.phase.is_done]
        with self._lock:
            self._left += ops
            self._total += len(ops)

    def poll(self) -> tuple[int, int]:
        with self._lock:
            self._left = [op for op in self._left if not op.phase.is_done]
            return self._total - len(self._left), len(self._left)
