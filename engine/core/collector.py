"""Spares the garbage collector the objects that a pending op holds.

It could not free them anyway, as it does not see the op. But it would walk them, and when many
outlive a few collections it walks the whole heap. Interpreted, these functions do nothing.
"""

from __future__ import annotations

_HIDES = not __file__.endswith((".py", ".pyc"))


def hide(thing: object) -> None:
    """`thing` must be revealed before it is freed, or can become part of a cycle."""
    if _HIDES and thing is not None:
        PyObject_GC_UnTrack(thing)  # type: ignore[name-defined]  # noqa: F821


def reveal(thing: object) -> None:
    if _HIDES and thing is not None and not PyObject_GC_IsTracked(thing):  # type: ignore[name-defined]  # noqa: F821
        PyObject_GC_Track(thing)  # type: ignore[name-defined]  # noqa: F821
