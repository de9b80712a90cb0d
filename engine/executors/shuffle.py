"""Runs one op at a time in a random legal order, and only while somebody waits."""

from __future__ import annotations

from random import Random

from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.thread_state import ThreadState, this_thread
from .inline import InlineExecutor


class RandomQueue:
    """A queue that gives its ops back in random order."""

    def __init__(self, random: Random) -> None:
        self._random = random
        self._ops: list[OpNode] = []

    def add(self, op: OpNode) -> None:
        self._ops.append(op)

    def take(self) -> OpNode | None:
        ops = self._ops
        while ops:
            # random() is the one method whose sequence Python keeps from version to version.
            index = int(self._random.random() * len(ops))
            ops[index], ops[-1] = ops[-1], ops[index]
            op = ops.pop()
            if op.phase.is_queued:
                return op
        return None


class ShuffleExecutor(InlineExecutor):
    def __init__(
        self,
        scheduler: Scheduler,
        seed: int,
        random: Random | None = None,
        ready: RandomQueue | None = None,
    ) -> None:
        self._seed = seed
        self.random = random or Random(seed)
        self._ready = ready or RandomQueue(self.random)
        self._is_dropped = False
        InlineExecutor.__init__(self, scheduler)

    def after_fork(self) -> None:
        InlineExecutor.after_fork(self)
        self._running: list[ThreadState] = []  # One thread is listed once for each op on its stack.
        self._is_draining = False

    def stop(self) -> None:
        # Stale entries would form a cycle that is never collected.
        self.scheduler.lock.read(self._ready._ops.clear)

    def new_queue(self) -> RandomQueue:
        return RandomQueue(self.random)

    def offer(self, op: OpNode) -> None:
        self._ready.add(op)
        if self._is_dropped:
            self.drain_on_drop()

    def take(self, thread: ThreadState) -> OpNode | None:
        op = self._ready.take()
        if op is None:
            self._is_draining = False
        return op

    def explain(self, error: BaseException) -> None:
        InlineExecutor.explain(self, error)
        error.add_note(
            f"in shuffle mode with seed={self._seed}; if serial mode works, an op uses "
            "something that it does not declare, such as a global: pass it as an argument"
        )

    def may_run(self, thread: ThreadState) -> bool:
        return not self._running or self._running[-1] is thread

    def set_running(self, thread: ThreadState, is_running: bool) -> None:
        if is_running:
            self._running.append(thread)
        elif self._running:  # A fork inside the op has emptied the list.
            self._running.pop()
            self.wake_sleepers()
            if self._is_dropped:
                self.drain_on_drop()

    def drain_on_drop(self) -> None:
        self._is_dropped = True
        if not self._is_draining and not self._running:
            self._is_draining = True
            self.scheduler.lock.defer_inline(self._drain)

    def _drain(self) -> BaseException | None:
        interrupts: list[BaseException | None] = []
        while self.run_next(None, this_thread(), interrupts):
            pass
        return interrupts.pop() if interrupts else None
