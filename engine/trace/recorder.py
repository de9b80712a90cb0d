"""Watches one engine for one trace. It only takes notes: edges are worked out afterwards."""

from __future__ import annotations

import threading
from time import perf_counter_ns, thread_time_ns
from typing import Any

from ..arrays.claims import Claim
from ..core.graph import Graph
from ..core.lock import ThreadState, this_thread
from ..core.node import FenceNode, OpNode, Use, VarNode
from ..core.seams import Observer
from .records import Area, Life, Record, Wait

_now, _cpu_time, _this_thread = perf_counter_ns, thread_time_ns, this_thread
_TARGETS_PER_EVENT = 16
# Reading a thread's CPU clock is a system call, so over this many ns it is taken to have run.
_CPU_GRAIN = 20_000


class Budget:
    """Bounds a trace's memory, and knows the names of its threads."""

    def __init__(self, events: int) -> None:
        self.room = events
        self.dropped = 0
        self.threads: dict[ThreadState, str] = {}

    def admit(self, thread: ThreadState) -> bool:
        """Whether there is room for an event of the calling thread."""
        if self.room <= 0:
            self.dropped += 1
            return False
        self.room -= 1
        self.meet(thread)
        return True

    def meet(self, thread: ThreadState) -> None:
        if thread not in self.threads:
            self.threads[thread] = threading.current_thread().name


class Recorder(Observer):
    def __init__(self, graph: Graph, budget: Budget, facts: dict[str, Any]) -> None:
        self.facts = facts
        self.records: list[Record] = []  # in push order
        self.waits: list[Wait] = []
        self.unfinished: dict[OpNode, Record] = {}
        self.is_closing = False  # so it follows only the ops that it has
        self.lost_failures = 0
        self._graph = graph
        self._budget = budget
        self._lives: dict[int, Life] = {}
        self._clocked: ThreadState | None = None  # whose CPU clock was last read
        self._clocked_at = self._clocked_cpu = 0

    def pushed(self, op: OpNode) -> None:
        if op.fn is None and type(op) is not FenceNode:
            return
        thread: ThreadState = _this_thread()
        parent = None if thread.op is None else self.unfinished.get(thread.op)
        if (self.is_closing and parent is None) or not self._budget.admit(thread):
            return
        record = Record.__new__(Record)
        record.set_up()
        record.name, record.code, record.lasti = op.name, op.code, op.lasti
        record.ctx, record.lane, record.priority = op.ctx, op.lane, op.priority
        record.seq, record.pusher, record.parent = self._graph.pushes, thread, parent
        record.is_async = op.is_async
        record.pushed = _now()
        self.records.append(record)
        if type(op) is FenceNode:
            fence = op
            record.is_fence, record.for_write = True, fence.for_write
            record.for_all = fence.for_all or fence.group is not None or fence.launched_ops > 0
            self._note_targets(record, op)
            return
        self.unfinished[op] = record
        if op.job is not None:
            op.job.time_work(op.name)

    def ready(self, op: OpNode) -> None:
        record = self.unfinished.get(op)
        if record is not None:
            record.ready = _now()

    def started(self, op: OpNode) -> None:
        record = self.unfinished.get(op)
        if record is not None:
            record.runner = thread = _this_thread()
            record.started = _now()
            record.cpu = self._cpu_at(record.started, thread)

    def _cpu_at(self, now: int, thread: ThreadState) -> int:
        if thread is not self._clocked or now - self._clocked_at > _CPU_GRAIN:
            self._budget.meet(thread)
            self._clocked, self._clocked_at, self._clocked_cpu = thread, now, _cpu_time()
        return self._clocked_cpu + now - self._clocked_at

    def finished(self, op: OpNode) -> None:
        record = self.unfinished.pop(op, None)
        if record is None:
            return
        record.finished = record.ended = _now()
        if record.runner is not _this_thread():
            record.cpu = -1
        elif record.ended - record.started <= _CPU_GRAIN:
            record.cpu = record.ended - record.started
        else:
            record.cpu = max(0, self._cpu_at(record.ended, record.runner) - record.cpu)
        record.state = op.state
        if op.failure is not None:
            record.error = op.failure.summary[:1000]
        if op.job is not None and (timing := op.job.timing()) is not None:
            record.place, record.started, record.ended = timing
        self._note_targets(record, op)  # only now, as it reads the arrays in the results it took

    def waited(self, target: OpNode | None, began: int) -> None:
        thread = _this_thread()
        inside = None if thread.op is None else self.unfinished.get(thread.op)
        if (inside is not None or not self.is_closing) and self._budget.admit(thread):
            seq = target.seq if target is not None and target.done else None
            name = "wait for room" if target is None else "wait"
            self.waits.append(Wait(began, _now(), thread, inside, seq, name))

    def lost(self, failures: int) -> None:
        self.lost_failures += failures

    def _note_targets(self, record: Record, op: OpNode) -> None:
        regions = None  # their variables come and go, so `areas` stand for them
        if op.claims is not None:
            areas, regions = [], set()
            for entry in op.claims:
                if type(entry) is Claim:
                    claim = entry
                    if claim.region is not None:
                        regions.add(claim.region.var)
                    if not claim.layout.is_empty:
                        areas.append(self._area_of(claim))
            record.areas = tuple(areas)
        reads: list[VarNode] = []
        writes: list[VarNode] = []
        use: Use | None = op.uses
        while use is not None:
            if regions is None or use.var not in regions:
                (writes if use.writes else reads).append(use.var)
            use = use.next
        record.reads, record.writes = tuple(reads), tuple(writes)
        self._budget.room -= (len(reads) + len(writes) + len(record.areas)) // _TARGETS_PER_EVENT

    def _area_of(self, claim: Claim) -> Area:
        area = Area.__new__(Area)
        area.set_place(claim.start, claim.layout)
        area.argument, area.writes = claim.argument, claim.writes
        try:
            owner = claim.owner()
            area.life = self._lives.get(id(owner))
            if area.life is None:
                area.life = self._lives[id(owner)] = Life(owner, self._bury)
                area.life.key = id(owner)
        except Exception:  # mostly a type without weak references; the op must finish regardless
            area.life = None
        return area

    def _bury(self, life: Life) -> None:
        life.ended = _now()
        self._lives.pop(life.key, None)

    def forget(self) -> None:
        """Let go of everything, since the collector cannot see the cycles among it."""
        self._lives.clear()
        self.unfinished.clear()
        self.waits.clear()
        while self.records:
            self.records.pop()  # children first, or a long line of them would overflow the stack


class Recorders(Observer):
    """For an engine that is in several traces at once."""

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

    def finished(self, op: OpNode) -> None:
        for member in self.members:
            member.finished(op)

    def waited(self, target: OpNode | None, began: int) -> None:
        for member in self.members:
            member.waited(target, began)

    def lost(self, failures: int) -> None:
        for member in self.members:
            member.lost(failures)
