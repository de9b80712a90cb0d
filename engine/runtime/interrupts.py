"""Protection from Ctrl-C, for calls of interpreted code that the engine must complete.

An *interrupt* is whatever a signal handler raises. Handlers run between the statements of
interpreted code, on the main thread, but never inside compiled code such as this. The functions
here return an interrupt instead of raising it, so that their caller can finish its work first.
"""

from __future__ import annotations

import _thread
import contextvars
import os
import threading
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from .private import holds_threading_lock

if TYPE_CHECKING:
    from collections.abc import Callable

_MOST_TRIES = 8  # An error that comes back this often is no interrupt.

# Asking `threading` each time would be an interpreted call, in which another handler could run.
_main_thread = threading.main_thread().ident


def _become_main_thread() -> None:
    global _main_thread
    _main_thread = _thread.get_ident()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_become_main_thread)


def retry_on_interrupt(fn: Callable[..., object], *args: Any) -> BaseException | None:
    """Call `fn`, which must be safe to repeat, until it returns. Return the last interrupt."""
    interrupts: list[BaseException] = []
    while True:
        try:
            fn(*args)
            return interrupts.pop() if interrupts else None
        except BaseException as error:
            interrupts.append(error)
            if len(interrupts) == _MOST_TRIES or _thread.get_ident() != _main_thread:
                raise


class NoThreadError(RuntimeError):
    """The system refused a thread. No interrupt can be mistaken for this."""


class ThreadSet:
    """The daemon threads of one executor or service. Any thread may call any method."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._threads: dict[threading.Thread, None] = {}
        self._prune_at = 0  # Ended threads are dropped each time that the set has doubled.

    def start(self, target: Callable[..., object], *args: Any) -> BaseException | None:
        """Start a thread, without the caller's context variables, and return any interrupt.

        Ctrl-C inside `Thread.start` can turn into a RuntimeError, or leave a lock held that every
        thread needs. The main thread therefore starts a short-lived helper with `_thread`, and the
        helper makes that call. Raise `NoThreadError` if the system refuses a thread.
        """
        errors: list[BaseException | None] = []
        signal: SimpleQueue[None] = SimpleQueue()
        needs_helper: list[bool] = []
        interrupt = retry_on_interrupt(_note_need_for_helper, needs_helper)
        if needs_helper[-1]:
            try:
                _thread.start_new_thread(self._start, (target, args, errors, signal))
            except RuntimeError as refusal:
                errors.append(refusal)
            later = retry_on_interrupt(_wait_for_start, errors, signal)
            interrupt = interrupt if later is None else later
        else:
            contextvars.Context().run(self._start, target, args, errors, signal)
        if isinstance(errors[0], RuntimeError):
            raise NoThreadError(errors.pop())
        if (error := errors.pop()) is not None:
            raise error
        return interrupt

    def _start(self, target: Any, args: Any, errors: list[Any], signal: SimpleQueue[None]) -> None:
        try:
            if len(self._threads) >= self._prune_at:
                for old in list(self._threads):
                    if old.ident is not None and not old.is_alive():
                        self._threads.pop(old, None)
                self._prune_at = 2 * len(self._threads)
            thread = threading.Thread(target=target, args=args, name=self._name, daemon=True)
            self._threads[thread] = None
            thread.start()
            errors.append(None)
        except BaseException as error:
            errors.append(error)
        signal.put(None)

    def count(self) -> int:
        return sum([thread.is_alive() for thread in list(self._threads)])

    def join(self) -> None:
        for thread in list(self._threads):
            if thread.is_alive() and thread is not threading.current_thread():
                thread.join()


def _note_need_for_helper(needs_helper: list[bool]) -> None:
    needs_helper.append(_thread.get_ident() == _main_thread and not holds_threading_lock())


def _wait_for_start(errors: list[BaseException | None], signal: SimpleQueue[None]) -> None:
    if not errors:
        signal.get()
