"""Orders the tasks that change an Op's result, as in ``normalise(load())``.

A result that is known is written like any other argument. A pending one may turn out to be a view
of anything that its producer was given, and other results may be views of it in turn. So the task
that changes it does two things:

- It claims the arrays that were given to the producer and to the producer's pending ancestors.
- It writes the variable of a `Family`, which holds those ops and all their pending consumers.
  Whoever uses the result of a member later reads that variable.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.access import MAY_WRITE, OVERWRITE, READ, WRITE, AccessMode, VarNode, new_internal_var
from ..core.fences import TargetFence
from ..core.lock import this_thread
from ..core.waits import wait_for_op
from .contents import is_op
from .kinds import is_changed_by_use
from .parts import claims_of
from .region_set import claims_of_op

if TYPE_CHECKING:
    from ..core.node import OpNode, Outcome
    from .claims import Claim
    from .regions import Regions

# In a chain each change takes over the claims of the one before. Past this many, the push waits.
_MOST_INHERITED = 256


class Family:
    """Pending ops whose results may share memory with one that a task changes."""

    def __init__(self, changer: OpNode) -> None:
        self.var = new_internal_var(changer.spec.owner, "results that may share memory")
        self.changer = changer  # This is the latest.
        self.newcomers: list[OpNode] = []  # These have been given a member's result since.

    def is_over(self) -> bool:
        return self.changer.phase.is_retired


class Changes:
    """What the users of one Op must follow, besides that op."""

    def __init__(self, regions: Regions) -> None:
        self.regions = regions
        self.var: VarNode | None = None  # Tasks that are given this very Op to change write it.
        self.first_changer: OpNode | None = None
        self.families: tuple[Family, ...] = ()
        self.covered_by: OpNode | None = None  # That task has claimed all that the op may return.

    def add_user(self, op: OpNode) -> None:
        if self.var is not None:
            op.add_use(self.var, READ)
        self.follow_families(op)

    def follow_families(self, op: OpNode) -> None:
        for family in self.families:
            if family.is_over():
                family.newcomers = []
            else:
                op.add_use(family.var, READ)
                family.newcomers += [op] if op.spec.is_op else []

    def new_fence(self, handle: Outcome) -> TargetFence | None:
        """Make the fence that ``result()`` waits for once the op is done, if it needs one."""
        lock, running = self.regions.scheduler.lock, this_thread().op
        if running is not None and running.spec.owner is self.regions.scheduler:
            own = lock.read(running.variables)
            if self.var in own or lock.read(getattr, handle._node, "result_var") in own:
                return None  # The running op has declared it, and so has its place in push order.
        if self.var is None:
            if all(family.is_over() for family in self.families):
                return None
            claims = claims_of(handle._value)
            if not any(lock.read(self.regions.is_claimed, claim) for claim in claims):
                return None
        fence = TargetFence(self.regions.scheduler, False)
        self.add_user(fence)
        return fence


def declare_change(
    regions: Regions,
    op: OpNode,
    handle: Outcome,
    mode: AccessMode,
    captured: dict[VarNode, list[OpNode]] | None,
) -> bool:
    """Order `op` as a writer of the Op. Return whether the caller must declare a known result.

    In a capture, `captured` has the consumers of each result.
    """
    scheduler, search = regions.scheduler, _Search(regions, op, captured)
    op.add_use(scheduler.lock.read(scheduler.result_var, handle._node), READ)
    op.keep(handle)
    if handle._node.phase.is_captured and captured is None:
        return False  # The push will be refused.
    search.may_wait = scheduler.may_block(this_thread()) and captured is None
    while (awaited := scheduler.lock.read(search.run, handle)) is not None:
        wait_for_op(awaited, None)
    op.add_use(handle._changes.var, mode)
    if search.is_known:
        handle._changes.follow_families(op)
        return True
    regions.consume(op, handle, mode)
    claims = search.claims + [claim for known in search.known for claim in claims_of(known._value)]
    for claim in {(one.start, one.layout): one for one in filter(_may_be_changed, claims)}.values():
        guess = claim.repeat(claim.holder)
        guess.only_order()
        regions.add_claim(op, guess, claim.argument, MAY_WRITE)
    return False


def _may_be_changed(claim: Claim) -> bool:
    """Tasks often share settings, paths and random generators, and do not return them."""
    holder: Any = claim.holder
    if claim.is_object():
        return claim.mode.writes and not (isinstance(holder, str) or is_changed_by_use(holder))
    return bool(getattr(getattr(holder, "flags", None), "writeable", True))


class _Search:
    """Finds the relatives of one Op, under one hold of the lock so that none finishes meanwhile."""

    def __init__(
        self, regions: Regions, op: OpNode, captured: dict[VarNode, list[OpNode]] | None
    ) -> None:
        self._regions, self._op, self._captured = regions, op, captured
        self.may_wait = self.is_known = False
        self.claims: list[Claim] = []
        self.known: list[Outcome] = []  # The ancestors were given these results.

    def run(self, handle: Outcome) -> OpNode | None:
        """Return an op that the pusher must wait for before it tries again, or else None."""
        changes = self._changes_of(handle)
        self.is_known = handle._has_value
        if not (self.is_known or handle._node.phase.is_done):
            awaited = self._join_family(handle)
            if awaited is not None:
                return awaited
        if changes.var is None or not self._is_pushed(changes.first_changer):
            self._follow_consumers(handle, changes)
        return None

    def _follow_consumers(self, handle: Outcome, changes: Changes) -> None:
        """Later users of the Op read its variable, but those pushed so far do not."""
        producer = handle._node
        for consumer in self._consumers_of(producer):
            self._follow(consumer)
        changes.first_changer = self._op
        if changes.var is None:
            name = f"the result of {producer.spec.name}"
            changes.var = new_internal_var(producer.spec.owner, name, True)
            if producer.phase.is_captured:  # Each launch starts with a new result.
                producer.add_use(changes.var, OVERWRITE)

    def _join_family(self, handle: Outcome) -> OpNode | None:
        ancestors, covered, families = self._ancestors(handle, True)
        if not all(map(self._is_complete, families)):
            ancestors, covered, families = self._ancestors(handle, False)
            families = [*families, Family(self._op)]
        inherited = [
            claim for one in covered for claim in claims_of_op(one) if claim.mode is MAY_WRITE
        ]
        for ancestor in ancestors:
            if self._captured is not None and not ancestor._node.phase.is_captured:
                return ancestor._node  # A graph cannot join the family of ops outside it.
        if self.may_wait and len(inherited) > _MOST_INHERITED:
            return handle._node
        self.claims = inherited + [claim for one in ancestors for claim in claims_of_op(one._node)]
        for family in families or [Family(self._op)]:
            self._op.add_use(family.var, WRITE)
            family.changer = self._op
            newcomers, family.newcomers = family.newcomers, [self._op]
            self._add_members(family, [*newcomers, *[one._node for one in ancestors]])
        for ancestor in ancestors:
            ancestor._changes.covered_by = self._op
        return None

    def _ancestors(
        self, handle: Outcome, stops_at_covered: bool
    ) -> tuple[list[Outcome], set[OpNode], list[Family]]:
        """Return the pending ancestors, the tasks that cover any others, and their families."""
        ancestors, covered, families = [], set(), dict[Family, None]()
        self.known, todo, seen = [], [handle], {handle._node}
        for one in todo:
            if one._has_value:
                self.known.append(one)
            if one._has_value or one._node.phase.is_done:
                continue
            changes = self._changes_of(one)
            families |= {family: None for family in changes.families if not family.is_over()}
            if stops_at_covered and changes.covered_by and self._is_pushed(changes.covered_by):
                covered.add(changes.covered_by)
                continue
            ancestors.append(one)
            for kept in one._node.kept or ():
                if is_op(kept) and kept._node not in seen:  # type: ignore[attr-defined]
                    seen.add(kept._node)  # type: ignore[attr-defined]
                    todo.append(kept)  # type: ignore[arg-type]
        return ancestors, covered, list(families)

    def _is_complete(self, family: Family) -> bool:
        """A refused push loses what it has found, and the Op of a finished op cannot be reached."""
        has_lost_newcomer = any(newcomer.phase.is_done for newcomer in family.newcomers)
        return self._is_pushed(family.changer) and not has_lost_newcomer

    def _is_pushed(self, op: OpNode | None) -> bool:
        if op is None or op is self._op:
            return op is not None
        return op.seq >= 0 or (self._captured is not None and op.outcome is not None)

    def _add_members(self, family: Family, ops: list[OpNode]) -> None:
        seen = set()
        for op in ops:
            if op in seen or op is self._op or not self._is_pushed(op):
                continue
            seen.add(op)
            if op.outcome is not None:
                changes = self._changes_of(op.outcome)
                if family in changes.families:
                    continue
                changes.families = (*[one for one in changes.families if not one.is_over()], family)
            self._follow(op)
            ops += self._consumers_of(op)

    def _consumers_of(self, op: OpNode) -> list[OpNode]:
        if op.result_var is None:
            return []
        consumers = [] if self._captured is None else [*self._captured.get(op.result_var, ())]
        use = op.result_var.readers
        while use is not None:
            consumers.append(use.user)
            use = use.older
        return consumers

    def _follow(self, earlier: OpNode) -> None:
        """Order the change after `earlier`, without passing on its failure."""
        if earlier.phase.is_retired:
            return
        var = new_internal_var(self._op.spec.owner, "an Op's result")
        if earlier.phase.is_captured:
            earlier.add_use(var, READ)
        else:
            self._regions.scheduler.graph.add_reader(earlier, var)
        self._op.add_use(var, WRITE)

    def _changes_of(self, handle: Outcome) -> Changes:
        if handle._changes is None:
            handle._changes = Changes(self._regions)
        return handle._changes  # type: ignore[no-any-return]
