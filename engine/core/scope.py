"""A scope is the set of ops that were pushed between two waits for all. See `epochs`."""

from __future__ import annotations


class Scope:
    """Counts its unfinished members: ops, callbacks, and the scope before it."""

    def __init__(self, owner: object, epoch: int) -> None:
        self.owner = owner  # This is the scheduler.
        self.epoch = epoch
        self.unfinished = 0
        self.outer: Scope | None = None
        self.inner: Scope | None = None
