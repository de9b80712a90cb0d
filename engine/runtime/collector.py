"""Cooperates with Python's garbage collector. This module must stay interpreted."""

from __future__ import annotations

import gc
import threading

_local = threading.local()


def is_collecting() -> bool:
    """Whether this thread is inside a collection. This is known only after `watch_collections`."""
    return getattr(_local, "phase", None) == "start"


def free_dropped_objects() -> None:
    """Free the objects that this thread made and other threads have dropped.

    Free-threaded Python does that whenever interpreted code runs, so the call itself is enough.
    """


def watch_collections() -> None:
    # The hook is never removed. Removing a hook during a collection makes Python skip the next
    # hook.
    if _note_phase not in gc.callbacks:
        gc.callbacks.insert(0, _note_phase)


def _note_phase(phase: str, details: object) -> None:
    _local.phase = phase
