"""Finds out when `concurrent.futures.wait` or `as_completed` is about to block on a future.

Neither function calls a public method of the future. Each adds a waiter to the future's private
list ``_waiters``, and then blocks on the waiter's ``event``. If Python changes that, both functions
just block as usual.
"""

from __future__ import annotations

import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from concurrent.futures import Future

    EventChooser = Callable[[threading.Event], threading.Event]


class _Waiters(list[Any]):
    __slots__ = ("choose_event",)
    choose_event: EventChooser

    def append(self, waiter: Any) -> None:
        # The caller holds the locks of all its futures, so none of them can be setting the event.
        if isinstance(getattr(waiter, "event", None), threading.Event):
            waiter.event = self.choose_event(waiter.event)
        super().append(waiter)


def replace_wait_events(future: Future[Any], choose_event: EventChooser) -> None:
    """Make each wait for this new future block on ``choose_event(event)`` in place of `event`."""
    if type(getattr(future, "_waiters", None)) is list:
        waiters = future._waiters = _Waiters()
        waiters.choose_event = choose_event
