"""What the serial and shuffle lanes share: they have no threads, and run ops on the caller's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.deadlock import upstream
from ..core.failures import Failure
from ..core.lock import ThreadState
from ..core.node import OpNode
from ..core.ready import ReadyQueue
from ..core.scheduler import Scheduler
from ..core.seams import Waiter
from .host import HostLane

if TYPE_CHECKING:
    from collections.abc import Container


class Errand:
    """What a wait inside an op needs to have run."""

    def __init__(self, needs: Container[OpNode], ready: ReadyQueue, pushes: int) -> None:
        self.needs = needs
        self.ready = ready
        self.pushes = pushes  # when `needs` was worked out


class InlineLane(HostLane):
    """Methods need the lock, but for `run_for` and `run_next`."""

    def __init__(self, scheduler: Scheduler) -> None:
        HostLane.__init__(self, scheduler)
        self.after_fork()

    def after_fork(self) -> None:
        self._errands: dict[Waiter, Errand] = {}
        self._sleepers: dict[Waiter, None] = {}

    def describe(self) -> str:
        return "worker"

    def new_queue(self) -> ReadyQueue:
        raise NotImplementedError

    def offer(self, op: OpNode, thread: ThreadState) -> None:
        """Keep a ready op for `take`."""
        raise NotImplementedError

    def take(self, thread: ThreadState) -> OpNode | None:
        raise NotImplementedError

    def annotate(self, error: BaseException) -> None:
        """An op has raised `error`. Without the lock."""

    def may_run(self, thread: ThreadState) -> bool:
        return True

    def set_running(self, thread: ThreadState, running: bool) -> None:
        """`thread` enters or leaves an op."""

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        self.offer(op, thread)
        for errand in self._errands.values():
            if op in errand.needs:
                errand.ready.add(op)
        self.ring_sleepers(thread)

    def ring_sleepers(self, thread: ThreadState) -> None:
        if self._sleepers:
            thread.duties.extend([waiter.ring for waiter in self._sleepers])
            self._sleepers.clear()

    def dismiss(self, waiter: Waiter) -> None:
        self._errands.pop(waiter, None)
        self._sleepers.pop(waiter, None)

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        return self.run_next(waiter, thread)

    def run_next(self, waiter: Waiter | None, thread: ThreadState) -> bool:
        lock = self.scheduler.lock
        lock.acquire(thread)
        try:
            op = self._choose(waiter, thread)
            if op is None:
                return False
            self.set_running(thread, True)
            self.begin(op, thread)
        finally:
            lock.release(thread)
        failure: Failure | None = self.run(op, thread)
        interrupt = None if failure is None else failure.error
        if interrupt is not None:
            self.annotate(interrupt)
        lock.acquire(thread)
        try:
            self.set_running(thread, False)
            self.conclude(op, failure, thread)
            if failure is not None and isinstance(interrupt, KeyboardInterrupt):
                self.scheduler.claim((failure,))  # propagating it is its report
                failure.forget_error()
                raise interrupt
        finally:
            interrupt = None  # this frame is in its traceback
            lock.release(thread)
        return True

    def _choose(self, waiter: Waiter | None, thread: ThreadState) -> OpNode | None:
        if waiter is not None and waiter.over:
            return None
        if not self.may_run(thread):
            op = None
        elif waiter is not None and waiter.ops:
            op = self._choose_inside_op(waiter, thread)
        else:
            op = self.take(thread)
        if op is None and waiter is not None:
            self._sleepers[waiter] = None
            waiter.known_to_lane = True
        return op

    def _choose_inside_op(self, waiter: Waiter, thread: ThreadState) -> OpNode | None:
        """An op run now sits on top of the waiting one, and would deadlock by waiting for it.

        So run what the wait needs. If it hangs on an async op, any op might be the one to complete
        that: try the rest, but only after a pause.
        """
        errand = self._errands.get(waiter)
        op = None if errand is None else errand.ready.take()
        if op is None and (errand is None or errand.pushes != self.scheduler.graph.pushes):
            op = self._plan(waiter).ready.take()
        if op is None and waiter.stalled:
            op = self.take(thread)
        return op

    def _plan(self, waiter: Waiter) -> Errand:
        assert waiter.target is not None
        needs = upstream(waiter.target)
        errand = Errand(needs, self.new_queue(), self.scheduler.graph.pushes)
        for op in needs:
            if op.queued and op.lane is self:
                errand.ready.add(op)
        self._errands[waiter] = errand
        return errand
