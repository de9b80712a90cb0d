"""Caps the threads of BLAS and OpenMP libraries while an engine is open."""

from __future__ import annotations

import threading
from typing import Any

from ..core.process import SETUP_LOCK
from ..core.thread_state import this_thread

# BLAS limits belong to the process, and engines may close in any order. So the lowest cap of any
# open engine applies. The caps are filed under their numbers of threads, of which there are few.
_caps: dict[int, set[BlasCap]] = {}
_kept_caps: dict[int, set[BlasCap]] = {}  # These caps belong to engines that have not been dropped.
_originals: dict[str, int] = {}  # This maps each library's path to its original limit.
_this_thread = threading.local()  # This holds OpenMP's original limits, which are per thread.


def _libraries() -> list[Any]:
    with SETUP_LOCK:
        from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


def blas_threads() -> int:
    """Return the most threads that one call of any loaded library may use."""
    return max([library.num_threads for library in _libraries()], default=1)


def _in_use(caps: dict[int, set[BlasCap]]) -> list[int]:
    return [threads for threads, members in caps.copy().items() if members]


def _apply() -> None:
    own, is_worker = vars(_this_thread), this_thread().is_guarded
    caps = _in_use(_caps)
    own_caps = caps if is_worker else _in_use(_kept_caps)
    for library in _libraries():
        is_openmp = "openmp" in (library.user_api, getattr(library, "threading_layer", None))
        originals = own if is_openmp else _originals
        original = originals.setdefault(library.filepath, library.num_threads)
        # From 3.8, threadpoolctl ignores all but the first thread that set OpenBLAS's limit.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(min([original, *(own_caps if is_openmp else caps)]))
        release(force=True)
    if not _in_use(_caps):
        _originals.clear()
    if not own_caps:
        own.clear()


class BlasCap:
    """One engine's cap. If `threads` is None, it does nothing."""

    def __init__(self, threads: int | None) -> None:
        self._threads = threads
        if threads is not None:
            with SETUP_LOCK:
                _caps.setdefault(threads, set()).add(self)
                _kept_caps.setdefault(threads, set()).add(self)
                _apply()

    def apply_to_this_thread(self) -> None:
        """Apply the cap to this thread's OpenMP limit, and to any newly loaded library."""
        if self._threads is not None:
            with SETUP_LOCK:
                _apply()

    def keep_only_for_workers(self) -> None:
        """Restore this thread's OpenMP limit now, since a worker will be the caller of `lift`."""
        if (threads := self._threads) is not None:
            _kept_caps[threads].discard(self)
        self.apply_to_this_thread()

    def lift(self) -> None:
        if self._threads is None:
            return
        with SETUP_LOCK:
            threads, self._threads = self._threads, None
            if threads is not None:
                _caps[threads].remove(self)
                _kept_caps[threads].discard(self)
                _apply()
