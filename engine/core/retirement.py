"""The end of an op's life: its final state, the failures that it passes on, and who is told.

An op is *done* once users can see how it ended, and *retired* once it has left the graph. Only a
cancelled op is done before it retires. Every method needs the lock.
"""

from __future__ import annotations

from functools import partial

from ..runtime.cpython import INTERPRETED, gc_track, has_weak_references
from ..runtime.interrupts import retry_on_interrupt
from .counters import BackPressure, Counters
from .epochs import Epochs
from .failures import Failure, UnreportedFailures, by_push_order, merge
from .fences import Fence
from .graph import DependencyGraph
from .interfaces import Observer, OpSet, Targets
from .lock import Lock
from .node import OpNode, Outcome, RunState
from .phases import CANCELLED, CANCELLED_IN_GRAPH, FAILED, SKIPPED, SUCCEEDED, Phase
from .scope import Scope


class Retirement:
    def __init__(
        self,
        lock: Lock,
        graph: DependencyGraph,
        epochs: Epochs,
        unreported: UnreportedFailures,
        counters: Counters,
        back_pressure: BackPressure,
    ) -> None:
        self._lock, self._graph, self._epochs = lock, graph, epochs
        self._unreported, self._counters, self._back_pressure = unreported, counters, back_pressure

    def retire(self, op: OpNode, observer: Observer | None) -> None:
        if INTERPRETED:
            self._lock.held_by()
        was_done = op.phase.is_done
        final = self._final_phase(op)
        if observer is not None:
            observer.finished(op, final.state)
        targets: Targets | None = op.targets
        if targets is not None:
            targets.retire(op)
            self._lock.drop(targets)
            op.targets = None
        self._graph.retire(op)
        # Other threads read the phase without the lock, so it changes after all that they may read.
        if was_done:
            op.move_to(final)
        else:
            self._make_done(op, final)
        scope, op.scope = op.scope, None
        self._epochs.leave(scope)

    def cancel(self, op: OpNode) -> None:
        """Cancel an op that has not started, or has stopped. The scheduler must then drain."""
        failure = Failure(op.spec, "was cancelled (CancelledError)")
        failure.reported_at = self._graph.pushes
        self.record_failure(op, failure, op.scope)
        op.failures = (failure,)
        self._make_done(op, CANCELLED_IN_GRAPH)
        if not op.blockers:
            self._graph.unblocked.append(op)

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failures = self._graph.input_failures(op)
        targets: Targets | None = op.targets
        if targets is not None and (more := targets.input_failures(op)):
            return merge(failures, more)
        return failures

    def record_failure(self, op: OpNode, failure: Failure, scope: Scope | None) -> None:
        """Give a failure its op's seq, group and epoch, and keep it until a wait reports it."""
        failure.seq, failure.group = op.seq, op.group
        if scope is not None:
            failure.epoch = scope.epoch
        self._unreported.add(failure)

    def _final_phase(self, op: OpNode) -> Phase:
        """Work out the failures that the op passes on, and return its final phase."""
        failure = op.own_failure()
        if not op.spec.is_op and isinstance(op, Fence):
            fence = op
            fence.unwatch_set()
            if failure is None and not op.phase.is_done:
                op.failures = fence.final_failures()
                return FAILED if op.failures else SUCCEEDED
        elif op.phase.is_done:
            op.failures = merge(self.input_failures(op), op.failures)
        elif op.job is not None and op.job.leaders is not None and not op.spec.no_skip:
            # The op started when its predecessors were launched, and they may have failed since.
            op.failures = self.input_failures(op)
        if op.phase.is_done:
            return CANCELLED
        if failure is not None:
            self.record_failure(op, failure, op.scope)
            op.failures = (failure,)
            return FAILED
        if op.failures:
            op.failures = self._skip_causes(op, op.failures)
            return SKIPPED
        return SUCCEEDED

    def _skip_causes(self, op: OpNode, causes: tuple[Failure, ...]) -> tuple[Failure, ...]:
        """Return the failures that a skipped op passes on.

        If all the causes were reported before the op was pushed, the skip becomes a new failure.
        Otherwise no later report would reveal the skip.
        """
        for cause in causes:
            if cause.reported_at > op.seq:
                return causes
        cause = min(causes, key=by_push_order)
        failure = Failure(op.spec, "was skipped", cause.cause or cause)
        self.record_failure(op, failure, op.scope)
        return (failure,)

    def _make_done(self, op: OpNode, phase: Phase) -> None:
        """Show the op as done, let go of the user's objects, and tell whoever is waiting."""
        if op.phase.is_running:
            self._counters.running -= 1
        op.move_to(phase)
        if op.batch is not None:
            self._leave_set(op.batch, op)
            op.batch = None
        if op.spec.is_counted:
            self._counters.count_done(phase)
            self._back_pressure.wake_pushers()
            if op.group is not None:
                self._leave_set(op.group, op)
        self._release(op)
        if op.listeners is not None:
            for listener in op.listeners:
                listener.notify(op)
            op.listeners = None

    def _leave_set(self, members: OpSet, op: OpNode) -> None:
        if (fences := members.remove(op)) is not None:
            for fence in fences:
                self._graph.unblock(fence)

    def _release(self, op: OpNode) -> None:
        lock = self._lock
        if op.call is not None:
            lock.drop(op.take_call())
        if op.job is not None or op.kept is not None:
            lock.drop((op.job, op.kept))
            if op.job is not None:
                op.job.leaders = None
                op.job.release()
            op.job = op.kept = None
        outcome: Outcome | None = op.outcome
        if outcome is not None:
            gc_track(outcome)
            if outcome._value is not None or op.failures or has_weak_references(outcome):
                lock.drop(outcome)
            op.outcome = None
        run: RunState | None = op.run
        if run is not None:
            lock.drop((run.input_error, run.cancel_listeners))
            run.input_error, run.cancel_listeners = None, []
            for resource in run.resources:
                lock.defer(partial(retry_on_interrupt, resource._release))
