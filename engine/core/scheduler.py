"""Moves ops from push to finish.

The scheduler's state is the graph, the epochs, the counters and the unreported failures, all under
one lock. Its policy is short. An op is blocked until its predecessors release it. If an input has
then failed, the op is skipped. Otherwise it goes to its executor, which calls `start`, perhaps
`launch`, and `finish`. The op retires from the graph once its predecessors have.

Whatever a change unblocks is dealt with by `drain` before the lock is released. Methods need the
lock unless they say otherwise.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from ..runtime.cpython import INTERPRETED, gc_track, gc_untrack, require_stack
from ..runtime.interrupts import retry_on_interrupt
from .access import WRITE, Use, VarNode, new_var_node
from .counters import BackPressure, Counters
from .deadlock import add_cycle_failure, fence_in_cycle
from .epochs import AllFence, Epochs
from .errors import captured_error, closed_error
from .failures import Failure, UnreportedFailures, by_push_order, raised
from .fences import Fence
from .graph import DependencyGraph
from .interfaces import Executor, Listener, Observer, OpSet, Targets
from .lock import Lock, raise_if_any
from .node import OpNode, Outcome
from .phases import (
    AWAITING_COMPLETION,
    ENDED,
    ENDED_AFTER_LAUNCH,
    IN_FLIGHT,
    IN_FUNCTION,
    LAUNCHED,
    NOT_RUN,
    QUEUED,
)
from .retirement import Retirement
from .scope import Scope
from .seeds import SeedSequence
from .thread_state import ThreadState

if TYPE_CHECKING:
    from collections.abc import Callable

    from .waiter import InlineRunner


class Sink(Protocol):
    """Takes pushes in place of the scheduler, as a capture does."""

    def accept(self, op: OpNode, thread: ThreadState) -> bool: ...


class FenceHook(Protocol):
    """Knows where data lives, and fetches what a wait must find in this process."""

    def intercept(self, fence: Fence) -> bool:
        """Return whether the hook will call `finish` for this ready fence. The lock is held."""


class Scheduler:
    def __init__(self, max_pending: int | None, seed: int) -> None:
        self.lock = Lock()
        self.graph = DependencyGraph()
        self.epochs = Epochs(self, self.graph)
        self.unreported = UnreportedFailures()
        self.counters = Counters()
        self.back_pressure = BackPressure(self.counters, max_pending)
        self.retirement = Retirement(
            self.lock, self.graph, self.epochs, self.unreported, self.counters, self.back_pressure
        )
        self._seeds = SeedSequence(seed)
        self.closing = False  # Only ops and callbacks may push.
        self.closed = False
        self._has_deleted = False  # Until this is set, no variable is deleted.
        self.cancelling = False  # After Ctrl-C, new ops are cancelled as they come.
        self.cancelled_before = 0  # `cancel_pending` has seen the ops with a lower seq.

        # Other parts of the engine plug in here.
        self.engine_ref: Callable[[], Any] = lambda: None
        self.inline_runner: InlineRunner | None = None
        self.fence_hook: FenceHook | None = None
        self.observer: Observer | None = None
        self.nonblocking_threads: list[ThreadState] = []  # Ops may need these threads to run.

    # These methods take an op from its push to its executor.

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        """Take the lock and link `op`, or return False if the pusher must first wait for room."""
        lock = self.lock
        if thread.lock is not None:
            self.check(op, thread)
            lock.update(self._link_late, op)
            return True
        interrupt = None
        try:
            if lock.acquire(thread):
                if not (self.is_refused(op, thread) or self.must_wait(op, thread)):
                    self.link(op)
                interrupt = lock.release(thread)
        except BaseException as error:
            lock.fail(error)
            raise
        if interrupt is not None:
            raise_if_any(interrupt)
        if op.seq < 0:
            self.check(op, thread)
        return op.seq >= 0

    def must_wait(self, op: OpNode, thread: ThreadState) -> bool:
        return self.back_pressure.is_full() and op.spec.is_op and self.may_block(thread)

    def may_block(self, thread: ThreadState) -> bool:
        """Whether a push may block this thread. It may not if ops could need the thread."""
        is_outside = thread.scope is None and thread.blocking_hook is None
        return is_outside and thread not in self.nonblocking_threads

    def is_refused(self, op: OpNode, thread: ThreadState) -> bool:
        is_closed = self._is_closed_to(op, thread)
        return is_closed or (self._has_deleted and deleted_use(op.uses) is not None)

    def check(self, op: OpNode, thread: ThreadState) -> None:
        """Raise the reason for which `op` is refused, if it is. This does not need the lock."""
        self.lock.refuse_if_broken()
        require_stack()
        if self._is_closed_to(op, thread):
            raise closed_error()
        if (use := deleted_use(op.uses)) is not None:
            raise deleted_error(op, use)

    def _is_closed_to(self, op: OpNode, thread: ThreadState) -> bool:
        return (self.closed or (self.closing and thread.scope is None)) and op.spec.is_counted

    def _link_late(self, op: OpNode) -> None:
        """Link an op that a finaliser or signal handler pushed while its thread held a lock.

        That push has already returned, so if the engine refuses the op, the op fails.
        """
        if self.is_refused(op, self.lock.held_by()):
            error: Exception = closed_error()
            if deleted_use(op.uses) is not None:  # Formatting its name would run signal handlers.
                error = ValueError("a variable of the op has been deleted")
            self._set_failure(op, raised(op.spec, error))
            self.lock.drop((op.call, op.targets))
            op.call = op.targets = None
            op.drop_uses()
        self.link(op)

    def link(self, op: OpNode) -> None:
        thread = self.lock.held_by()
        targets: Targets | None = op.targets
        if targets is not None:
            targets.resolve(op)
        if self.observer is not None:
            self.observer.pushed(op)
        if not op.spec.is_op and isinstance(op, Fence):
            self.graph.link_fence(op)
        else:
            is_cancelled = self._admit(op, thread)
            self.graph.link(op)
            if op.blockers and op.scope is not self.epochs.open:
                self._break_cycles(op)
            is_clean_up = op.spec.no_skip or (thread.op is not None and thread.op.spec.no_skip)
            if is_cancelled and not is_clean_up:
                self.retirement.cancel(op)
        self.drain()

    def _admit(self, op: OpNode, thread: ThreadState) -> bool:
        """Count the op and add it to its sets. Return whether it must be cancelled."""
        op.scope = self.epochs.enter(thread.scope)
        gc_untrack(op.outcome)
        if op.call is not None:
            gc_untrack(op.call.context_vars)
        if op.spec.is_op:
            op.seeds = self._seeds_of(thread.op)
            op.seed_index = op.seeds.number(() if op.run is None else op.run.resources)
            if op.bulk is not None and (join := op.bulk.join) is not None:
                op.bulk.join = None  # The block holds its last op, so this would form a cycle.
                join(op)
        elif op.spec.kind == "delete" and op.uses is not None:
            op.uses.var.deleted = self._has_deleted = True
        if op.spec.is_counted:
            self.counters.unfinished += 1
            self.counters.pushes_since_start += 1
        return _join_set(op.batch, op) | _join_set(op.group, op) | self.cancelling

    def _seeds_of(self, parent: OpNode | None) -> SeedSequence:
        if parent is None or parent.spec.owner is not self or parent.seeds is None:
            return self._seeds
        run = parent.run_state()
        if run.child_seeds is None:
            run.child_seeds = parent.seeds.spawn(parent.seed_index)
        return run.child_seeds

    def _break_cycles(self, op: OpNode) -> None:
        if (cycle := fence_in_cycle(self.graph, self.epochs, op)) is not None:
            self.lock.defer(partial(self._explain_cycle, op, *cycle))

    def _explain_cycle(self, op: OpNode, fence: Fence, path: list[OpNode]) -> BaseException | None:
        """This runs without the lock."""
        failures: list[Failure] = []
        interrupt = retry_on_interrupt(add_cycle_failure, fence, path, failures)
        later = self.lock.update(self._fail_fence, op, fence, failures[-1])
        return interrupt if later is None else later

    def _fail_fence(self, op: OpNode, fence: Fence, failure: Failure) -> None:
        if fence.blockers:  # Otherwise another thread has ended the fence in the meantime.
            self.end(fence, failure)
            self.graph.withdraw(fence)
        if op.blockers:
            self._break_cycles(op)
        self.drain()

    def drain(self) -> None:
        """Send each unblocked op to its executor or, if it has nothing to run, retire it."""
        if self.graph.unblocked.size:  # Only this test is inlined.
            self._drain()

    def _drain(self) -> None:
        while self.graph.unblocked.size:
            op = self.graph.unblocked.pop()
            if not op.phase.has_ended:
                self._dispatch(op)
            if op.phase.has_ended and not op.predecessors and not op.phase.is_retired:
                self.retirement.retire(op, self.observer)

    def _dispatch(self, op: OpNode) -> None:
        if op.call is None:
            hook = self.fence_hook
            if hook is None or not isinstance(op, Fence) or not hook.intercept(op):
                op.move_to(NOT_RUN)
            return
        causes = self.retirement.input_failures(op)
        if causes:
            if not op.spec.no_skip:
                op.failures = causes
                op.move_to(NOT_RUN)
                return
            first = min(causes, key=by_push_order)
            is_stale = first.is_reported() or first.error is None
            op.run_state().input_error = first if is_stale else first.error
        if self.observer is not None:
            self.observer.ready(op)
        op.move_to(QUEUED)
        executor: Executor | None = op.executor
        assert executor is not None
        executor.submit(op)

    # Executors call these methods to say how far an op has come.

    def start(self, op: OpNode) -> None:
        if INTERPRETED:
            self.lock.held_by()
        op.move_to(IN_FUNCTION)
        self.counters.running += 1
        self.counters.pushes_since_start = 0
        if self.observer is not None:
            self.observer.started(op)

    def await_completion(self, op: OpNode) -> None:
        """Note that a ``push_async`` function has returned, perhaps after completing its op."""
        if op.phase is IN_FUNCTION:
            op.move_to(AWAITING_COMPLETION)

    def complete(self, op: OpNode, failure: Failure | None) -> None:
        """Finish the op, or hand it to its job.

        Call this when the function has returned or, after ``push_async``, when the op is completed.
        """
        if op.job is None:
            self.finish(op, failure)
        elif not op.phase.has_ended:
            op.job.hand_over(op, failure)

    def launch(self, op: OpNode, may_release: bool) -> None:
        """Note that the op's work is queued in its domain, where successors can queue behind it."""
        op.move_to(IN_FLIGHT)
        # An op clears the failure of what it overwrites only as it finishes.
        may_release = may_release and not self.graph.writes_failed_variable(op)
        if may_release and (op.targets is None or op.targets.launch(op)):
            op.move_to(LAUNCHED)
            self.graph.launch(op)
            self.drain()

    def finish(self, op: OpNode, failure: Failure | None) -> None:
        """Note that the op's work is over. The op retires as soon as its predecessors have."""
        if op.phase.has_ended:
            return  # Its device has failed, or it has run on in a forked child.
        self.end(op, failure)
        if not op.predecessors:
            self.retirement.retire(op, self.observer)
            self.drain()

    def end(self, op: OpNode, failure: Failure | None) -> None:
        if failure is not None:
            self._set_failure(op, failure)
        if op.phase.is_running and not op.phase.has_ended:
            op.move_to(ENDED_AFTER_LAUNCH if op.phase.is_launched else ENDED)
        elif not op.phase.has_ended:
            op.move_to(NOT_RUN)

    def finish_unrun(self, op: OpNode, failure: Failure | None) -> None:
        """Finish an op that started but could not run, perhaps because a target has failed."""
        if op.targets is not None and not op.phase.has_ended:
            op.failures = op.targets.input_failures(op)
        self.finish(op, failure)

    def _set_failure(self, op: OpNode, failure: Failure) -> None:
        op.run_state().failure = failure
        if op.outcome is not None:
            op.outcome._error = failure.error
            op.outcome._traceback = failure.traceback

    # These methods serve waits and the other parts of the engine.

    def withdraw(self, fence: Fence) -> None:
        """Drop the fence of a wait that has given up."""
        if fence.blockers:
            self.graph.withdraw(fence)
            self.drain()

    def release_hold(self, scope: Scope) -> None:
        self.epochs.leave(scope)
        self.drain()

    def clear_all_failures(self, listener: Listener) -> None:
        """Start a new generation, and notify `listener` when all the older ops have finished."""
        self.graph.generation += 1
        fence = self.fence_for_all()
        fence.listeners = {listener: None}
        self.link(fence)

    def fence_for_all(self) -> AllFence:
        """Make a fence, but do not link it. This does not need the lock."""
        return AllFence(self.epochs, self.unreported)

    def reseed(self, seed: int) -> None:
        self._seeds = SeedSequence(seed)

    def close_if_idle(self) -> bool:
        self.closed = self.closed or not self.epochs.open.unfinished
        return not self.epochs.open.unfinished

    def result_var(self, op: OpNode) -> VarNode:
        """Return the variable that stands for `op` as a target. `Lock.read` may call this."""
        return op.result_var or self._new_result_var(op)

    def _new_result_var(self, op: OpNode) -> VarNode:
        var = new_var_node(self, op.spec.name, True)
        var.is_result, var.version_seq = True, op.seq
        var.deleted = op.phase.is_captured  # Only the op's own capture then accepts the variable.
        self._has_deleted |= var.deleted
        if op.phase.is_retired:
            var.failures = op.failures
        elif op.outcome is not None or not op.phase.is_captured:
            var.record(WRITE, op)
        op.result_var = var
        return var

    def mark_reported(self, failures: tuple[Failure, ...] | None) -> list[Failure]:
        return self.unreported.mark_reported(failures, self.graph.pushes)

    def swap_outcome(self, op: OpNode, outcome: Outcome | None) -> Outcome | None:
        """Replace the node's reference to its handle, and return the old handle.

        A caller takes the handle away and gives it back to find out whether anyone else holds it.
        """
        old, op.outcome = op.outcome, None if op.phase.is_done else outcome
        gc_track(old)
        return old


def scheduler_of(op: OpNode) -> Scheduler:
    return op.spec.owner  # type: ignore[return-value]


def _join_set(members: OpSet | None, op: OpNode) -> bool:
    return members is not None and members.admit(op)


def deleted_use(use: Use | None) -> Use | None:
    """Return the first use of a deleted variable, or of a captured Op, in a chain of uses."""
    while use is not None and not use.var.deleted:
        use = use.next
    return use


def deleted_error(op: OpNode, use: Use) -> Exception:
    if use.var.is_result:
        return captured_error(use.var.name)
    prefix = f"{use.mode.keyword}: " if op.spec.is_op else ""
    name = "" if use.var.name is None else f" {use.var.name!r}"
    return ValueError(f"{prefix}the variable{name} has been deleted")
