"""Counts the user's ops, and holds pushers back when too many are unfinished.

Both classes are changed only under the lock. Fences and clears are not counted.
"""

from __future__ import annotations

from collections import OrderedDict

from .phases import FAILED, SKIPPED, SUCCEEDED, Phase
from .waiter import Waiter

UNLIMITED = 2**62


class Counters:
    def __init__(self) -> None:
        self.unfinished = self.running = 0
        self.succeeded = self.failed = self.skipped = self.cancelled = 0
        self.pushes_since_start = 0  # This counts the pushes since an op last started.

    def count_done(self, phase: Phase) -> None:
        if phase is SUCCEEDED:
            self.succeeded += 1
        elif phase is FAILED:
            self.failed += 1
        elif phase is SKIPPED:
            self.skipped += 1
        else:
            self.cancelled += 1
        self.unfinished -= 1

    def progress(self) -> int:
        """Return a number that rises whenever an op finishes."""
        return self.succeeded + self.failed + self.skipped + self.cancelled

    def by_state(self) -> dict[str, int]:
        return {
            "pushed": self.progress() + self.unfinished,
            "pending": self.unfinished - self.running,
            "running": self.running,
            "done": self.succeeded,
            "failed": self.failed,
            "skipped": self.skipped,
            "cancelled": self.cancelled,
        }


class BackPressure:
    """The pushers that wait until fewer ops are unfinished."""

    def __init__(self, counters: Counters, max_pending: int | None) -> None:
        self._counters = counters
        self.max_pending = min(max_pending or UNLIMITED, UNLIMITED)
        # Waking a thread for each free place would make it fight the workers for the GIL.
        self._low_water = self.max_pending // 2
        self.threads: list[Waiter] = []
        self.tasks: OrderedDict[Waiter, None] = OrderedDict()
        self._had_task = False  # This is quicker to test than `tasks`.

    def is_full(self) -> bool:
        return self._counters.unfinished >= self.max_pending

    def add(self, waiter: Waiter) -> None:
        """Make a thread wait for the low-water mark, or an async task for any room at all."""
        if waiter.is_thread and self._counters.unfinished > self._low_water:
            self.threads.append(waiter)
        elif not waiter.is_thread and self.is_full():
            self.tasks[waiter], self._had_task = None, True
        else:
            waiter.is_over = True

    def remove(self, waiter: Waiter) -> None:
        if waiter in self.threads:
            self.threads.remove(waiter)
        self.tasks.pop(waiter, None)

    def wake_pushers(self) -> None:
        """Wake the pushers that may go on.

        Async tasks are woken one at a time, and each calls this again once it has had its turn.
        """
        if self.threads and self._counters.unfinished <= self._low_water:
            for waiter in self.threads:
                waiter.notify(None)
            self.threads = []
        if self._had_task and self.tasks and not self.is_full():
            self.tasks.popitem(last=False)[0].notify(None)
