"""The graph's records of ops and variables.

Users hold an `Op` or a `Var`, never a node. A finished node keeps none of their objects, so the
engine may leave one in a queue or a frame without keeping data alive.

Compiled, these records are hidden from the garbage collector, and chained to each other instead of
kept in lists, which it would track: with thousands of ops pending it otherwise takes a third of the
time. So every cycle among them must be broken by hand, at the latest when the op finishes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from .lineage import Lineage
from .outcome import Outcome
from .scope import Scope

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context as ContextVars
    from types import CodeType

    from ...ctx.context import Context
    from ...ctx.resources import Resource
    from .bulk import Bulk, Run
    from .failures import Failure
    from .members import Members
    from .scheduler import Scheduler
    from .seams import Job, Lane, Waiter

State = Literal["pending", "running", "done", "failed", "skipped", "cancelled"]
Kind = Literal["op", "delete", "clear", "fence"]

# Compiled, a new record's fields are None and zero already.
_STARTS_BLANK = not __file__.endswith((".py", ".pyc"))


class VarNode:
    """A variable: its unfinished users, and what the finished ones left behind."""

    def __init__(self, scheduler: Scheduler, name: str | None, carries_failure: bool) -> None:
        self.set_up(scheduler, name, carries_failure)

    def set_up(self, scheduler: Scheduler, name: str | None, carries_failure: bool) -> None:
        self.scheduler = scheduler
        self.name = name
        self.carries_failure = carries_failure
        self.releases_at_launch = True
        self.deleted = False
        self.writer: OpNode | None = None
        self.readers: Use | None = None  # the newest of those since the writer
        self.version = 0
        self.version_seq = -1  # the op behind `version`, which may list the variable twice
        self.failures: tuple[Failure, ...] = ()
        self.failed_era = 0
        self.is_result = False  # stands for an Op that is used as a target

    def failures_in(self, era: int) -> tuple[Failure, ...]:
        """What spoils this variable for an op pushed after `era` calls of ``clear_failure()``."""
        return self.failures if self.failed_era == era or self.is_result else ()

    def add_reader(self, use: Use, op: OpNode) -> None:
        use.op = op
        use.older_reader = self.readers
        if self.readers is not None:
            self.readers.newer_reader = use
        self.readers = use

    def remove_reader(self, use: Use) -> None:
        if use.older_reader is not None:
            use.older_reader.newer_reader = use.newer_reader
        if use.newer_reader is not None:
            use.newer_reader.older_reader = use.older_reader
        else:
            self.readers = use.older_reader
        use.op = use.older_reader = use.newer_reader = None


class Use:
    """One mention of a variable by an op. A plain write also reads, and an overwrite does not."""

    var: VarNode
    reads: bool
    writes: bool
    next: Use | None  # of the same op
    is_ordered: bool  # by a captured graph, as are the rest: all launches share them

    # While it is among the variable's readers.
    op: OpNode | None
    older_reader: Use | None
    newer_reader: Use | None


class Edge:
    """Keeps a successor from starting until its op finishes or, within a domain, is launched."""

    successor: OpNode
    at_launch: bool
    next: Edge | None  # of the same op


class OpNode:
    """An op. After its push, fields change only under the engine's lock or on its own thread."""

    def __init__(self, scheduler: Scheduler, kind: Kind, name: str) -> None:
        self.set_up(scheduler, kind, name)

    def set_up(self, scheduler: Scheduler, kind: Kind, name: str) -> None:
        """With ``__new__``, this makes a node without a Python call."""
        self.scheduler = scheduler
        self.kind = kind
        self.name = name
        self.seq = -1
        self.state: State = "pending"
        self.args: tuple[Any, ...] = ()
        self.resources: tuple[Resource, ...] = ()
        self.failures: tuple[Failure, ...] = ()  # all that spoil its writes
        if not _STARTS_BLANK:
            self._blank()

    def _blank(self) -> None:
        self.outcome: Outcome | None = None
        self.code: CodeType | None = None  # with `lasti`, the push site: a line is slow to find
        self.lasti = 0

        # What to run.
        self.fn: Callable[..., Any] | None = None
        self.context_vars: ContextVars | None = None
        self.ctx: Context | None = None
        self.lane: Lane | None = None
        self.job: Job | None = None
        self.priority = 0
        self.is_async = False
        self.is_train = False
        self.need_grad = False
        self.no_skip = False
        self.bulk: Bulk | None = None  # until it is linked
        self.bulk_run: Run | None = None
        self.next_in_bulk: OpNode | None = None
        self.lineage: Lineage | None = None
        self.lineage_index = 0
        self.offspring: Lineage | None = None

        # What it touches.
        self.uses: Use | None = None
        self.claims: list[Any] | None = None  # for the resolver
        self.targets: list[object] | None = None  # those that hold data, to keep them alive
        self.result_var: VarNode | None = None

        # Its place in the graph.
        self.era = 0
        self.older: OpNode | None = None
        self.newer: OpNode | None = None
        self.scope: Scope | None = None
        self.group: Members | None = None  # for a fence, the one that it waits for
        self.replay: FenceNode | None = None  # the launch that it is part of
        self.epoch = 0
        self.blockers = 0  # edges that keep it from starting
        self.predecessors = 0  # edges that keep it from finishing
        self.first_edge: Edge | None = None
        self.last_edge: Edge | None = None
        self.domain: object = None
        self.forwards_writes = False  # its domain hands on what was written to the same variable
        self.leaders: list[OpNode] | None = None  # the predecessors that release it at launch

        # How far it has come.
        self.is_captured = False  # so it will never run
        self.queued = False
        self.urgent = False
        self.in_function = False
        self.raised_first = False  # an async op, before anyone completed it
        self.launched = False
        self.ended = False  # nothing is left to run, though predecessors may be unfinished
        self.done = False  # as users see it: finished, or cancelled
        self.retired = False  # out of the graph
        self.failure: Failure | None = None  # its own
        self.input_error: BaseException | Failure | None = None
        self.cancel_requested = False

        # Who is interested.
        self.waiters: list[Waiter] | None = None
        self.callbacks: list[Callable[[], object]] | None = None
        self.cancel_callbacks: list[Callable[[], object]] | None = None
        self.outer: OpNode | None = None  # the op below it on its thread's stack
        self.awaiting: list[OpNode] | None = None

    def add_use(self, var: VarNode, reads: bool, writes: bool) -> None:
        use = Use.__new__(Use)
        use.var, use.reads, use.writes, use.next = var, reads, writes, self.uses
        if not _STARTS_BLANK:
            use.op = use.older_reader = use.newer_reader = None
            use.is_ordered = False
        self.uses = use

    def drop_uses(self) -> None:
        # One at a time, since freeing a long chain at once would overflow the C stack.
        while self.uses is not None:
            self.uses = self.uses.next

    def __dealloc__(self) -> None:
        while self.uses is not None:  # those of a refused push; Cython calls this
            self.uses = self.uses.next

    def variables(self) -> list[VarNode]:
        variables = []
        use = self.uses
        while use is not None:
            variables.append(use.var)
            use = use.next
        return variables

    def append_edge(self, successor: OpNode, at_launch: bool) -> None:
        edge = Edge.__new__(Edge)
        edge.successor, edge.at_launch, edge.next = successor, at_launch, None
        if self.last_edge is None:
            self.first_edge = edge
        else:
            self.last_edge.next = edge
        self.last_edge = edge

    def remove_edge(self, successor: OpNode) -> None:
        previous, edge = None, self.first_edge
        while edge is not None and edge.successor is not successor:
            previous, edge = edge, edge.next
        assert edge is not None
        if previous is None:
            self.first_edge = edge.next
        else:
            previous.next = edge.next
        if self.last_edge is edge:
            self.last_edge = previous

    def successors(self) -> list[OpNode]:
        successors = []
        edge = self.first_edge
        while edge is not None:
            successors.append(edge.successor)
            edge = edge.next
        return successors


class FenceNode(OpNode):
    """An op that nothing has to wait for: it only watches others finish."""

    def __init__(self, scheduler: Scheduler, for_all: bool, for_write: bool) -> None:
        self.set_up(scheduler, "fence", "fence")
        self.no_skip = True
        self.for_all = for_all
        self.for_write = for_write
        self.launched_ops = 0  # if it stands for the launch of a graph
        self.members = 0  # those of them that are not done
        # Each predecessor, with the variables whose failures count once it has finished.
        self.watched: dict[OpNode, list[VarNode]] = {}
        self.watched_scope: Scope | None = None
        self.met: dict[Failure, None] | None = None  # all of them, unlike what an op passes on

    def meet(self, failures: tuple[Failure, ...]) -> None:
        if failures:
            self.met = self.met or {}
            self.met.update(dict.fromkeys(failures))


def site(code: CodeType | None, lasti: int) -> str | None:
    if code is None:
        return None
    for start, end, line in code.co_lines():
        if start <= lasti < end and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"


def label(name: str, code: CodeType | None, lasti: int) -> str:
    """How messages name an op."""
    return repr(name) if code is None else f"{name!r} pushed at {site(code, lasti)}"
