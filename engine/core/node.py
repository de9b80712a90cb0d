"""The graph's records of ops. Those of variables are in `access`.

Users hold an `Op` or a `Var`, never a node. A finished node keeps none of their objects, so the
engine may leave one in a queue or a frame without keeping data alive.

Compiled, these records are hidden from the garbage collector, which would otherwise walk all
pending ops again and again. So the core breaks each cycle among them when the op finishes. They
are made with ``__new__``, which starts every field at the default that its class gives.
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
    """Keeps a successor from finishing before its predecessor, and at first from starting."""

    successor: OpNode
    at_launch: bool  # The predecessor's launch lets the successor start.
    blocks: bool  # It still counts among the successor's blockers.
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
    """Keep an edge that is in no chain, as it is quicker to fill than a new one."""
    global _spare, _spares
    if IS_ATOMIC and _spares < _MOST_SPARES:
        edge.successor = None  # type: ignore[assignment]
        edge.next = _spare
        _spare = edge
        _spares += 1


class RunState:
    """What only some ops need. `OpNode.run_state` makes it on first use."""

    def __init__(self) -> None:
        self.resources: tuple[Resource, ...] = ()
        self.failure: Failure | None = None  # This is the op's own failure.
        self.input_error: BaseException | Failure | None = None  # A no_skip op runs despite it.
        self.is_urgent = False  # A blocked worker needs the op.
        self.outer: OpNode | None = None  # This op is below it on its thread's stack.
        self.awaiting: dict[Listener, OpNode] = {}  # This has the target of each of its waits.
        self.child_seeds: SeedSequence | None = None
        self.cancel_requested = False
        self.cancel_listeners: list[Listener] = []
        self.raised_first = False  # A push_async function raised before anyone completed the op.


class BulkSlot:
    """An op's place in a ``with engine.bulk()`` block."""

    def __init__(self, join: Callable[[OpNode], None] | None) -> None:
        self.join = join  # The scheduler calls this as it links the op.
        self.run: list[Executor] = []  # The ops of one run share this, to note where they went.
        self.next: OpNode | None = None


class OpNode:
    """An op. Only the core assigns its fields, and after the push only under the lock.

    `blockers` never exceeds `predecessors`, except in a fence. An op is dispatched when `blockers`
    reaches zero, and retires once it has ended and `predecessors` is zero.
    """

    # What to run, and where.
    spec: OpSpec
    call: Call | None = None  # The thread that starts the op takes this, without the lock.
    executor: Executor | None = None
    job: Job | None = None
    bulk: BulkSlot | None = None
    seeds: SeedSequence | None = None
    seed_index = 0

    # What it touches.
    uses: Use | None = None
    targets: Targets | None = None
    kept: list[object] | None = None  # These targets hold data, and must outlive the op.
    result_var: VarNode | None = None

    # Its place in push order, and the sets that it belongs to.
    seq: int
    generation = 0  # This many calls of ``clear_failure()`` without targets precede it.
    older: OpNode | None = None
    newer: OpNode | None = None
    scope: Scope | None = None
    group: OpSet | None = None
    batch: OpSet | None = None

    # Its edges.
    blockers = 0
    predecessors = 0
    first_edge: Edge | None = None
    last_edge: Edge | None = None

    # How far it has come, and who wants to know.
    phase: Phase
    failures: tuple[Failure, ...]  # It passes these on to what it writes.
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
        """Start from a chain of ordered uses, which other ops may have too."""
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

    # These methods serve at any time.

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
        """The ops that this one's function is waiting for."""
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
    """Compiled, this skips the type check that an assignment would make."""
    return cast_to_node(thing) if COMPILED else thing  # type: ignore[name-defined,no-any-return]  # noqa: F821


class Outcome:
    """The base of `Op`: what an op leaves to its handle. The node holds it until the op is done."""

    _node: OpNode
    _value: Any = None
    _has_value = False
    _error: BaseException | None = None
    _traceback: TracebackType | None = None
    _inspectors: list[Callable[[Any], object]] | None = None
    _changes: Any = None  # Once a task may change the result, its users must follow this too.
    _source: OpNode | None = None  # This earlier op calls the user's function, if any does.

    def _add_inspector(self, inspector: Callable[[Any], object]) -> None:
        """This needs the lock."""
        if self._inspectors is None:
            self._inspectors = []
        self._inspectors.append(inspector)
        memory_barrier()


def set_result(outcome: Outcome, value: object) -> None:
    """Call this without the lock, before the op finishes, since inspectors look into `value`.

    Whoever adds an inspector reads `_has_value` afterwards, so one side always sees the other.
    """
    outcome._value, outcome._has_value = value, True
    memory_barrier()
    while outcome._inspectors:
        outcome._inspectors.pop()(value)


use_free_lists(OpNode)
