"""Uses of other packages' private names, each of which may be missing.

docs/architecture.md lists these, and the few that are used elsewhere.
"""

from __future__ import annotations

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable


def call_before_threads_are_joined(fn: Callable[[], object]) -> None:
    """Call `fn` at exit, while threads can still start.

    Without this hook, pending ops finish in the atexit hook, where Python 3.12 starts no thread.
    """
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
    """Release a lock that Ctrl-C in ``run_sync_soon`` can leave held for ever on Python 3.14."""
    with suppress(AttributeError, RuntimeError):
        token._reentry_queue.lock.release()


def is_ctypes_owner(thing: Any) -> bool:
    """Whether this is a ctypes object that has allocated its own memory."""
    return hasattr(type(thing), "_b_needsfree_") and bool(thing._b_needsfree_)


def graph_of_dask_task(task: Any) -> tuple[dict[Any, Any], Any, dict[Any, Any]] | None:
    """Return a fused task's graph, the key of its output, and the argument for each input key.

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
