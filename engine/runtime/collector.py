"""Tells a finaliser that the garbage collector runs from the code that it interrupts."""

from __future__ import annotations

import gc
import threading

_local = threading.local()


def is_collecting() -> bool:
    """Whether this thread is inside a collection. This is known only after `watch_collections`."""
    return getattr(_local, "phase", None) == "start"


def watch_collections() -> None:
    # The hook stays for good, since removing one during a collection makes Python skip the next.
    if _note_phase not in gc.callbacks:
        gc.callbacks.insert(0, _note_phase)


def _note_phase(phase: str, details: object) -> None:
    _local.phase = phase
