"""A thread or task that is waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from .interfaces import Listener
from .lock import Lock
from .node import OpNode
from .thread_state import ThreadState

if TYPE_CHECKING:
    from .thread_state import Deferred


class Waiter(Listener):
    """Waits for the op `target` or, if `target` is None, for room to push."""

    def __init__(self, lock: Lock, target: OpNode | None, wake: Deferred, is_thread: bool) -> None:
        self._lock = lock
        self.target = target
        # This makes the waiter check again. Any thread may call it, any number of times.
        self.wake = wake
        self.is_thread = is_thread
        self.is_over = False
        # A thread sets this after a pause without a wake-up. A task has no timer, so it starts
        # stalled.
        self.is_stalled = not is_thread
        self.is_known_to_runner = False
        # These ops of the same engine are waiting on the waiter's thread.
        self.ops: list[OpNode] = []

    def notify(self, op: OpNode | None) -> None:
        self.is_over = True
        self._lock.defer(self.wake)

    def notify_broken(self) -> BaseException | None:
        return self.wake()


class InlineRunner(Protocol):
    """An executor without threads, which runs its ops on the threads that wait."""

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        """Run one ready op, and return whether there was any. The lock is not held."""

    def remove_waiter(self, waiter: Waiter) -> None:
        """Forget `waiter`, which has stopped waiting. The lock is held."""

    def drain_on_drop(self) -> None:
        """Run the remaining ops, since a dropped engine gets no more waits. The lock is held."""
