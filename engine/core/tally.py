"""Counts the user's ops, and wakes the pushers that are waiting for room."""

from __future__ import annotations

from collections import OrderedDict

from .lock import ThreadState
from .node import OpNode
from .seams import Waiter

_UNLIMITED = 2**62


class Tally:
    """Changed under the engine's lock. Fences and clears are not counted."""

    def __init__(self, max_pending: int | None) -> None:
        self.max_pending = min(max_pending or _UNLIMITED, _UNLIMITED)
        # Waking a pusher for each free place would make it fight the workers for the GIL.
        self.low_water = self.max_pending // 2
        self.throttled: list[Waiter] = []
        self.in_line: OrderedDict[Waiter, None] = OrderedDict()  # tasks, for any room at all
        self.unfinished = 0
        self.running = 0
        self.since_start = 0  # pushes since an op last started
        self.succeeded = 0
        self.failed = 0
        self.skipped = 0
        self.cancelled = 0

    def count_done(self, op: OpNode, thread: ThreadState) -> None:
        if op.state == "done":
            self.succeeded += 1
        elif op.state == "failed":
            self.failed += 1
        elif op.state == "skipped":
            self.skipped += 1
        else:
            self.cancelled += 1
        self.unfinished -= 1
        if self.throttled and self.unfinished <= self.low_water:
            for waiter in self.throttled:
                waiter.wake(thread)
            self.throttled = []
        if self.in_line:
            self.admit_next(thread)

    def admit_next(self, thread: ThreadState) -> None:
        """One at a time, or each free place would wake them all. The woken one calls it again."""
        if self.in_line and self.unfinished < self.max_pending:
            self.in_line.popitem(last=False)[0].wake(thread)

    def progress(self) -> int:
        """Rises whenever an op finishes."""
        return self.succeeded + self.failed + self.skipped + self.cancelled

    def counts(self) -> dict[str, int]:
        return {
            "pushed": self.progress() + self.unfinished,
            "pending": self.unfinished - self.running,
            "running": self.running,
            "done": self.succeeded,
            "failed": self.failed,
            "skipped": self.skipped,
            "cancelled": self.cancelled,
        }
