"""The part of an event loop's executor that runs under the lock, and so is compiled."""

from __future__ import annotations

import threading
from collections.abc import Callable

from ...ctx.errors import EngineError
from ..core.cancelling import finish_cancelled
from ..core.failures import Failure, raised
from ..core.groups import GroupState
from ..core.interfaces import Executor
from ..core.lock import raise_if_any
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..executors.ready import ReadyQueue
from ..runtime.interrupts import NoThreadError, ThreadSet, retry_on_interrupt


class LoopExecutor(Executor):
    """Queues ops for one event loop. Methods need the lock unless they say otherwise."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self._ready = ReadyQueue()
        self.thread: object = None  # This is the state of the loop's thread.
        self.own_thread: ThreadSet | None = None  # If this is set, the first op starts a loop.
        self._has_started = threading.Lock()
        # A group's loop may end once the group has closed, so later ops go to the fallback.
        self.group: GroupState | None = None
        self.fallback: Executor | None = None

    def describe(self) -> str:
        return "trio"

    def runs_on(self, thread: object) -> bool:
        replacement = self._replacement()
        return thread is self.thread if replacement is None else replacement.runs_on(thread)

    def submit(self, op: OpNode) -> None:
        if (replacement := self._replacement()) is not None:
            replacement.submit(op)
            return
        if not self._ready.size:  # Otherwise the loop has been woken already.
            self.scheduler.lock.defer(self.wake)
        self._ready.add(op)

    def _replacement(self) -> Executor | None:
        return self.fallback if self.group is not None and self.group.closed else None

    def wake(self) -> BaseException | None:
        """Wake the loop to start the ready ops, and return any interrupt. The lock is not held."""
        interrupt = None
        if self.own_thread is not None and self._has_started.acquire(False):
            try:
                interrupt = self.own_thread.start(self.scheduler.lock.guard, self.run_loop)
            except NoThreadError as error:
                self._has_started.release()
                reason = f"no thread could be started for async ops: {error}"
                return self.scheduler.lock.update(self.fail_all, reason)
        later = retry_on_interrupt(self.wake_loop)
        return interrupt if later is None else later

    def run_loop(self) -> None:
        """Run a loop on this executor's own thread."""
        raise NotImplementedError

    def wake_loop(self) -> None:
        """Make the loop call `start_all`. This must be safe to repeat."""
        raise NotImplementedError

    def start_all(self) -> list[OpNode]:
        ops = []
        while (op := self._ready.take()) is not None:
            self.scheduler.start(op)
            ops.append(op)
        return ops

    def fail_all(self, reason: str) -> None:
        for op in self.start_all():
            self.scheduler.finish(op, raised(op.spec, EngineError(reason)))

    def finish(self, op: OpNode, failure: Failure | None, is_cancelled: bool) -> None:
        if is_cancelled:
            finish_cancelled(op)
        else:
            self.scheduler.finish(op, failure)


def call_through_interrupts(fn: Callable[..., object], *args: object) -> None:
    """Call `fn` until it returns, and only then raise any interrupt."""
    raise_if_any(retry_on_interrupt(fn, *args))
