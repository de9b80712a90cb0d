"""The graph's records of ops. The records of variables are in `access`.

Users hold an `Op` or a `Var`, never a node. A finished node keeps none of the user's objects, so
the engine may leave it in a queue or a frame without keeping data alive.

In the compiled build these records are hidden from the garbage collector, which would otherwise
walk all pending ops again and again. The core must therefore break each cycle among them when the
op finishes. They are made with ``__new__``, which starts every field at its class's default.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..runtime.cpython import COMPILED, INTERPRETED, IS_ATOMIC, gc_track, memory_barrier
from ..runtime.free_lists import use_free_lists
from .access import AccessMode, Use, VarNode, new_use
from .phases import CAPTURED, NEW, SUCCEEDED, Phase, check_transition
from .scope import Scope
from .seeds import SeedSequence
from .spec import Call, OpSpec, new_call

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context as ContextVars
    from types import TracebackType

    from ...ctx.resources import Resource
    from .failures import Failure
    from .interfaces import Executor, Job, Listener, OpSet, Targets


class Edge:
    """Keeps a successor from finishing before its predecessor.

    While `blocks` is true, the edge also keeps the successor from starting.
    """

    successor: OpNode
    at_launch: bool  # The predecessor's launch lets the successor start.
    blocks: bool  # The edge still counts among the successor's blockers.
    next: Edge | None = None  # This is the same predecessor's next edge.


_spare: Edge | None = None  # The spare edges are chained by `next`.
_spares, _MOST_SPARES = 0, 4096


def _new_edge() -> Edge:
    global _spare, _spares
    if _spare is None:
        return Edge.__new__(Edge)
    edge = _spare
    _spare = edge.next
    _spares -= 1
    edge.next = None
    return edge


def recycle_edge(edge: Edge) -> None:
    """Keep an edge that nothing refers to, since refilling it is quicker than making a new one."""
    global _spare, _spares
    if IS_ATOMIC and _spares < _MOST_SPARES:
        edge.successor = None  # type: ignore[assignment]
        edge.next = _spare
        _spare = edge
        _spares += 1


def drop_spare_edges() -> None:
    global _spare, _spares
    while _spare is not None:  # Dropping the whole chain at once would recurse.
        _spare = _spare.next
    _spares = 0


class RunState:
    """The fields that only some ops need. `OpNode.run_state` makes this on first use."""

    def __init__(self) -> None:
        self.resources: tuple[Resource, ...] = ()
        self.failure: Failure | None = None  # This is the op's own failure.
        # A no_skip op runs despite this failure of an input.
        self.input_error: BaseException | Failure | None = None
        self.is_urgent = False  # A blocked worker needs the op.
        # This op was running on the same thread when the op started.
        self.outer: OpNode | None = None
        # This maps each of the op's waits to its target.
        self.awaiting: dict[Listener, OpNode] = {}
        self.child_seeds: SeedSequence | None = None
        self.cancel_requested = False
        self.cancel_listeners: list[Listener] = []
        self.raised_first = False  # A push_async function raised before anyone completed the op.


class BulkSlot:
    """An op's place in a ``with engine.bulk()`` block."""

    def __init__(self, join: Callable[[OpNode], None] | None) -> None:
        self.join = join  # The scheduler calls this as it links the op.
        # The ops of one run share this list, which says where the first op was sent.
        self.run: list[Executor] = []
        self.next: OpNode | None = None


class OpNode:
    """The graph's record of an op.

    Only the core assigns its fields, and after the push only under the lock. `blockers` never
    exceeds `predecessors`, except in a fence. An op is dispatched when `blockers` reaches zero, and
    retires once it has ended and `predecessors` is zero.
    """

    # These fields say what to run, and where.
    spec: OpSpec
    call: Call | None = None  # The thread that starts the op takes this, without the lock.
    executor: Executor | None = None
    job: Job | None = None
    bulk: BulkSlot | None = None
    seeds: SeedSequence | None = None
    seed_index = 0

    # These say what the op reads and writes.
    uses: Use | None = None
    targets: Targets | None = None
    kept: list[object] | None = None  # These targets hold data, and must outlive the op.
    result_var: VarNode | None = None

    # These give its place in push order, which is `seq`, and the sets that it belongs to.
    seq: int
    generation = 0  # This many calls of ``clear_failure()`` without targets precede it.
    older: OpNode | None = None
    newer: OpNode | None = None
    scope: Scope | None = None
    group: OpSet | None = None
    batch: OpSet | None = None

    # These count the edges that lead to the op, and list those that lead from it.
    blockers = 0
    predecessors = 0
    first_edge: Edge | None = None
    last_edge: Edge | None = None

    # These say how far the op has come, and who is told when it is done.
    phase: Phase
    failures: tuple[Failure, ...]  # The op passes these on to what it writes.
    run: RunState | None = None
    outcome: Outcome | None = None
    listeners: dict[Listener, None] | None = None

    # The pusher calls these methods before the op is linked.

    def set_up(self, spec: OpSpec) -> None:
        self.spec = spec
        self.phase = NEW
        self.seq, self.failures = -1, ()

    def set_call(self, fn: Any, args: tuple[Any, ...], context_vars: ContextVars) -> None:
        self.call = new_call(fn, args, context_vars)

    def route(self, executor: Executor | None, job: Job | None) -> None:
        self.executor, self.job = executor, job

    def join_group(self, group: OpSet | None) -> None:
        self.group = group

    def join_batch(self, batch: OpSet) -> None:
        self.batch = batch

    def join_bulk(self, slot: BulkSlot) -> None:
        self.bulk = slot

    def add_use(self, var: VarNode, mode: AccessMode) -> None:
        self.uses = new_use(var, mode, self.uses)

    def share_uses(self, ordered: Use | None) -> None:
        """Start the op's uses with a chain of planned uses, which other replays share."""
        self.uses = ordered

    def set_targets(self, targets: Targets) -> None:
        self.targets = targets

    def keep(self, target: object) -> None:
        if self.kept is None:
            self.kept = []
        self.kept.append(target)

    def attach(self, outcome: Outcome) -> None:
        outcome._node = self
        self.outcome = outcome

    def capture(self) -> None:
        self.move_to(CAPTURED)
        gc_track(self.outcome)

    def succeed_unpushed(self) -> None:
        self.move_to(SUCCEEDED)
        gc_track(self.outcome)
        self.outcome = None

    def discard(self) -> None:
        """Break the cycles of an op that will never be linked."""
        self.drop_uses()
        self.call = self.outcome = self.targets = self.kept = self.job = self.batch = None
        if self.result_var is not None:
            self.result_var.clear()

    # These methods may be called before or after the op is linked.

    def move_to(self, phase: Phase) -> None:
        if INTERPRETED:
            check_transition(self.phase, phase)
        self.phase = phase

    def add_edge(self, successor: OpNode, at_launch: bool) -> None:
        edge = _new_edge()
        edge.successor = successor
        edge.at_launch = at_launch
        edge.blocks = not (at_launch and self.phase.is_launched)
        if self.last_edge is None:
            self.first_edge = edge
        else:
            self.last_edge.next = edge
        self.last_edge = edge
        successor.predecessors += 1
        successor.blockers += edge.blocks

    def has_last_edge(self, successor: OpNode, at_launch: bool) -> bool:
        if self.last_edge is None:
            return False
        return self.last_edge.successor is successor and self.last_edge.at_launch == at_launch

    def run_state(self) -> RunState:
        if self.run is None:
            self.run = RunState()
        return self.run

    def own_failure(self) -> Failure | None:
        return None if self.run is None else self.run.failure

    def awaited(self) -> list[OpNode]:
        """Return the ops that this op's function is waiting for."""
        return [] if self.run is None else list(self.run.awaiting.values())

    def take_call(self) -> Call:
        call, self.call = self.call, None
        assert call is not None
        gc_track(call.context_vars)
        return call

    def all_uses(self) -> list[Use]:
        uses = []
        use = self.uses
        while use is not None:
            uses.append(use)
            use = use.next
        return uses

    def variables(self) -> list[VarNode]:
        return [use.var for use in self.all_uses()]

    def successors(self) -> list[OpNode]:
        successors = []
        edge = self.first_edge
        while edge is not None:
            successors.append(edge.successor)
            edge = edge.next
        return successors

    def drop_uses(self) -> None:
        # Freeing a long chain at once would overflow the C stack.
        while self.uses is not None:
            self.uses = self.uses.next

    def __dealloc__(self) -> None:
        """Cython calls this. Only an op that was never linked still has uses."""
        while self.uses is not None:
            self.uses = self.uses.next


def new_node(spec: OpSpec) -> OpNode:
    op = OpNode.__new__(OpNode)
    op.set_up(spec)
    return op


def as_node(thing: Any) -> OpNode:
    """Return `thing`, typed as a node, without the check that Cython would otherwise make."""
    return cast_to_node(thing) if COMPILED else thing  # type: ignore[name-defined,no-any-return]  # noqa: F821


class Outcome:
    """The base of `Op`, which stores the result or error. A node holds it until the op is done."""

    _node: OpNode
    _value: Any = None
    _has_value = False
    _error: BaseException | None = None
    _traceback: TracebackType | None = None
    _inspectors: list[Callable[[Any], object]] | None = None
    # This is set once a task may change the result. Users of the result then follow that task.
    _changes: Any = None
    # If this op only passes on a result, `_source` is the op that calls the user's function.
    _source: OpNode | None = None

    def _add_inspector(self, inspector: Callable[[Any], object]) -> None:
        """This needs the lock."""
        if self._inspectors is None:
            self._inspectors = []
        self._inspectors.append(inspector)
        memory_barrier()


def set_result(outcome: Outcome, value: object) -> None:
    """Store the op's result and show it to the inspectors, before the op finishes.

    Inspectors look into `value`, so call this without the lock. A thread that adds an inspector
    reads `_has_value` afterwards, so at least one of the two threads sees what the other did.
    """
    outcome._value, outcome._has_value = value, True
    memory_barrier()
    while outcome._inspectors:
        outcome._inspectors.pop()(value)


use_free_lists(OpNode)
