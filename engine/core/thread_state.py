"""What each thread is doing, and the work that it defers until it unlocks."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import Protocol

from ..runtime.cpython import IS_ATOMIC, thread_locals, thread_number
from .node import OpNode
from .scope import Scope

Deferred = Callable[[], BaseException | None]

_MOST_NESTING = 4


class Breakable(Protocol):
    """The lock of the engine that a piece of deferred work belongs to."""

    def fail(self, error: BaseException) -> None:
        """Break that engine."""


class BlockingHook(Protocol):
    """Lets an executor replace one of its threads while that thread waits."""

    def mark_blocked(self) -> bool:
        """Note that this thread starts to wait. Return whether many such threads are waiting."""

    def mark_unblocked(self) -> None:
        """Note that this thread has stopped waiting."""


class ThreadState:
    """What one thread is doing, for all engines. Only that thread touches its state."""

    def __init__(self) -> None:
        self.number = -1
        self.reset()

    def reset(self) -> None:
        # A thread takes one lock at most, so no finaliser can take two in the wrong order.
        self.lock: Breakable | None = None
        self.op: OpNode | None = None
        self.task: OpNode | None = None  # This is the same as `op` while a task's function runs.
        # This is the running op's `OpContext`, if `current_op` could not make an equal one.
        self.op_context: object = None
        # Inside an op or a callback, the thread's pushes join this scope.
        self.scope: Scope | None = None
        # The thread keeps these scopes open for user code that may run on after its op is done.
        self.holds: list[Scope] = []
        self.blocking_hook: BlockingHook | None = None  # Only the engine's own threads have a hook.
        # The thread's last push came from this code object, which is outside the library.
        self.user_code: object = None
        self.waits = 0
        self.is_blocked = False  # The thread's pool counts it as blocked.
        self.in_callback = False
        # The thread is inside `Lock.guard`, so its exceptions reach no user.
        self.is_guarded = False

        # Deferred work is done in this order.
        self.has_deferred = False
        self.nesting = 0  # The thread is inside this many pieces of deferred work.
        self.garbage: list[object] = []
        self.actions: deque[tuple[Breakable, Deferred]] = deque()
        self.callbacks: deque[tuple[Breakable, Deferred]] = deque()
        self.inline: deque[tuple[Breakable, Deferred]] = deque()

    def is_in_task(self) -> bool:
        return self.task is not None and self.task is self.op

    def defer_past_callbacks(self, lock: Breakable, work: Deferred) -> None:
        """Run `work` once the callback that calls this has returned."""
        self.inline.append((lock, work))
        self.has_deferred = True

    def run_deferred(self, with_callbacks: bool) -> BaseException | None:
        """Do all deferred work, and return the last interrupt or error."""
        interrupt, nesting = None, self.nesting
        while True:
            self.has_deferred = False
            if self.garbage:
                garbage, self.garbage = self.garbage, []
                del garbage
            queue = self.actions or (self.callbacks if with_callbacks else None) or self.inline
            if not queue:
                return interrupt
            lock, work = queue.popleft()
            # If `work` takes a lock, its unlock then does the remaining work.
            self.has_deferred = True
            try:
                self.nesting = nesting + 1
                returned = work() if nesting < _MOST_NESTING else self._run_alone(work)
                if returned is not None:
                    interrupt = returned
            except BaseException as error:
                interrupt = error
                lock.fail(error)
            finally:
                self.nesting = nesting

    def _run_alone(self, work: Deferred) -> BaseException | None:
        """Run `work` with the other deferred work hidden from it.

        Otherwise each piece that takes a lock would run the next piece as it unlocks, and a long
        queue would overflow the stack.
        """
        actions, inline = self.actions, self.inline
        self.actions, self.inline = deque(), deque()
        try:
            return work()
        finally:
            new_actions, new_inline = self.actions, self.inline
            self.actions, self.inline = actions, inline
            actions += new_actions
            inline += new_inline


# Under the GIL, the thread that asked last is most likely to ask next.
_NOBODY = _latest = ThreadState()


def this_thread() -> ThreadState:
    return _latest if IS_ATOMIC and _latest.number == thread_number() else _look_up_thread()


def _look_up_thread() -> ThreadState:
    global _latest
    state: ThreadState | None = thread_locals().get("depengine")
    if state is None:
        # A finaliser that runs while the new state is being made may store a state first.
        state = thread_locals().setdefault("depengine", ThreadState())
    if IS_ATOMIC:
        state.number = thread_number()
        _latest = state
    return state


def forget_latest_thread() -> None:
    """Drop the cached state of a thread that ends, which would keep its engine alive."""
    global _latest
    if IS_ATOMIC:
        _latest = _NOBODY
