"""Puts a pool's workers to sleep, and wakes them.

A worker is in one of three states. It is *active* while it is awake and not inside a wait,
*blocked* while its op waits, and *idle* while it sleeps on a lock of its own, its waker. An active
worker that will look at the queue before it runs anything is also *searching*.

No wake-up is lost, because of this invariant: whenever the engine's lock is free and a queue that
is not paused holds an op, either a worker is searching or `limit` workers are active. Four things
could break it: a new op, a searching worker that takes an op, a worker that blocks, and the end of
a pause. The pool calls `wake_workers` after each of them, before it unlocks. A worker becomes idle
only after it has found the queue empty or paused, or too many workers active.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.waits import release_waker
from ..runtime.cpython import spin_until_set

if TYPE_CHECKING:
    import threading

# Waking a thread takes tens of µs, so a worker stays awake this long if another may free an op.
_SPIN_NS = 100_000


class Workers:
    """Counts the workers in each state. Every method needs the engine's lock, except `sleep`."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.active = self.searching = self.blocked = 0
        self._idle: list[threading.Lock] = []
        self._is_wanted = bytearray(1)  # This ends the spinning, but only a waker ends a sleep.

    def count(self) -> int:
        return self.active + self.blocked + len(self._idle)

    def wake_workers(self, queued: int) -> int:
        """Restore the invariant. Return how many new threads the caller must start for that."""
        missing = 0
        while self.searching < queued and self.active < self.limit:
            self.active += 1
            self.searching += 1
            if self._idle:
                self._idle[-1].release()
                del self._idle[-1]  # Only now, so that `wake_all` finds it after an error.
                self._is_wanted[0] = 1
            else:
                missing += 1
        return missing

    def wake_all(self) -> None:
        for waker in self._idle:
            release_waker(waker)
        self.active += len(self._idle)
        self.searching += len(self._idle)
        self._idle = []

    def become_idle(self, waker: threading.Lock) -> bool:
        """Return False if enough workers are idle already, so that this one should end."""
        if len(self._idle) >= self.limit:
            return False
        self._idle.append(waker)
        self._is_wanted[0] = 0
        return True

    def sleep(self, waker: threading.Lock) -> None:
        """Whoever wakes the worker has counted it as active and searching."""
        if self.active:
            spin_until_set(self._is_wanted, _SPIN_NS)
        waker.acquire()
