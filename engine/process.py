"""Looks after every open engine when the process exits or forks."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module

from .core.lock import this_thread
from .lifecycle import Lifecycle, is_interrupt, open_engines

_forking = threading.RLock()
_frozen: list[list[Lifecycle]] = []  # during a fork, one entry


def _finish_ops(engines: list[Lifecycle]) -> None:
    # At a prompt, the last exception is not what ended the program.
    last_error = None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)
    try:
        # One engine's ops may push to another, but a daemon thread must not keep this going.
        for _ in range(len(engines) + 1):
            for engine in open_engines():
                engine.finish_at_exit(is_interrupt(last_error))
    except KeyboardInterrupt:
        for engine in engines:
            engine.give_up()


def _before_threads_are_joined() -> None:
    """Finish the ops now, since from Python 3.12 no worker can start once atexit hooks run."""
    engines = open_engines()
    _finish_ops(engines)
    multiprocessing = sys.modules.get("multiprocessing")
    for engine in engines:
        # Its children skip atexit hooks, and a closed engine is not seen again.
        if engine.is_closed() or (multiprocessing and multiprocessing.parent_process()):
            engine.log_unreported()


def _at_exit() -> None:
    engines = open_engines()
    _finish_ops(engines)
    for engine in engines:
        engine.log_unreported()
        engine.close_at_exit()


def _before_fork() -> None:
    """Hold every engine's lock, so that the child sees no graph half changed."""
    _forking.acquire()
    thread = this_thread()
    if thread.locked:
        return  # a finaliser is forking in the middle of a call, which the child will complete
    thread.locked = True
    engines = open_engines()
    _frozen.append(engines)
    for engine in engines:
        engine.freeze()


def _after_fork_in_parent() -> None:
    try:
        if _frozen:
            for engine in _frozen.pop():
                engine.thaw()
            thread = this_thread()
            thread.locked = False
            thread.do_chores()
    finally:
        _forking.release()


def _after_fork_in_child() -> None:
    global _forking
    _forking = threading.RLock()
    if _frozen:
        thread = this_thread()
        for engine in _frozen.pop():
            engine.start_afresh()
            engine.thaw()
        thread.reset()


@cache
def install_hooks() -> None:
    atexit.register(_at_exit)
    with suppress(RuntimeError):  # the main thread has already ended
        # Later hooks run first, and pending ops may need these modules' pools.
        import_module("concurrent.futures.thread")
        import_module("concurrent.futures.process")
        threading._register_atexit(_before_threads_are_joined)  # type: ignore[attr-defined]
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork,
            after_in_parent=_after_fork_in_parent,
            after_in_child=_after_fork_in_child,
        )
