"""Redraws a bar from a thread of its own, so that the wait itself is the same as without one."""

from __future__ import annotations

import threading
from contextlib import contextmanager, suppress
from contextvars import copy_context
from time import monotonic, thread_time
from typing import TYPE_CHECKING

from ..core.lock import refuse_if_locked
from ..core.process import SETUP_LOCK
from ..core.thread_state import this_thread

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .counts import Count

_SECONDS_PER_DRAW = 0.1
_REST_PER_WORK = 50  # Drawing holds the GIL, so slow draws are spaced further apart.


@contextmanager
def showing_progress(count: Count) -> Iterator[None]:
    """Show a bar while the block waits, and leave its last state visible."""
    refuse_if_locked(this_thread())
    began = monotonic()  # The ops that finish during the import are counted, so its time is too.
    with SETUP_LOCK:  # Most programs need not import rich.
        from .bar import Bar
        from .displays import choose_display

    stop = threading.Event()

    def redraw() -> None:
        rest = _SECONDS_PER_DRAW
        while not stop.wait(rest):
            before = thread_time()
            display.update(Bar(*count.poll(), monotonic() - began))
            rest = max(_SECONDS_PER_DRAW, (thread_time() - before) * _REST_PER_WORK)

    # A Jupyter kernel finds the cell that output belongs to in a context variable.
    thread = threading.Thread(
        target=copy_context().run, args=(redraw,), name="depengine-progress", daemon=True
    )
    display, has_returned = choose_display(), False
    try:
        display.open(Bar(*count.poll(), monotonic() - began))
        if display.is_live:
            with suppress(RuntimeError):  # Without a thread, the bar still gets its last state.
                thread.start()
        yield
        has_returned = True
    finally:
        stop.set()
        try:
            if thread.is_alive():
                thread.join()
        finally:
            done, left = count.poll()
            # Any op that is left after a wait has returned came too late to be part of it.
            display.close(Bar(done, 0 if has_returned else left, monotonic() - began, True))
