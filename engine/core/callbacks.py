"""Runs the user's callbacks after the lock is released, and inside the scope of their op."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .errors import LOGGER
from .interfaces import Listener
from .node import OpNode
from .scheduler import Scheduler, scheduler_of
from .scope import Scope
from .thread_state import ThreadState, this_thread

if TYPE_CHECKING:
    from collections.abc import Callable


class Callback(Listener):
    """Calls `fn` at most once."""

    def __init__(self, scheduler: Scheduler, fn: Callable[[], object]) -> None:
        self._scheduler = scheduler
        self._fn = [fn]  # The thread that pops the function calls it.
        self._scope: Scope | None = None

    def notify(self, op: OpNode | None) -> None:
        # The callback keeps the op's scope open, so a wait for all covers it and its pushes.
        lock = self._scheduler.lock
        inherited = lock.held_by().scope if op is None or op.scope is None else op.scope
        self._scope = self._scheduler.epochs.enter(inherited)
        lock.defer_callback(self._run)

    def notify_broken(self) -> BaseException | None:
        return self._call(this_thread())

    def _run(self) -> BaseException | None:
        thread, scheduler = this_thread(), self._scheduler
        outer, was_in_callback = thread.scope, thread.in_callback
        assert self._scope is not None
        try:
            thread.scope, thread.in_callback = self._scope, True
            thread.holds.append(self._scope)
            interrupt = self._call(thread)
            thread.scope = outer
            scheduler.lock.listeners.pop(self, None)
            if thread.holds:  # A wait in the callback releases all holds.
                later = scheduler.lock.update(scheduler.release_hold, thread.holds.pop())
                interrupt = interrupt if later is None else later
            return interrupt
        finally:
            thread.scope, thread.in_callback = outer, was_in_callback

    def _call(self, thread: ThreadState) -> BaseException | None:
        try:
            fn = self._fn.pop()
        except IndexError:
            return None
        try:
            try:
                fn()
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) and not thread.is_guarded:
                    raise
                LOGGER.exception("a callback raised")
        except BaseException as interrupt:
            return interrupt
        return None


def call_when_done(op: OpNode, fn: Callable[[], object]) -> None:
    """Call `fn` once `op` is done or its engine is broken. This takes the lock."""
    scheduler = scheduler_of(op)
    callback = Callback(scheduler, fn)
    scheduler.lock.call_soon(_add_callback, op, callback)
    if scheduler.lock.error is not None:
        callback.notify_broken()


def _add_callback(op: OpNode, callback: Callback) -> None:
    scheduler_of(op).lock.listeners[callback] = None
    if op.phase.is_done:
        callback.notify(op)
    else:
        add_listener(op, callback)


def add_listener(op: OpNode, listener: Listener) -> None:
    """This needs the lock."""
    if op.listeners is None:
        op.listeners = {}
    op.listeners[listener] = None
