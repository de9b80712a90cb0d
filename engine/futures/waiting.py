"""Keeps jobs running while a thread waits for them by means that the engine cannot see."""

from __future__ import annotations

import threading
from collections import deque
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.failures import by_push_order
from ..core.lock import raise_if_any
from ..core.scheduler import scheduler_of
from ..core.thread_state import this_thread
from ..core.waits import block

if TYPE_CHECKING:
    from ..core.node import OpNode

_POLL_SECONDS = 0.01


def run_owed_callbacks() -> None:
    """Run this thread's deferred callbacks, since one of them may set the awaited future."""
    thread = this_thread()
    if thread.callbacks:
        raise_if_any(thread.run_deferred(True))


class JobEvent(threading.Event):
    """The event that `concurrent.futures.wait` and `as_completed` block on, when given jobs.

    A worker that waits here is replaced. In the serial and shuffle modes, the waiting thread runs
    the jobs.
    """

    def __init__(self) -> None:
        super().__init__()
        self._added: list[OpNode] = []
        self._to_run: deque[OpNode] = deque()

    def add(self, op: OpNode) -> None:
        if scheduler_of(op).inline_runner is not None:
            self._added.append(op)

    def wait(self, timeout: float | None = None) -> bool:
        deadline = None if timeout is None else monotonic() + timeout
        # The jobs come in the order of a set. They are sorted so that a shuffled run can be
        # repeated.
        self._to_run += sorted(self._added, key=by_push_order)
        self._added.clear()
        run_owed_callbacks()
        while not self.is_set() and self._run_one():
            run_owed_callbacks()
            if deadline is not None and monotonic() >= deadline:
                break
        return self.is_set() or self._sleep(None if deadline is None else deadline - monotonic())

    def _run_one(self) -> bool:
        """Try to run one op, and return False once all the jobs have started."""
        while self._to_run and not self._to_run[0].phase.is_pending:
            self._to_run.popleft()
        if not self._to_run:
            return False
        scheduler = scheduler_of(self._to_run[0])
        progress = scheduler.counters.progress()
        block(scheduler, self._to_run[0], 0)
        if scheduler.counters.progress() == progress:  # It is another thread's turn to run ops.
            self._sleep(_POLL_SECONDS)
        return True

    def _sleep(self, timeout: float | None) -> bool:
        thread = this_thread()
        hook = None if thread.waits else thread.blocking_hook
        thread.waits += 1
        try:
            if hook is not None:
                hook.mark_blocked()
            return super().wait(timeout)
        finally:
            thread.waits -= 1
            if hook is not None:
                hook.mark_unblocked()


class BackgroundWaiter:
    """Waits for ops on a thread of its own, since shuffle mode runs ops only during a wait.

    The thread ends whenever it has no op left.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._ops: deque[OpNode] = deque()
        self._has_thread = False

    def add(self, op: OpNode) -> None:
        with self._lock:
            self._ops.append(op)
            if not self._has_thread:
                threading.Thread(target=self._run, name="depengine-waiter", daemon=True).start()
                self._has_thread = True

    def _run(self) -> None:
        while (op := self._take()) is not None:
            # A broken engine, or a job's own KeyboardInterrupt, reaches the user by the future.
            with suppress(EngineError, KeyboardInterrupt):
                block(scheduler_of(op), op, None)

    def _take(self) -> OpNode | None:
        with self._lock:
            self._has_thread = bool(self._ops)
            return self._ops.popleft() if self._ops else None
