"""Looks after every open engine when the process exits or forks."""

from __future__ import annotations

import atexit
import inspect
import os
import sys
import threading
import weakref
from contextlib import suppress
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Protocol

from ..runtime.free_lists import empty_on_full_collections
from ..runtime.private import call_before_threads_are_joined
from .access import drop_spare_uses
from .errors import log_to_stderr_too
from .lock import raise_if_any
from .node import drop_spare_edges
from .thread_state import this_thread

if TYPE_CHECKING:
    from collections.abc import Callable

    from .scheduler import Scheduler

# This is held during one-time set-up, such as a late import, and across a fork. A child therefore
# never inherits set-up that another thread has left half done.
SETUP_LOCK = threading.RLock()


class OpenEngine(Protocol):
    scheduler: Scheduler

    def finish_at_exit(self, interrupted: bool) -> None: ...
    def give_up(self) -> None: ...
    def log_unreported(self) -> None: ...
    def close_at_exit(self) -> None: ...
    def after_fork_in_child(self) -> None: ...


OPEN_ENGINES: weakref.WeakValueDictionary[int, OpenEngine] = weakref.WeakValueDictionary()
LAST_CALLS: list[Callable[[], object]] = []  # These run once all engines have closed at exit.
_locked_for_fork: list[list[OpenEngine]] = []  # This has one entry during a fork.
_has_hooks = _has_exited = False


def _import_pool(name: str) -> None:
    """Import a pool of `concurrent.futures`, so that it registers its exit hook before ours.

    Later hooks run first, so pending ops can then still use such pools at exit.
    """
    with suppress(RuntimeError):  # The exit has begun, so the pool can no longer be used anyway.
        import_module(f"concurrent.futures.{name}")


_import_pool("thread")


def _open_engines() -> list[OpenEngine]:
    return [engine for ref in OPEN_ENGINES.valuerefs() if (engine := ref()) is not None]


def is_interrupt(error: BaseException | None, kind: type[BaseException] = BaseException) -> bool:
    """Whether this is Ctrl-C, which an event loop may deliver in a group or as a cancellation."""
    if isinstance(error, BaseExceptionGroup):
        return any(is_interrupt(part, kind) for part in error.exceptions)
    return isinstance(error, kind) and not isinstance(error, (Exception, SystemExit, GeneratorExit))


def is_too_late_for_workers() -> bool:
    """Whether the exit has gone so far that a new worker could not start or finish its op."""
    main = threading.main_thread()
    is_in_exit_hook = threading.current_thread() is main and not main.is_alive()
    return _has_exited or sys.is_finalizing() or (is_in_exit_hook and sys.version_info >= (3, 12))


def _finish_ops() -> list[OpenEngine]:
    """Wait for the ops of all engines, and return those engines."""
    # At a prompt, the last exception is not what ended the program.
    last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    engines = dict.fromkeys(_open_engines())
    active: set[OpenEngine] = set()
    try:
        # One engine's ops may push to another engine, so one round is not enough. But a daemon
        # thread that keeps pushing must not delay the exit for ever. So there is at most one more
        # round for each engine that has been seen at work.
        for rounds in count(1):
            engines.update(dict.fromkeys(_open_engines()))
            before = {engine: engine.scheduler.counters.by_state() for engine in engines}
            for engine in engines:
                engine.finish_at_exit(is_interrupt(last_error))
            changed = [one for one in engines if one.scheduler.counters.by_state() != before[one]]
            active.update(changed)
            if not changed or rounds > len(active):
                break
    except KeyboardInterrupt:
        for engine in engines:
            engine.give_up()
    return list(engines)


def _before_threads_are_joined() -> None:
    """Finish the ops now, since from Python 3.12 no worker can start once atexit hooks run."""
    parent_process = getattr(sys.modules.get("multiprocessing"), "parent_process", None)
    for engine in _finish_ops():
        # A child of multiprocessing skips atexit hooks, and a closed engine is not seen again.
        if engine.scheduler.closed or (parent_process and parent_process()):
            engine.log_unreported()


class _ExitHook:
    """Finishes the ops at exit, and closes the engines after all other atexit hooks.

    Python drops its atexit hooks only after it has called them all, so `__del__` comes last.
    """

    def __call__(self) -> None:
        for engine in _finish_ops():
            engine.log_unreported()

    def __del__(self) -> None:
        global _has_exited, _has_hooks
        # If an exit hook was the first to import `threading`, the main thread still seems alive.
        is_called_by_program = getattr(inspect.currentframe(), "f_back", None) is not None
        if is_called_by_program and threading.main_thread().is_alive():
            # The hooks were cleared, as a new process may do.
            _has_hooks = False
            return
        _has_exited = True
        log_to_stderr_too()
        for engine in _finish_ops():
            engine.log_unreported()
            engine.close_at_exit()
        while LAST_CALLS:
            LAST_CALLS.pop()()


def install_hooks() -> None:
    global _has_hooks
    with SETUP_LOCK:
        if not (_has_hooks or _has_exited):
            _has_hooks = True
            atexit.register(_ExitHook())
            empty_on_full_collections(drop_spare_edges, drop_spare_uses)
            if threading.main_thread().is_alive():
                _import_pool("process")
                call_before_threads_are_joined(_before_threads_are_joined)


def _before_fork() -> None:
    """Hold every engine's lock, so that the child sees no graph half changed."""
    SETUP_LOCK.acquire()
    thread = this_thread()
    if thread.lock is None:  # Otherwise a finaliser forks mid-call, and the child completes it.
        _locked_for_fork.append(_open_engines())
        for engine in _locked_for_fork[-1]:
            engine.scheduler.lock.hold_across_fork(thread)


def _after_fork_in_parent() -> None:
    thread = this_thread()
    for engine in _locked_for_fork.pop() if _locked_for_fork else ():
        engine.scheduler.lock.release_after_fork(thread)
    SETUP_LOCK.release()
    if thread.lock is None and thread.has_deferred:
        raise_if_any(thread.run_deferred(not thread.in_callback))


def _after_fork_in_child() -> None:
    SETUP_LOCK.release()
    if _locked_for_fork:
        thread, engines = this_thread(), _locked_for_fork.pop()
        for engine in engines:
            engine.after_fork_in_child()
        for engine in engines:
            engine.scheduler.lock.release_after_fork(thread)
        thread.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
