"""Caps the threads of BLAS and OpenMP libraries while an engine is open."""

from __future__ import annotations

import os
import threading
from typing import Any

# BLAS limits belong to the process, and engines may close in any order: the lowest open cap holds.
_caps: list[int] = []
_originals: dict[str, int] = {}  # by library path
_lock = threading.RLock()  # a dropped engine's finaliser may interrupt its holder


def _libraries() -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


def blas_threads() -> int:
    """The most threads that a call of a loaded library may use."""
    return max([library.num_threads for library in _libraries()], default=1)


def _apply() -> None:
    for library in _libraries():
        original = _originals.setdefault(library.filepath, library.num_threads)
        library.set_num_threads(min([original, *_caps]))
    if not _caps:
        _originals.clear()


def _new_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)


class BlasCap:
    """One engine's cap. With None it does nothing."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        if threads is not None:
            with _lock:
                _caps.append(threads)
                _apply()

    def apply_to_this_thread(self) -> None:
        """OpenMP's limit is per thread. This also catches libraries loaded since the start."""
        with _lock:
            if self._threads is not None:
                _apply()

    def lift(self) -> None:
        with _lock:
            threads, self._threads = self._threads, None
            if threads is not None:
                _caps.remove(threads)
                _apply()
