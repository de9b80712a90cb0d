"""Reuses the memory of freed records, which takes a third of the work of malloc.

Cython's own free lists do not serve a class that has a base class.
"""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

import gc
from collections.abc import Callable

from .cpython import COMPILED, IS_ATOMIC

_others: list[Callable[[], None]] = []


def use_free_lists(*classes: type) -> None:
    """Give free lists to these classes, which are Python classes or compiled ``no_gc`` classes.

    A compiled subclass inherits the free list, so it must also be small and ``no_gc``. An instance
    of a Python class may begin untracked, so whoever makes it must make sure that `gc_track` is
    called.
    """
    if COMPILED:
        for cls in classes:
            install_free_list(cls)


def empty_on_full_collections(*others: Callable[[], None]) -> None:
    """Empty the free lists whenever Python empties its own. `others` empty lists kept elsewhere."""
    _others[:] = others
    if IS_ATOMIC and _after_collection not in gc.callbacks:
        gc.callbacks.append(_after_collection)


def _after_collection(phase: str, details: dict[str, int]) -> None:
    if phase == "stop" and details["generation"] == 2:
        for empty in _others:
            empty()
        empty_free_lists()
