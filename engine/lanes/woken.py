"""The part of an event loop's lane that runs inside a push, and so must be compiled."""

from __future__ import annotations

from functools import partial

from ..core.lock import ThreadState
from ..core.node import OpNode
from ..core.ready import ReadyQueue
from ..core.seams import Lane
from ..core.shelter import despite_interrupts


class WokenLane(Lane):
    def __init__(self) -> None:
        self._ready = ReadyQueue()

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        if not self._ready.size:  # else it has been woken already
            thread.duties.append(partial(despite_interrupts, self._wake))
        self._ready.add(op)

    def _wake(self) -> None:
        """See that all ready ops get taken. Without the lock, and safe to repeat."""
        raise NotImplementedError
