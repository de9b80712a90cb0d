"""Keeps Ctrl-C from tearing the interpreted code that a push calls."""

from __future__ import annotations

import _thread
import contextvars
import threading
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from .lock import this_thread

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")

_MOST_TRIES = 8  # an error that comes back this often is no interrupt


def despite_interrupts(fn: Callable[..., T], *args: Any) -> T:
    """Call `fn`, which must be safe to repeat, until no signal handler cuts it short.

    What the handler raised is raised after that or, under the engine's lock, after the unlock.
    """
    interrupts: list[BaseException] = []
    while True:
        try:
            value = fn(*args)
            break
        except BaseException as error:
            interrupts.append(error)
            if len(interrupts) == _MOST_TRIES or not _handles_signals():
                raise
    if interrupts:
        if not (thread := this_thread()).locked:
            _raise_last(interrupts)
        thread.duties.append(partial(_raise_last, interrupts))
    return value


def _raise_last(interrupts: list[BaseException]) -> None:
    raise interrupts.pop()


def _handles_signals() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def run_sheltered(fn: Callable[[], object]) -> None:
    """Call `fn` where no signal handler runs, and without the caller's context variables.

    For starting threads. Ctrl-C inside `Thread.start` can turn into a RuntimeError, or leave a
    lock held that every thread needs to start or end.
    """
    if not _handles_signals():
        contextvars.Context().run(fn)
        return
    outcome: list[BaseException | None] = []
    bell: SimpleQueue[None] = SimpleQueue()
    _thread.start_new_thread(_call, (fn, outcome, bell))
    despite_interrupts(_wait, outcome, bell)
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
