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
        return self.outer
