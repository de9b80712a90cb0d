"""Every private name of another package that the engine uses. Each may be missing."""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable


def call_before_threads_are_joined(fn: Callable[[], object]) -> None:
    """Without this hook, pending ops finish in the atexit hook, where no thread may start."""
    with suppress(AttributeError, RuntimeError):  # RuntimeError means that the exit has begun.
        threading._register_atexit(fn)  # type: ignore[attr-defined]


def holds_threading_lock() -> bool:
    """Whether a finaliser or signal handler has interrupted `threading` on this thread.

    Until the caller returns, no other thread can start a thread.
    """
    try:
        return bool(threading._active_limbo_lock._is_owned())  # type: ignore[attr-defined]
    except AttributeError:
        return False


def release_trio_entry_lock(token: Any) -> None:
    """On Python 3.14, Ctrl-C in ``run_sync_soon`` can leave this lock held for good."""
    with suppress(AttributeError, RuntimeError):
        token._reentry_queue.lock.release()


def is_ctypes_owner(thing: Any) -> bool:
    """Whether this is a ctypes object that has allocated its own memory."""
    return hasattr(type(thing), "_b_needsfree_") and bool(thing._b_needsfree_)


def graph_of_dask_task(task: Any) -> tuple[dict[Any, Any], Any, dict[Any, Any]] | None:
    """The graph inside a fused task, its output's key, and the argument for each input's key.

    Dask does not document how a fused task's arguments are laid out. For any other task, or any
    other layout, this returns None.
    """
    try:
        if task.has_subgraph() and not task.kwargs:
            graph, last, names, *arguments = task.args
            if type(graph) is dict and last in graph:
                return graph, last, dict(zip(names, arguments, strict=True))
    except (AttributeError, TypeError, ValueError):
        pass
    return None
