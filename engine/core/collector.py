"""Dealings with the garbage collector.

It is spared the objects that a pending op holds, in the compiled build. It could not free them
anyway, as it does not see the op. But it would walk them, and when many outlive a few collections
it walks the whole heap.
"""

from __future__ import annotations

import gc
import threading

_HIDES = not __file__.endswith((".py", ".pyc"))
_local = threading.local()


def hide(thing: object) -> None:
    """`thing` must be revealed before it is freed, or can become part of a cycle."""
    if _HIDES and thing is not None:
        PyObject_GC_UnTrack(thing)  # type: ignore[name-defined]  # noqa: F821


def reveal(thing: object) -> None:
    if _HIDES and thing is not None and not PyObject_GC_IsTracked(thing):  # type: ignore[name-defined]  # noqa: F821
        PyObject_GC_Track(thing)  # type: ignore[name-defined]  # noqa: F821


def is_collecting() -> bool:
    """Whether this thread is inside a collection. Known only after `watch_collections`."""
    return getattr(_local, "phase", None) == "start"


def watch_collections() -> None:
    # First in the list and for good: removing a callback during a collection skips the next one.
    if _note_phase not in gc.callbacks:
        gc.callbacks.insert(0, _note_phase)


def _note_phase(phase: str, details: object) -> None:
    _local.phase = phase
