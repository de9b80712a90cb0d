"""The engine's lock, and the broken state that an error under the lock leads to.

No user code runs under the lock. Code that holds the lock defers wake-ups, callbacks, inline ops
and the dropping of the user's objects. `release` does that work after it has unlocked.

An exception under the lock may leave the graph half changed, and an exception in deferred work may
lose a wake-up. Either therefore *breaks* the engine. Errors that are meant for the user are raised
outside the lock, and deferred work returns an interrupt instead of raising it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ...ctx.errors import EngineError
from ..runtime.cpython import (
    INTERPRETED,
    IS_ATOMIC,
    end_collector_pause,
    pause_collector,
    pause_collector_for,
    require_stack_for_lock,
    resume_collector,
)
from .errors import LOGGER, broken_error
from .thread_state import Deferred, ThreadState, forget_latest_thread, this_thread

if TYPE_CHECKING:
    from .interfaces import Listener

T = TypeVar("T")


def raise_if_any(error: BaseException | None) -> None:
    try:
        if error is not None:
            raise error
    finally:
        del error  # The traceback holds this frame, which must not hold the error in turn.


def _call_without_finalisers(fn: Callable[..., T], args: tuple[Any, ...]) -> T:
    is_paused = pause_collector_for(fn)
    try:
        return fn(*args)
    finally:
        if is_paused:
            end_collector_pause()


class Lock:
    """Guards one engine's graph, queues and counts.

    Most code uses `call`, `call_soon`, `update` or `read`. The few hot paths that use `acquire`
    and `release` put both inside one ``try`` block, whose handler calls `fail`.
    """

    def __init__(self) -> None:
        if INTERPRETED:
            # Compiled, this is a C mutex. An RLock knows its owner, which `_unlock` relies on.
            self._mutex = threading.RLock()
        # Where the GIL makes counting atomic, a thread touches the mutex only if another thread
        # wants the lock too. The mutex then stays locked, and is released only to let in a waiting
        # thread.
        self._contenders = 0
        if IS_ATOMIC:
            self._mutex.acquire()
        self.holder: ThreadState | None = None
        self.error: BaseException | None = None  # This broke the engine.
        self.is_break_reported = False  # An exception has told the program of the break.
        self._unlogged: list[BaseException] = []  # The thread that pops the error logs it.
        # A break must reach these listeners even if the graph is half changed. Threads add and
        # remove them without the lock.
        self.listeners: dict[Listener, None] = {}
        self._has_paused_collector = False

    def acquire(self, thread: ThreadState) -> bool:
        """Lock and return True, unless the engine is broken."""
        self._lock(thread)
        if self.error is not None:
            self._unlock(thread)
            return False
        self._has_paused_collector = pause_collector()
        return True

    def release(self, thread: ThreadState) -> BaseException | None:
        """Unlock, do the deferred work, and return any interrupt for the caller to raise."""
        self._unlock(thread)
        return thread.run_deferred(not thread.in_callback) if thread.has_deferred else None

    def _lock(self, thread: ThreadState) -> None:
        if INTERPRETED:
            assert thread.lock is None
        thread.lock = self
        if IS_ATOMIC:
            self._contenders += 1
        if not IS_ATOMIC or self._contenders > 1:
            self._mutex.acquire()
        self.holder = thread

    def _unlock(self, thread: ThreadState) -> None:
        if self.holder is thread:
            if self._has_paused_collector:
                self._has_paused_collector = False
                resume_collector()
            self.holder = None
        if IS_ATOMIC:
            self._contenders -= 1
        try:
            if not IS_ATOMIC or self._contenders:
                self._mutex.release()
        except RuntimeError:
            pass  # Interpreted, an interrupt can come just before or after the mutex is held.
        thread.lock = None

    def call(self, fn: Callable[..., T], *args: Any) -> T:
        """Call `fn` under the lock, or raise if the engine is broken."""
        thread = this_thread()
        refuse_if_locked(thread)
        require_stack_for_lock()
        try:
            is_acquired = self.acquire(thread)
            if is_acquired:
                value = _call_without_finalisers(fn, args)
                interrupt = self.release(thread)
        except BaseException as error:
            self.fail(error)
            raise
        if not is_acquired:
            self.refuse_if_broken()
        raise_if_any(interrupt)
        return value

    def update(self, fn: Callable[..., object], *args: Any) -> BaseException | None:
        """Call `fn` under the lock, unless the engine is broken, and return any interrupt.

        If a finaliser or signal handler has interrupted the engine, the call is deferred.
        """
        try:
            thread = this_thread()
            if thread.lock is not None:
                thread.actions.append((self, partial(self._update_late, fn, args)))
                thread.has_deferred = True
            elif self.acquire(thread):
                fn(*args)
                return self.release(thread)
        except BaseException as error:
            self.fail(error)
            raise
        return None

    def _update_late(self, fn: Callable[..., object], args: tuple[Any, ...]) -> None:
        """Do a deferred `update`, and leave any other deferred work to the caller.

        One garbage collection may defer thousands of calls, which must not nest.
        """
        thread = this_thread()
        if self.acquire(thread):
            fn(*args)
            self._unlock(thread)

    def call_soon(self, fn: Callable[..., object], *args: Any) -> None:
        """Do the same as `update`, but raise any interrupt."""
        require_stack_for_lock()
        raise_if_any(self.update(fn, *args))

    def read(self, fn: Callable[..., T], *args: Any) -> T:
        """Call `fn` under the lock, and do not break the engine if it raises.

        `fn` must leave everything consistent wherever it raises, so it may be interpreted code.
        This works on a broken engine too, and in a finaliser that has interrupted the engine.
        """
        thread = this_thread()
        if thread.lock is not None:
            return fn(*args)
        require_stack_for_lock()
        is_paused = False
        try:
            self._lock(thread)
            is_paused = pause_collector_for(fn)
            value = fn(*args)
        finally:
            try:
                # The pause lasts until here, since making a traceback may start a collection too.
                if is_paused:
                    end_collector_pause()
                interrupt = self.release(thread) if thread.lock is self else None
            except BaseException as error:
                self.fail(error)  # Otherwise the lock could stay held.
                raise
        raise_if_any(interrupt)
        return value

    # These methods need the lock.

    def held_by(self) -> ThreadState:
        thread = self.holder
        if INTERPRETED:
            assert thread is this_thread(), "the lock is not held"
        return thread  # type: ignore[return-value]

    def drop(self, thing: object) -> None:
        """Let go of `thing` after the unlock, as that may run finalisers."""
        self._deferring().garbage.append(thing)

    def defer(self, action: Deferred) -> None:
        """Run one of the engine's own actions after the unlock."""
        self._deferring().actions.append((self, action))

    def defer_callback(self, callback: Deferred) -> None:
        self._deferring().callbacks.append((self, callback))

    def defer_inline(self, work: Deferred) -> None:
        """Run `work`, which may run ops, after the other deferred work."""
        self._deferring().inline.append((self, work))

    def _deferring(self) -> ThreadState:
        thread = self.held_by()
        thread.has_deferred = True
        return thread

    # These methods do not need the lock.

    def fail(self, error: BaseException) -> None:
        """Break the engine, give up the lock if this thread has it, and wake every waiter."""
        if self.error is None:
            self.error = error
            self._unlogged += (error,)  # Unlike a call, this needs no room on the stack.
        thread = this_thread()
        if thread.lock is self:
            self._unlock(thread)
        for listener in list(self.listeners):
            thread.actions.append((self, listener.notify_broken))
            self.listeners.pop(listener, None)
        if thread.lock is None:
            thread.run_deferred(not thread.in_callback)
        self.log_break()

    def log_break(self) -> None:
        """Log the error that broke the engine, once. If logging fails, a later call tries again."""
        try:
            error = self._unlogged.pop()
        except IndexError:
            return
        try:
            LOGGER.error("the engine is broken by an error inside its own code", exc_info=error)
        except (RecursionError, MemoryError):
            self._unlogged += (error,)

    def guard(self, fn: Callable[..., object], *args: Any) -> None:
        """Run the body of one of the engine's threads, and break the engine if it raises.

        Otherwise the thread's death would leave waits hanging.
        """
        was_guarded = False
        try:
            thread = this_thread()
            was_guarded, thread.is_guarded = thread.is_guarded, True
            fn(*args)
            forget_latest_thread()  # This is inside the `try`, because any call can raise.
        except BaseException as error:
            self.fail(error)
            thread = this_thread()
            forget_latest_thread()
        thread.is_guarded = was_guarded  # The thread goes on if it runs a trio loop.

    def refuse_if_broken(self) -> None:
        if self.error is not None:
            thread = this_thread()
            if thread.op is None and not thread.is_guarded:
                self.is_break_reported = True
            self.log_break()
            raise broken_error(self.error)

    def hold_across_fork(self, thread: ThreadState) -> None:
        """Take the lock for a fork. Only a forking thread holds the locks of several engines."""
        thread.lock = None
        self._lock(thread)

    def release_after_fork(self, thread: ThreadState) -> None:
        """Unlock after a fork.

        A child still counts the parent's waiting threads as contenders. That is harmless, and only
        makes the child use the mutex.
        """
        self._unlock(thread)


def refuse_if_locked(thread: ThreadState) -> None:
    if thread.lock is not None:
        raise EngineError(
            "a finaliser or signal handler that interrupts the engine may push, delete "
            "or complete, but not wait"
        )
