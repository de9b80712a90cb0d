"""The engine's lock, and the work that a thread puts off until it lets go of it."""

from __future__ import annotations

import threading
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from ...ctx.errors import EngineError
from .node import OpNode
from .scope import Scope

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from .seams import Lane

T = TypeVar("T")


class ThreadState:
    """What one thread is doing for any engine. Only that thread touches it."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        # One flag for all engines, so that no finaliser can take two locks in the wrong order.
        self.locked = False
        self.op: OpNode | None = None
        self.task: OpNode | None = None  # the same, while that op is a task
        self.scope: Scope | None = None  # which its pushes join, inside an op or a callback
        self.holds: list[Scope] = []  # kept open for user code that outlasts its op
        self.worker_of: Lane | None = None
        self.waits = 0
        self.in_callback = False

        # Chores for after the unlock, in the order in which they are done.
        self.garbage: list[object] = []
        self.duties: list[Callable[[], object]] = []  # the engine's own, which never block
        self.callbacks: deque[Callable[[], object]] = deque()
        self.backlog: list[Callable[[], object]] = []  # these run ops

    def do_chores(self) -> None:
        # Lists are swapped out first: a chore may take the lock, and must not start on the rest.
        if self.garbage:
            garbage, self.garbage = self.garbage, []
            del garbage
        try:
            if self.duties:
                duties, self.duties = self.duties, []
                _call_all(duties)
        finally:
            try:
                if self.callbacks and not self.in_callback:
                    self.run_callbacks()
            finally:
                if self.backlog:
                    backlog, self.backlog = self.backlog, []
                    _call_all(backlog)

    def run_callbacks(self) -> None:
        outer, self.in_callback = self.in_callback, True
        try:
            _call_all(_popping(self.callbacks))
        finally:
            self.in_callback = outer


def _popping(chores: deque[T]) -> Iterator[T]:
    while chores:
        yield chores.popleft()


def _call_all(chores: Iterable[Callable[[], object]]) -> None:
    """Ctrl-C in one chore must not lose the others."""
    interrupt = None
    for chore in chores:
        try:
            chore()
        except BaseException as error:
            interrupt = error
    if interrupt is not None:
        raise interrupt


_local = threading.local()


def this_thread() -> ThreadState:
    try:
        state: ThreadState = _local.state
    except AttributeError:
        state = _local.state = ThreadState()
    return state


class Lock:
    """Guards one engine's graph, queues and counts."""

    _mutex: threading.Lock

    def __init__(self) -> None:
        try:
            setattr(self, "_mutex", threading.Lock())  # noqa: B010
        except AttributeError:
            pass  # compiled, it is a C mutex that needs no making

    def acquire(self, thread: ThreadState) -> None:
        if thread.locked:
            raise EngineError(
                "a finaliser or signal handler that interrupts the engine may push, delete "
                "or complete, but not wait"
            )
        thread.locked = True
        try:
            self._mutex.acquire()
        except BaseException:
            thread.locked = False
            raise

    def release(self, thread: ThreadState) -> None:
        self._mutex.release()
        thread.locked = False
        if thread.garbage or thread.duties or thread.backlog or len(thread.callbacks):
            thread.do_chores()

    def call(self, fn: Callable[..., T], *args: Any) -> T:
        """Call `fn` under the lock. For interpreted code, as Ctrl-C cannot leave this locked."""
        thread = this_thread()
        self.acquire(thread)
        try:
            return fn(*args)
        finally:
            self.release(thread)

    def call_soon(self, fn: Callable[..., T], *args: Any) -> T | None:
        """As `call`, but from code that has interrupted the engine, after the unlock."""
        thread = this_thread()
        if thread.locked:
            thread.duties.append(partial(self.call, fn, *args))
            return None
        return self.call(fn, *args)

    def peek(self, fn: Callable[..., T], *args: Any) -> T:
        """As `call`, for an `fn` that is safe even in the middle of an interrupted call."""
        thread = this_thread()
        return fn(*args) if thread.locked else self.call(fn, *args)

    def freeze(self) -> None:
        """Keep other threads out across a fork."""
        self._mutex.acquire()

    def thaw(self) -> None:
        self._mutex.release()
