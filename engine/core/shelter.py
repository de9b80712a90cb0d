"""Keeps Ctrl-C from tearing the interpreted code that a push calls."""

from __future__ import annotations

import _thread
import contextvars
import os
import threading
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from .lock import this_thread

if TYPE_CHECKING:
    from collections.abc import Callable

T = TypeVar("T")

_MOST_TRIES = 8  # an error that comes back this often is no interrupt

# Kept, because asking `threading` is an interpreted call, in which the next handler would run.
_main_thread = threading.main_thread().ident


def _become_main_thread() -> None:
    global _main_thread
    _main_thread = _thread.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main_thread)


class NoThreadError(RuntimeError):
    """The system refused a thread, which no signal handler's error can be mistaken for."""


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
            if len(interrupts) == _MOST_TRIES or _thread.get_ident() != _main_thread:
                raise
    if interrupts:
        if not (thread := this_thread()).locked:
            _raise_last(interrupts)
        thread.duties.append(partial(_raise_last, interrupts))
    return value


def _raise_last(interrupts: list[BaseException]) -> None:
    raise interrupts.pop()


def run_sheltered(fn: Callable[[], object]) -> None:
    """Call `fn` where no signal handler runs, and without the caller's context variables.

    For starting threads. Ctrl-C inside `Thread.start` can turn into a RuntimeError, or leave a
    lock held that every thread needs to start or end.
    """
    outcome: list[BaseException | None] = []
    bell: SimpleQueue[None] = SimpleQueue()
    if _thread.get_ident() != _main_thread or _has_interrupted_threading():
        contextvars.Context().run(_call, fn, outcome, bell)
    else:
        try:
            _thread.start_new_thread(_call, (fn, outcome, bell))
        except RuntimeError as refusal:
            outcome.append(refusal)
        despite_interrupts(_wait, outcome, bell)
    if isinstance(outcome[0], RuntimeError):
        raise NoThreadError(outcome.pop())
    if (error := outcome.pop()) is not None:
        raise error


def _has_interrupted_threading() -> bool:
    """As a finaliser or signal handler can. Until it returns, no other thread can start one."""
    lock = getattr(threading, "_active_limbo_lock", None)
    return lock is not None and lock._is_owned()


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
