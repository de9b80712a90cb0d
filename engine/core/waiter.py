"""A thread or task that is waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from .interfaces import Listener
from .lock import Lock, ThreadState
from .node import OpNode

if TYPE_CHECKING:
    from .lock import Deferred


class Waiter(Listener):
    """Waits for an op or, with no target, for room to push."""

    def __init__(self, lock: Lock, target: OpNode | None, wake: Deferred, is_thread: bool) -> None:
        self._lock = lock
        self.target = target
        self.wake = wake  # This makes it look again. Any thread may call it, any number of times.
        self.is_thread = is_thread
        self.is_over = False
        self.is_stalled = not is_thread  # A task has no timer to find that out.
        self.is_known_to_runner = False
        self.ops: list[OpNode] = []  # These ops of the same engine cannot go on until it does.

    def notify(self, op: OpNode | None) -> None:
        self.is_over = True
        self._lock.defer(self.wake)

    def notify_broken(self) -> BaseException | None:
        return self.wake()


class InlineRunner(Protocol):
    """An executor without threads, which runs its ops on the threads that wait."""

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        """Run one op if there is one, and say so. The lock is not held."""

    def remove_waiter(self, waiter: Waiter) -> None:
        """`waiter` has stopped waiting. The lock is held."""

    def drain_on_drop(self) -> None:
        """The engine was dropped, so no wait will come to run its ops. The lock is held."""
