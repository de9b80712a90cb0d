"""The base of the serial and shuffle modes, which run ops on the threads that call the engine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from ..core.deadlock import upstream
from ..core.failures import Failure
from ..core.lock import Lock, raise_if_any
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.thread_state import ThreadState
from ..core.waiter import Waiter
from .host import HostExecutor

if TYPE_CHECKING:
    from ..core.thread_state import Deferred


class OpQueue(Protocol):
    def add(self, op: OpNode) -> None: ...

    def take(self) -> OpNode | None:
        """Remove and return an op that is still queued, if there is one."""


class TaskWaiter(Waiter):
    """An async task that waits.

    All the tasks of one event loop can run the same ops, so it is enough to wake one of them.
    """

    def __init__(self, lock: Lock, target: OpNode | None, wake: Deferred, loop: int) -> None:
        Waiter.__init__(self, lock, target, wake, False)
        self.loop = loop  # This is the id of the task's event loop.


class WaitPlan:
    """The ops that must run before a wait inside an op can end."""

    def __init__(self, ready: OpQueue, pushes: int) -> None:
        self.ready = ready
        self.blocked: list[OpNode] = []  # These were not ready when the plan was made.
        self.pushes = pushes  # The engine had had this many pushes when the plan was made.


class InlineExecutor(HostExecutor):
    """An executor without threads, which is also an `InlineRunner` and a `Service`.

    Methods that belong to neither of those two interfaces need the lock, unless they say otherwise.
    """

    def __init__(self, scheduler: Scheduler) -> None:
        HostExecutor.__init__(self, scheduler)
        self.after_fork()

    def after_fork(self) -> None:
        self._plans: dict[Waiter, WaitPlan] = {}
        # This maps each blocked op in a plan to the waiters that need it.
        self._needed_by: dict[OpNode, dict[Waiter, None]] = {}
        self._sleepers: dict[Waiter, None] = {}  # These waiters are threads.
        # The keys are the ids of event loops.
        self._sleeping_tasks: dict[int, dict[Waiter, None]] = {}

    def stop(self) -> None:
        """There is no thread to stop."""

    def join(self) -> None:
        """There is no thread to wait for."""

    def count_threads(self) -> int:
        return 0

    def describe(self) -> str:
        return "worker"

    def new_queue(self) -> OpQueue:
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
        """Note that `thread` enters or leaves an op."""

    def submit(self, op: OpNode) -> None:
        self.offer(op)
        for waiter in self._needed_by.pop(op, ()):
            self._plans[waiter].ready.add(op)
            if isinstance(waiter, TaskWaiter):
                self.scheduler.lock.defer(waiter.wake)
        self.wake_sleepers()

    def wake_sleepers(self) -> None:
        while self._sleepers:
            self.scheduler.lock.defer(self._sleepers.popitem()[0].wake)
        if self._sleeping_tasks:
            for loop in list(self._sleeping_tasks):
                self._wake_one_task(loop)

    def _wake_one_task(self, loop: int) -> None:
        tasks = self._sleeping_tasks.get(loop)
        if tasks:
            self.scheduler.lock.defer(tasks.popitem()[0].wake)
        if not tasks:
            self._sleeping_tasks.pop(loop, None)

    def remove_waiter(self, waiter: Waiter) -> None:
        self._drop_plan(waiter)
        self._sleepers.pop(waiter, None)
        if isinstance(waiter, TaskWaiter):
            self._sleeping_tasks.get(waiter.loop, {}).pop(waiter, None)
            # This task may have been woken for ops that it has left unrun.
            self._wake_one_task(waiter.loop)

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
        is_interrupted = (
            failure is not None
            and issubclass(type(failure.error), KeyboardInterrupt)
            and not thread.is_guarded  # No caller could receive it there, so a wait reports it.
        )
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
            if isinstance(waiter, TaskWaiter):
                self._sleeping_tasks.setdefault(waiter.loop, {})[waiter] = None
            else:
                self._sleepers[waiter] = None
            waiter.is_known_to_runner = True
        return op

    def _choose_inside_op(self, waiter: Waiter, thread: ThreadState) -> OpNode | None:
        """Choose an op to run during a wait inside another op.

        The chosen op runs on the same stack, so it would deadlock if it waited for the op below it.
        This therefore prefers the ops that the wait needs. But the wait may depend on a
        ``push_async`` op, which any other op might complete. So once the wait has stalled, other
        ops are run too.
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
        self._drop_plan(waiter)
        plan = self._plans[waiter] = WaitPlan(self.new_queue(), self.scheduler.graph.pushes)
        for op in upstream(self.scheduler.graph, waiter.target):
            if op.phase.is_queued and op.executor is self:
                plan.ready.add(op)
            elif op.phase.is_pending and op.executor is self:
                plan.blocked.append(op)
                self._needed_by.setdefault(op, {})[waiter] = None
        return plan

    def _drop_plan(self, waiter: Waiter) -> None:
        plan = self._plans.pop(waiter, None)
        for op in () if plan is None else plan.blocked:
            if op in self._needed_by:
                del self._needed_by[op][waiter]
                if not self._needed_by[op]:
                    del self._needed_by[op]


def _keep_interrupt(error: BaseException | None, interrupts: list[BaseException | None]) -> None:
    if error is not None:
        interrupts[:] = [error]
