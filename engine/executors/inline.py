"""What the serial and shuffle modes share: they have no threads, and run ops on the caller's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..core.deadlock import upstream
from ..core.failures import Failure
from ..core.lock import Lock, ThreadState, raise_if_any
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.waiter import Waiter
from .host import HostExecutor
from .ready import ReadyQueue

if TYPE_CHECKING:
    from collections.abc import Container


class WaitPlan:
    """The ops that a wait inside an op needs to have run."""

    def __init__(self, needs: Container[OpNode], ready: ReadyQueue, pushes: int) -> None:
        self.needs = needs
        self.ready = ready
        self.pushes = pushes  # There had been this many when `needs` was worked out.


class InlineExecutor(HostExecutor):
    """It is also an `InlineRunner` and a `Service`. Its other methods need the lock."""

    def __init__(self, scheduler: Scheduler) -> None:
        HostExecutor.__init__(self, scheduler)
        self.after_fork()

    def after_fork(self) -> None:
        self._plans: dict[Waiter, WaitPlan] = {}
        self._sleepers: dict[Waiter, None] = {}

    def stop(self) -> None:
        """There is no thread to stop."""

    def join(self) -> None:
        """There is no thread to wait for."""

    def count_threads(self) -> int:
        return 0

    def describe(self) -> str:
        return "worker"

    def new_queue(self) -> ReadyQueue:
        raise NotImplementedError

    def offer(self, op: OpNode) -> None:
        """Keep a ready op for `take`."""
        raise NotImplementedError

    def take(self, thread: ThreadState) -> OpNode | None:
        raise NotImplementedError

    def drain_on_drop(self) -> None:
        raise NotImplementedError

    def may_run(self, thread: ThreadState) -> bool:
        return True

    def set_running(self, thread: ThreadState, is_running: bool) -> None:
        """`thread` enters or leaves an op."""

    def submit(self, op: OpNode) -> None:
        self.offer(op)
        for plan in self._plans.values():
            if op in plan.needs:
                plan.ready.add(op)
        self.wake_sleepers()

    def wake_sleepers(self) -> None:
        while self._sleepers:
            self.scheduler.lock.defer(self._sleepers.popitem()[0].wake)

    def remove_waiter(self, waiter: Waiter) -> None:
        self._plans.pop(waiter, None)
        self._sleepers.pop(waiter, None)

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        interrupts: list[BaseException | None] = []
        ran = self.run_next(waiter, thread, interrupts)
        raise_if_any(interrupts.pop() if interrupts else None)
        return ran

    def run_next(
        self, waiter: Waiter | None, thread: ThreadState, interrupts: list[BaseException | None]
    ) -> bool:
        """Take the lock and run one op, if there is one. Any interrupt goes into `interrupts`."""
        lock: Lock = self.scheduler.lock
        outer, outer_scope, op = thread.op, thread.scope, None
        try:
            if lock.acquire(thread):
                op = self._choose(waiter, thread)
                if op is not None:
                    self.set_running(thread, True)
                    self.begin(op, thread)
                _keep_interrupt(lock.release(thread), interrupts)
            if op is not None:
                self._finish(op, self.run(op, thread), thread, interrupts)
        except BaseException as error:
            lock.fail(error)
            raise
        finally:
            if lock.error is not None:
                thread.op, thread.scope = outer, outer_scope
        return op is not None

    def _finish(
        self,
        op: OpNode,
        failure: Failure | None,
        thread: ThreadState,
        interrupts: list[BaseException | None],
    ) -> None:
        lock: Lock = self.scheduler.lock
        is_interrupted = failure is not None and issubclass(type(failure.error), KeyboardInterrupt)
        if failure is not None:
            _keep_interrupt(failure.error if is_interrupted else failure.interrupt, interrupts)
        if lock.acquire(thread):
            self.set_running(thread, False)
            self.end(op, failure, thread)
            if failure is not None and is_interrupted:
                self.scheduler.mark_reported((failure,))  # Propagating the error reports it.
                lock.drop(failure.traceback)
                failure.forget_error()
            _keep_interrupt(lock.release(thread), interrupts)

    def _choose(self, waiter: Waiter | None, thread: ThreadState) -> OpNode | None:
        if waiter is not None and waiter.is_over:
            return None
        if not self.may_run(thread):
            op = None
        elif waiter is not None and waiter.ops:
            op = self._choose_inside_op(waiter, thread)
        else:
            op = self.take(thread)
        if op is None and waiter is not None:
            self._sleepers[waiter] = None
            waiter.is_known_to_runner = True
        return op

    def _choose_inside_op(self, waiter: Waiter, thread: ThreadState) -> OpNode | None:
        """An op run now sits on top of the waiting op, and would deadlock by waiting for that.

        So run what the wait needs. If it hangs on a ``push_async`` op, any other op might be the
        one to complete that. Those are tried too, but only after a pause.
        """
        plan = self._plans.get(waiter)
        op = None if plan is None else plan.ready.take()
        if op is None and (plan is None or plan.pushes != self.scheduler.graph.pushes):
            op = self._plan(waiter).ready.take()
        if op is None and waiter.is_stalled:
            op = self.take(thread)
        return op

    def _plan(self, waiter: Waiter) -> WaitPlan:
        assert waiter.target is not None
        needs = upstream(self.scheduler.graph, waiter.target)
        plan = WaitPlan(needs, self.new_queue(), self.scheduler.graph.pushes)
        for op in needs:
            if op.phase.is_queued and op.executor is self:
                plan.ready.add(op)
        self._plans[waiter] = plan
        return plan


def _keep_interrupt(error: BaseException | None, interrupts: list[BaseException | None]) -> None:
    if error is not None:
        interrupts[:] = [error]
