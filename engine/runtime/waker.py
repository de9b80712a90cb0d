"""Puts one thread to sleep until another wakes it."""

# mypy: disable-error-code="name-defined,attr-defined,no-any-return"
# ruff: noqa: F821

from __future__ import annotations

import threading
from time import monotonic_ns

from .cpython import COMPILED, INTERPRETED, run_signal_handlers

FOR_EVER = threading.TIMEOUT_MAX


class Waker:
    """Remembers a wake-up that comes before the wait. Only one thread may wait."""

    def __init__(self) -> None:
        if COMPILED:
            waker_open(self._state)
        else:
            # On Python 3.11 a SimpleQueue would forget a timeout that passes during a handler.
            self._lock = threading.Lock()
            self._lock.acquire()

    def __dealloc__(self) -> None:
        waker_close(self._state)

    def wake(self) -> None:
        """Wake the waiting thread. Any thread may call this, any number of times."""
        if COMPILED:
            waker_wake(self._state)
        else:
            try:
                self._lock.release()
            except RuntimeError:
                pass  # The thread has been woken already.

    def __call__(self) -> None:
        self.wake()

    def wait(self, spin: float, timeout: float) -> bool:
        """Wait for up to `timeout` seconds, and return whether a wake-up came.

        The compiled build first spins for `spin` seconds.
        """
        if INTERPRETED:
            return self._lock.acquire(True, timeout)
        deadline = clock_ns() * 1e-9 + timeout
        outcome = waker_wait(self._state, spin, timeout)
        while outcome == INTERRUPTED:
            run_signal_handlers()
            outcome = waker_wait(self._state, 0, max(deadline - clock_ns() * 1e-9, 0))
        return outcome == WOKEN


def clock_ns() -> int:
    return read_clock() if COMPILED else monotonic_ns()
