"""Moves ops from push to finish.

An op is *pending* until its blockers are gone. Then, if an input has failed, it is *skipped*;
otherwise it goes to its lane, which calls `start`, perhaps `launch`, and `finish`. Whatever that
unblocks is dealt with before the lock is released, so between calls the graph is always settled.

Methods need the lock unless they say otherwise. None runs the user's code: that is left to the
calling thread, as a chore for after the unlock.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ...ctx.errors import EngineError
from .collector import hide, reveal
from .deadlock import fence_in_cycle
from .epochs import Epochs
from .errors import LOGGER, closed_error, refusal
from .failures import Failure, Ledger, by_push_order, merge, raised
from .graph import Graph
from .interpreter import copy_of
from .lineage import Lineage
from .lock import Lock, ThreadState, this_thread
from .node import FenceNode, OpNode, Use, VarNode
from .scope import Scope
from .seams import Lane, Observer, Resolver, Sink
from .tally import Tally

if TYPE_CHECKING:
    from collections.abc import Callable


class Scheduler(Sink):
    def __init__(self, max_pending: int | None, seed: int) -> None:
        self.lock = Lock()
        self.graph = Graph()
        self.ledger = Ledger()
        self.epochs = Epochs(self, self.graph, 0)
        self.tally = Tally(max_pending)
        self.lineage = Lineage(seed)
        self.host_lane = Lane()  # which may run ops on a waiting thread
        self.fence_lane: Lane | None = None  # which has the last word on each fence
        self.resolver = Resolver()
        self.front: Callable[[], Any] = lambda: None  # a weak reference to the Engine
        self.observer: Observer | None = None
        self.closing = False  # only ops and callbacks may push
        self.closed = False
        self.cancelling = False  # after Ctrl-C, new ops are cancelled as they come
        self.has_groups = False
        self.has_captures = False
        self.loop_threads: list[ThreadState] = []  # whose event loops run ops or groups

    # From the push to the lane

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        if thread.locked:
            self.check(op, thread)
            thread.duties.append(partial(self.lock.call, self._link_late, op, thread))
            return True
        self.lock.acquire(thread)
        try:
            self.check(op, thread)
            if self.must_wait(op, thread):
                return False
            self.link(op, thread)
            return True
        finally:
            self.lock.release(thread)

    def must_wait(self, op: OpNode, thread: ThreadState) -> bool:
        if self.tally.unfinished < self.tally.max_pending:
            return False
        if op.kind != "op" or thread in self.loop_threads:
            return False
        return thread.scope is None and thread.worker_of is None

    def check(self, op: OpNode, thread: ThreadState) -> None:
        if (self.closed or (self.closing and thread.scope is None)) and self._is_users(op):
            raise closed_error()
        use: Use | None = op.uses
        while use is not None:
            if use.var.deleted:
                raise refusal(op, use)
            use = use.next

    def _link_late(self, op: OpNode, thread: ThreadState) -> None:
        """Link a push that interrupted the engine. Its caller is gone, so an error fails the op."""
        try:
            self.check(op, thread)
        except (EngineError, ValueError) as error:
            op.drop_uses()
            op.claims = None
            self.fail(op, raised(op, error))
        self.link(op, thread)

    def link(self, op: OpNode, thread: ThreadState) -> None:
        if op.claims is not None:
            self.resolver.resolve(op)
        if self.observer is not None:
            self.observer.pushed(op)
        cancelled = False
        if type(op) is FenceNode:
            fence = op
            if fence.for_all:
                self.epochs.watch(fence)
            elif fence.group is not None:
                fence.group.watch(fence)
            self.graph.link_fence(fence)
        else:
            cancelled = self._admit(op, thread)
            self.graph.link(op)
        if op.blockers and op.scope is not None and op.scope is not self.epochs.open:
            self._break_cycles(op)
        if cancelled and not (op.no_skip or (thread.op is not None and thread.op.no_skip)):
            self.call_off(op, thread)
        self.settle(thread)

    def _admit(self, op: OpNode, thread: ThreadState) -> bool:
        """Returns whether it comes into a cancelled group or engine."""
        self.epochs.admit(op, thread.scope)
        hide(op.outcome)
        hide(op.claims)  # a list, which may be freed while hidden
        if op.kind == "op":
            op.lineage = self._lineage_of(thread.op)
            op.lineage_index = op.lineage.number(op.resources)
            if op.bulk is not None:
                bulk, op.bulk = op.bulk, None
                bulk.join(op)
        elif op.kind == "delete" and op.uses is not None:
            op.uses.var.deleted = True
        if self._is_users(op):
            self.tally.unfinished += 1
            self.tally.since_start += 1
        return (op.group is not None and op.group.admit(op)) or self.cancelling

    def _lineage_of(self, parent: OpNode | None) -> Lineage:
        if parent is None or parent.scheduler is not self or parent.lineage is None:
            return self.lineage
        if parent.offspring is None:
            parent.offspring = parent.lineage.descend(parent.lineage_index)
        return parent.offspring

    def _break_cycles(self, op: OpNode) -> None:
        while (cycle := fence_in_cycle(op)) is not None:
            fence, error = cycle
            self.fail(fence, raised(fence, error))
            self.graph.withdraw(fence)

    def settle(self, thread: ThreadState) -> None:
        """Send each unblocked op to its lane or, if it has nothing to run, retire it."""
        unblocked = self.graph.unblocked
        if not unblocked:
            return
        for op in unblocked:  # which grows as we go
            if not op.ended:
                self._dispatch(op, thread)
            if op.ended and not op.predecessors and not op.retired:
                self.retire(op, thread)
        unblocked.clear()

    def _dispatch(self, op: OpNode, thread: ThreadState) -> None:
        if op.fn is None:
            lane = self.fence_lane
            op.ended = lane is None or type(op) is not FenceNode or not lane.detain(op)
            return
        causes = self._input_failures(op)
        if causes:
            if not op.no_skip:
                op.failures = causes
                op.ended = True
                return
            first = min(causes, key=by_push_order)
            op.input_error = first if first.is_reported() else first.error or first
        if self.observer is not None:
            self.observer.ready(op)
        op.queued = True
        lane = op.lane
        assert lane is not None
        lane.submit(op, thread)

    def _input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failures = self.graph.input_failures(op)
        if op.claims is not None and (spoiled := self.resolver.input_failures(op)):
            return merge(failures, spoiled)
        return failures

    # What lanes report

    def start(self, op: OpNode) -> None:
        op.queued = False
        op.state = "running"
        if op.context_vars is not None:
            op.context_vars = copy_of(op.context_vars)  # which pending ops share
        self.tally.running += 1
        self.tally.since_start = 0
        if self.observer is not None:
            self.observer.started(op)

    def conclude(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        """The op's function has returned or, if it is async, been completed."""
        if op.job is None:
            self.finish(op, failure, thread)
        elif not op.ended:
            op.job.hand_over(op, failure, thread)

    def launch(self, op: OpNode, thread: ThreadState) -> None:
        """The op's work is queued in its domain, where its successors can queue behind it."""
        # An op heals what it overwrites only as it finishes.
        if not self.graph.may_heal(op) and (op.claims is None or self.resolver.launch(op)):
            self.graph.launch(op)
            self.settle(thread)

    def finish(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        """The op's work is over. It finishes as soon as its predecessors have."""
        if op.ended:
            return  # it ran on in a forked child
        if failure is not None:
            self.fail(op, failure)
        op.ended = True
        if not op.predecessors:
            self.retire(op, thread)
            self.settle(thread)

    def fail(self, op: OpNode, failure: Failure) -> None:
        op.failure = failure
        op.ended = True
        if op.outcome is not None:
            op.outcome._error = failure.error
            op.outcome._traceback = failure.traceback

    # Finishing

    def retire(self, op: OpNode, thread: ThreadState) -> None:
        if not op.done:
            self._judge(op)
        elif op.kind != "fence":
            op.failures = merge(self._input_failures(op), op.failures)
        if self.observer is not None:
            self.observer.finished(op)
        if op.claims is not None:
            self.resolver.retire(op, thread)
            thread.garbage.append(op.claims)
            op.claims = None
        self.graph.retire(op)
        if not op.done:
            self._announce(op, thread)
        scope, op.scope = op.scope, None
        if scope is not None:
            self.epochs.leave(scope)

    def _judge(self, op: OpNode) -> None:
        """Give the op its final state."""
        if op.state == "running":
            self.tally.running -= 1
        if op.leaders is not None and not op.no_skip:
            # It started on its leaders' launch, and they may have failed since.
            op.failures = self._input_failures(op)
        if op.failure is not None:
            op.failure.seq, op.failure.epoch = op.seq, op.epoch  # unknown to a refused push
            self.ledger.record(op.failure)
            op.failures = (op.failure,)
            op.state = "failed"
        elif type(op) is FenceNode:
            self._judge_fence(op)
        elif op.failures:
            op.failures = self.ledger.blame(op, op.failures)
            op.state = "skipped"
        else:
            op.state = "done"

    def _judge_fence(self, fence: FenceNode) -> None:
        if fence.for_all and self.ledger.unreported:
            fence.failures = self.ledger.before(fence.seq, fence.epoch)
        elif fence.claims is not None:
            self.resolver.show_failures(fence)
        if fence.met is not None:
            fence.failures = tuple(fence.met)
        fence.watched_scope = fence.met = None
        fence.state = "failed" if fence.failures else "done"

    def _announce(self, op: OpNode, thread: ThreadState) -> None:
        """The op is done: let go of the user's objects, and tell whoever is waiting."""
        op.done = True
        reveal(op.outcome)
        if op.replay is not None:
            self.graph.leave_launch(op, op.replay)
        if self._is_users(op):
            self.tally.count_done(op, thread)
            if op.group is not None:
                op.group.retire(op)
        # Dropping these can run finalisers, which is better done after the unlock.
        if op.fn is not None or op.cancel_callbacks is not None:
            thread.garbage.append((op.fn, op.args, op.context_vars, op.cancel_callbacks))
            op.fn = op.context_vars = op.cancel_callbacks = None
            op.args = ()
        if op.job is not None or op.targets is not None:
            thread.garbage.append((op.job, op.targets))
            if op.job is not None:
                op.job.release(thread)
            op.job = op.targets = None
        if op.outcome is not None and (op.outcome._value is not None or op.failures):
            thread.garbage.append((op.outcome, op.input_error))
        op.outcome = op.input_error = None
        for resource in op.resources:
            thread.duties.append(resource._release)
        if op.waiters is not None:
            for waiter in op.waiters:
                waiter.wake(thread)
            op.waiters = None
        if op.callbacks is not None:
            self.queue_callbacks(op, op.callbacks, thread)
            op.callbacks = None

    def _is_users(self, op: OpNode) -> bool:
        return op.kind == "op" or op.kind == "delete"

    # Callbacks

    def release_hold(self, scope: Scope) -> None:
        self.epochs.leave(scope)
        self.settle(this_thread())

    def queue_callbacks(
        self, op: OpNode, callbacks: list[Callable[[], object]], thread: ThreadState
    ) -> None:
        # Each holds the op's scope open, so that a wait for all covers it and what it pushes.
        scope = op.scope or self.epochs.scope_for(thread.scope)
        for callback in callbacks:
            scope.admit()
            thread.callbacks.append(partial(self._call_back, scope, callback, thread))

    def _call_back(self, scope: Scope, callback: Callable[[], object], thread: ThreadState) -> None:
        """Without the lock."""
        outer, thread.scope = thread.scope, scope
        thread.holds.append(scope)
        try:
            callback()
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and thread.worker_of is None:
                raise
            LOGGER.exception("a callback raised")
        finally:
            thread.scope = outer
            if thread.holds:  # a wait in the callback has released them all
                self.lock.call(self.release_hold, thread.holds.pop())

    def add_callback(self, op: OpNode, callback: Callable[[], object]) -> None:
        if op.done:
            self.queue_callbacks(op, [callback], this_thread())
        elif op.callbacks is None:
            op.callbacks = [callback]
        else:
            op.callbacks.append(callback)

    # Cancelling and clearing

    def call_off(self, op: OpNode, thread: ThreadState) -> None:
        """Cancel an op that has not started, or has stopped. The caller must then `settle`."""
        if op.state == "running":
            self.tally.running -= 1
        failure = Failure(op, "was cancelled (CancelledError)", None, None)
        failure.reported_at = self.graph.pushes
        op.failures = (failure,)
        op.state = "cancelled"
        op.queued = False
        op.ended = True
        self._announce(op, thread)
        if not op.blockers:
            self.graph.unblocked.append(op)

    def withdraw(self, fence: FenceNode) -> None:
        """Drop the fence of a wait that has given up."""
        if fence.blockers:
            self.graph.withdraw(fence)
            self.settle(this_thread())

    def clear_all_failures(self) -> None:
        self.graph.era += 1
        fence = FenceNode(self, True, False)
        fence.callbacks = [partial(self.lock.call, self.resolver.forget_failures, self.graph.era)]
        self.link(fence, this_thread())

    def reseed(self, seed: int) -> None:
        self.lineage = Lineage(seed)

    def result_var(self, op: OpNode) -> VarNode:
        """The variable that stands for `op` as a target."""
        if op.result_var is None:
            var = op.result_var = VarNode(self, op.name, True)
            var.is_result, var.version_seq = True, op.seq
            var.deleted = op.is_captured  # which keeps it from all but its capture
            if op.retired:
                var.failures = op.failures
            else:
                var.writer = op
        return op.result_var

    def claim(self, failures: tuple[Failure, ...] | None) -> list[Failure]:
        return self.ledger.claim(failures, self.graph.pushes)
