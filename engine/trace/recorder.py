"""Records the ops of one engine for one trace. Their edges are worked out later, in `hazards`."""

from __future__ import annotations

import threading
from functools import partial
from time import perf_counter_ns, thread_time_ns
from typing import Any

from ..arrays.claims import Claim
from ..arrays.region_set import claims_of_op
from ..compiled.launch import MOST_LOGGED, Launch
from ..core.access import Use, VarNode
from ..core.fences import Fence, TargetFence
from ..core.interfaces import Observer
from ..core.node import OpNode
from ..core.scheduler import Scheduler
from ..core.spec import OpSpec
from ..core.thread_state import ThreadState, this_thread
from ..runtime.interrupts import retry_on_interrupt
from .gil_meter import GilMeter
from .records import Lifetime, MemoryAccess, Record, Wait
from .slices import describe_owner
from .steps import StepLog, StepTargets, targets_of

_now, _cpu_time = perf_counter_ns, thread_time_ns
_TARGETS_PER_EVENT = 16
# Reading a thread's CPU clock is a system call. For this many ns after a reading, the thread is
# assumed to have stayed on the CPU, and the clock is not read again.
_CPU_GRAIN = 20_000


class EventLimit:
    """Bounds a trace's memory, and knows the names of its threads."""

    def __init__(self, events: int) -> None:
        self.room = events
        self.dropped = 0
        self.threads: dict[ThreadState, str] = {}

    def admit(self) -> bool:
        """Say whether there is room for one more event."""
        if self.room <= 0:
            self.dropped += 1
            return False
        self.room -= 1
        return True

    def name_this_thread(self) -> None:
        """Remember this thread's name. This calls into `threading`, so do not hold the lock."""
        if this_thread() not in self.threads:
            self.threads[this_thread()] = threading.current_thread().name


class Recorder(Observer):
    def __init__(
        self, scheduler: Scheduler, limit: EventLimit, meter: GilMeter | None, facts: dict[str, Any]
    ) -> None:
        self.facts = facts
        self.records: list[Record] = []  # They are in push order.
        self.waits: list[Wait] = []
        self.unfinished: dict[OpNode, Record] = {}
        self.is_closing = False  # Once this is set, only pushes by recorded ops are recorded.
        self.lost_failures = 0
        self._scheduler = scheduler
        self._limit = limit
        self._meter = meter
        self._lifetimes: dict[int, Lifetime] = {}
        self._step_targets: dict[VarNode, list[StepTargets]] = {}
        self._specs: dict[int, OpSpec] = {}  # This has the latest spec for each `lasti`.
        self._clocked: ThreadState | None = None  # This thread's CPU clock was read last.
        self._clocked_at = self._clocked_cpu = 0

    def _enter(self) -> None:
        """Count the time until `_leave` as the cost of recording, which predictions leave out."""
        if self._meter is not None:
            self._meter.enter()

    def _leave(self) -> None:
        if self._meter is not None:
            self._meter.leave()

    def pushed(self, op: OpNode) -> None:
        self._enter()
        self._note_push(op)
        self._leave()

    def _note_push(self, op: OpNode) -> None:
        if op.call is None and not isinstance(op, Fence):
            return
        thread: ThreadState = this_thread()
        parent = None if thread.op is None else self.unfinished.get(thread.op)
        if (self.is_closing and parent is None) or not self._limit.admit():
            return
        self._name_later(thread)
        if self._meter is not None and thread.op is None:
            self._meter.count_outside_ops(thread)
        record = Record.__new__(Record)
        record.set_up()
        record.name, record.spec, record.executor = op.spec.name, op.spec, op.executor
        record.seq, record.pusher, record.parent = self._scheduler.graph.pushes, thread, parent
        record.pushed = _now()
        self.records.append(record)
        if isinstance(op, Fence):
            record.is_fence, record.waits_for_readers = True, op.waits_for_readers
            record.for_all = not isinstance(op, TargetFence)
            self._note_targets(record, op)
            return
        self.unfinished[op] = record
        if op.job is not None:
            op.job.is_timed = True
            record.launch = op.job if isinstance(op.job, Launch) else None

    def _name_later(self, thread: ThreadState) -> None:
        if thread not in self._limit.threads:
            self._scheduler.lock.defer(partial(retry_on_interrupt, self._limit.name_this_thread))

    def ready(self, op: OpNode) -> None:
        self._enter()
        record = self.unfinished.get(op)
        if record is not None:
            record.ready = _now()
        self._leave()

    def started(self, op: OpNode) -> None:
        self._enter()
        record = self.unfinished.get(op)
        if record is not None:
            record.runner = thread = this_thread()
            if self._meter is not None:
                self._meter.started(record, thread)
            record.started = _now()
            record.cpu = self._cpu_at(record.started, thread)
            record.started = max(record.started, self._clocked_at)
        self._leave()

    def _cpu_at(self, now: int, thread: ThreadState) -> int:
        if thread is not self._clocked or now - self._clocked_at > _CPU_GRAIN:
            self._name_later(thread)
            self._clocked, self._clocked_cpu = thread, _cpu_time()
            now = self._clocked_at = _now()  # The system call is no part of the next op.
        return self._clocked_cpu + now - self._clocked_at

    def finished(self, op: OpNode, state: str) -> None:
        self._enter()
        self._note_end(op, state)
        self._leave()

    def _note_end(self, op: OpNode, state: str) -> None:
        now = _now()
        record = self.unfinished.pop(op, None)
        if record is None:
            return
        record.finished = record.ended = now
        record.spec = self._shared(op.spec)
        if self._meter is not None and record.runner is this_thread():
            self._meter.finished(record, record.runner)
        if record.runner is not this_thread():
            record.cpu = -1
        elif record.ended - record.started <= _CPU_GRAIN:
            record.cpu = record.ended - record.started
        else:
            record.cpu = max(0, self._cpu_at(record.ended, record.runner) - record.cpu)
        record.state = state
        if (failure := op.own_failure()) is not None:
            record.error = failure.summary[:1000]
        if op.job is not None and (timing := op.job.timing) is not None:
            record.place, record.started, record.ended = timing
        self._note_targets(record, op)  # Only now are the results that it reads known.
        if record.launch is not None:
            self._note_steps(record, record.launch)
            self._scheduler.lock.drop(record.launch)
            record.launch = None

    def _shared(self, spec: OpSpec) -> OpSpec:
        """Return an earlier spec that a trace cannot tell from `spec`, or else `spec` itself.

        If every op's spec were kept alive, each push would need new memory, and seem slower.
        """
        known = self._specs.get(spec.lasti)
        if (
            known is None
            or known.code is not spec.code
            or known.ctx is not spec.ctx
            or known.priority != spec.priority
            or known.needs_completion != spec.needs_completion
        ):
            known = self._specs[spec.lasti] = spec
        return known

    def _note_steps(self, record: Record, launch: Launch) -> None:
        limit = self._limit
        kept = max(min(launch.logged, MOST_LOGGED, limit.room), 0)
        limit.room -= kept
        limit.dropped += launch.logged - kept
        if not kept:
            return
        assert launch.threads is not None and launch.failures is not None
        for thread in launch.threads.values():  # All workers have one name.
            limit.threads.setdefault(thread, limit.threads.get(record.runner, "thread"))  # type: ignore[arg-type]
        graph = launch.launcher.turn  # This key identifies the graph, but holds none of its data.
        if graph not in self._step_targets:
            self._step_targets[graph] = targets_of(launch.launcher.plan.steps, self._step_access)
        errors = {(repeat, index): one.summary[:1000] for repeat, index, one in launch.failures}
        rows = launch.log[:kept].copy()
        record.steps = StepLog(self._step_targets[graph], rows, launch.threads, errors)

    def _step_access(self, captured: Claim, holder: object) -> MemoryAccess:
        claim: Claim = captured.copy_at(captured)
        claim.holder, claim.mode = holder, captured.mode
        return self._access_of(claim)

    def waited(self, target: OpNode | None, began: int) -> None:
        thread = this_thread()
        inside = None if thread.op is None else self.unfinished.get(thread.op)
        if (inside is not None or not self.is_closing) and self._limit.admit():
            self._limit.name_this_thread()
            if self._meter is not None and thread.op is None:
                self._meter.count_outside_ops(thread)
            seq = target.seq if target is not None and target.phase.is_done else None
            name = "wait for room" if target is None else "wait"
            self.waits.append(Wait(began, _now(), thread, inside, seq, name))

    def lost(self, failures: int) -> None:
        self.lost_failures += failures

    def _note_targets(self, record: Record, op: OpNode) -> None:
        # The variables of array regions come and go, so memory accesses are recorded instead.
        regions = None
        if op.targets is not None:
            accesses, regions = [], set()
            for claim in claims_of_op(op):
                if claim.region is not None:
                    regions.add(claim.region.var)
                if not claim.layout.is_empty:
                    accesses.append(self._access_of(claim))
            record.accesses = tuple(accesses)
        reads: list[VarNode] = []
        writes: list[VarNode] = []
        use: Use | None = op.uses
        while use is not None:
            if regions is None or use.var not in regions:
                (writes if use.mode.writes else reads).append(use.var)
            use = use.next
        record.reads, record.writes = tuple(reads), tuple(writes)
        self._limit.room -= (len(reads) + len(writes) + len(record.accesses)) // _TARGETS_PER_EVENT

    def _access_of(self, claim: Claim) -> MemoryAccess:
        access = MemoryAccess.__new__(MemoryAccess)
        access.set_place(claim.start, claim.layout)
        access.argument, access.mode = claim.argument, claim.mode
        access.holder_type = type(claim.holder)
        try:
            owner = claim.owner()
            access.lifetime = self._lifetimes.get(id(owner))
            if access.lifetime is None:
                access.lifetime = self._lifetimes[id(owner)] = Lifetime(owner, self._on_free)
                access.lifetime.key = id(owner)
                access.lifetime.owner = describe_owner(owner)
        except TypeError:  # The owner is unknown, or refuses weak references.
            access.lifetime = None
        return access

    def _on_free(self, lifetime: Lifetime) -> None:
        lifetime.ended = _now()
        self._lifetimes.pop(lifetime.key, None)

    def forget(self) -> None:
        """Drop all the records, since the collector cannot see the cycles among them."""
        self._lifetimes.clear()
        self._step_targets.clear()
        self._specs.clear()
        self.unfinished.clear()
        self.waits.clear()
        while self.records:
            # A record holds its parent. Freeing a long chain of them at once would overflow the
            # stack, so the children go first.
            self.records.pop()


class Recorders(Observer):
    """Passes each event to several recorders, for an engine that is in several traces at once."""

    def __init__(self, members: list[Observer]) -> None:
        self.members = members

    def pushed(self, op: OpNode) -> None:
        for member in self.members:
            member.pushed(op)

    def ready(self, op: OpNode) -> None:
        for member in self.members:
            member.ready(op)

    def started(self, op: OpNode) -> None:
        for member in self.members:
            member.started(op)

    def finished(self, op: OpNode, state: str) -> None:
        for member in self.members:
            member.finished(op, state)

    def waited(self, target: OpNode | None, began: int) -> None:
        for member in self.members:
            member.waited(target, began)

    def lost(self, failures: int) -> None:
        for member in self.members:
            member.lost(failures)
