"""Runs one op at a time in a random legal order, and only while somebody waits."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from random import Random

from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode
from ..core.ready import ReadyQueue
from ..core.scheduler import Scheduler
from .inline import InlineLane


class Bag(ReadyQueue):
    """A queue that gives its ops back in random order."""

    def __init__(self, random: Random) -> None:
        ReadyQueue.__init__(self)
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
            if op.queued:
                return op
        return None


class ShuffleLane(InlineLane):
    def __init__(self, scheduler: Scheduler, seed: int) -> None:
        self._seed = seed
        self._random = Random(seed)
        self._ready = Bag(self._random)
        self._orphaned = False
        InlineLane.__init__(self, scheduler)

    def after_fork(self) -> None:
        InlineLane.after_fork(self)
        self._running: list[ThreadState] = []  # one thread, once for each op on its stack
        self._draining = False

    def stop(self) -> None:
        self._ready = Bag(self._random)  # stale entries would form a cycle that is never collected

    def new_queue(self) -> ReadyQueue:
        return Bag(self._random)

    def offer(self, op: OpNode, thread: ThreadState) -> None:
        self._ready.add(op)
        if self._orphaned:
            self.orphan()

    def take(self, thread: ThreadState) -> OpNode | None:
        op = self._ready.take()
        if op is None:
            self._draining = False
        return op

    def annotate(self, error: BaseException) -> None:
        with suppress(Exception):  # a frozen exception takes no notes
            error.add_note(
                f"in shuffle mode with seed={self._seed}; if serial mode works, an op uses "
                "something that it does not declare, such as a global: pass it as an argument"
            )

    def may_run(self, thread: ThreadState) -> bool:
        return not self._running or self._running[-1] is thread

    def set_running(self, thread: ThreadState, running: bool) -> None:
        if running:
            self._running.append(thread)
        elif self._running:  # not after a fork inside the op
            self._running.pop()
            self.ring_sleepers(thread)
            if self._orphaned:
                self.orphan()

    def orphan(self) -> None:
        self._orphaned = True
        if not self._draining and not self._running:
            self._draining = True
            thread = this_thread()
            thread.backlog.append(partial(self._drain, thread))

    def _drain(self, thread: ThreadState) -> None:
        while self.run_next(None, thread):
            pass
