"""The Scope seam: a set of ops that can be waited for together."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .node import OpNode
    from .scheduler import Scheduler


class Scope:
    """Counts its unfinished members. Every method needs the engine's lock."""

    def __init__(self, scheduler: Scheduler, epoch: int) -> None:
        self.scheduler = scheduler
        self.epoch = epoch
        self.unfinished = 0
        self.outer: Scope | None = None
        self.inner: Scope | None = None  # the unfinished scope among its members
        self.fences: list[OpNode] = []

    def admit(self) -> None:
        self.unfinished += 1

    def retire(self) -> bool:
        """Count one member out, and say whether it was the last."""
        self.unfinished -= 1
        return self.unfinished == 0

    def seal(self) -> Scope:
        """Make the next scope, with this one as a member."""
        self.outer = Scope(self.scheduler, self.epoch + 1)
        self.outer.admit()
        self.outer.inner = self
        return self.outer

    def bypass_if_hollow(self) -> None:
        """Leave the chain if it only passes on the end of its inner scope."""
        if self.unfinished != 1 or self.inner is None or self.outer is None or self.fences:
            return
        self.inner.outer, self.outer.inner = self.outer, self.inner
        self.inner = self.outer = None
        self.unfinished = 0
