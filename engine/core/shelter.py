"""Keeps Ctrl-C from tearing the interpreted code that a push calls."""

from __future__ import annotations

import _thread
import contextvars
import threading
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from .lock import this_thread

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")


def see_through(fn: Callable[..., T], *args: Any) -> T:
    """Call `fn`, which must be safe to repeat, and call it again if Ctrl-C cuts it short.

    The interrupt is raised after that or, under the engine's lock, after the unlock.
    """
    try:
        return fn(*args)
    except KeyboardInterrupt:
        thread = this_thread()
        if not thread.locked:
            fn(*args)
            raise
        thread.duties.append(_interrupt)
    return fn(*args)


def _interrupt() -> None:
    raise KeyboardInterrupt


def run_sheltered(fn: Callable[[], object]) -> None:
    """Call `fn` where no signal handler runs, and without the caller's context variables.

    For starting threads. Ctrl-C inside `Thread.start` can turn into a RuntimeError, or leave a
    lock held that every thread needs to start or end.
    """
    if threading.get_ident() != threading.main_thread().ident:
        contextvars.Context().run(fn)
        return
    outcome: list[BaseException | None] = []
    bell: SimpleQueue[None] = SimpleQueue()
    _thread.start_new_thread(_call, (fn, outcome, bell))
    see_through(_wait, outcome, bell)
    if (error := outcome.pop()) is not None:
        raise error


def _call(
    fn: Callable[[], object], outcome: list[BaseException | None], bell: SimpleQueue[None]
) -> None:
    try:
        fn()
    except BaseException as error:
        outcome.append(error)
    else:
        outcome.append(None)
    bell.put(None)


def _wait(outcome: list[BaseException | None], bell: SimpleQueue[None]) -> None:
    if not outcome:
        bell.get()
