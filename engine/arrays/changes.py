"""Orders the tasks that change an Op's result, as in ``normalise(load())``.

Such a task is a *changer*. If the result is known, the changer writes it like any other argument.
A pending result may turn out to be a view of anything that its producer was given, and other
results may be views of it in turn. So its changer must be ordered against two kinds of op:

- Ops that use arrays directly. The changer claims the arrays that were given to the producer and
  to the producer's pending ancestors. It then *covers* those ops, so that the next changer can stop
  its search at them and inherit the claims.
- Ops that use related results. The ancestors and all their pending consumers form a `Family`. The
  changer follows every member and writes the family's variable, which later consumers read.

A push can still be refused after its search, so nothing relies on a changer that was not pushed.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.access import MAY_WRITE, OVERWRITE, READ, WRITE, AccessMode, VarNode, new_internal_var
from ..core.fences import TargetFence
from ..core.thread_state import this_thread
from ..core.waits import wait_for_op
from .contents import is_op
from .kinds import is_changed_by_use
from .parts import claims_of
from .region_set import claims_of_op

if TYPE_CHECKING:
    from ..core.node import OpNode, Outcome
    from .claims import Claim
    from .regions import Regions

# In a chain, each changer inherits the claims of the previous one. Past this many, the push waits.
_MOST_INHERITED = 256


class Family:
    """Pending ops whose results may share memory.

    Every consumer of a member is a member too, or is in `newcomers`. The latest changer follows
    all members, so the family is over once that changer has retired.
    """

    def __init__(self, changer: OpNode) -> None:
        self.var = new_internal_var(changer.spec.owner, "results that may share memory")
        self.changer = changer
        self.written: list[VarNode] = []  # The latest changer writes these to follow the members.
        self.newcomers: list[OpNode] = []
        self.merged_into: Family | None = None

    def current(self) -> Family:
        """Return the family that this one has been merged into, or else this family."""
        last = self
        while last.merged_into is not None:
            last = last.merged_into
        family = self
        while family.merged_into is not None:
            family.merged_into, family = last, family.merged_into
        return last


class Changes:
    """Records what the users of one Op must follow, besides the op that makes its result."""

    def __init__(self, regions: Regions) -> None:
        self.regions = regions
        self.var: VarNode | None = None  # The changers of this Op write this variable.
        self.first_changer: OpNode | None = None  # It follows the users that precede `var`.
        self.families: dict[Family, None] = {}
        self.covered_by: OpNode | None = None

    def live_families(self) -> list[Family]:
        """Return the families whose latest changer has not retired. This needs the lock."""
        current = {family.current(): None for family in self.families}
        self.families = {one: None for one in current if not one.changer.phase.is_retired}
        return list(self.families)

    def add_user(self, op: OpNode) -> None:
        """Order `op` after the tasks that change this result, or a result that may share memory."""
        if self.var is not None:
            op.add_use(self.var, READ)
        self.follow_families(op)

    def follow_families(self, op: OpNode) -> None:
        if self.families:
            self.regions.scheduler.lock.read(self._follow_families, op)

    def _follow_families(self, op: OpNode) -> None:
        for family in self.live_families():
            op.add_use(family.var, READ)
            if op.spec.is_op:
                family.newcomers.append(op)

    def new_fence(self, handle: Outcome) -> TargetFence | None:
        """Make the fence that ``result()`` waits for once the op is done, or return None."""
        lock, running = self.regions.scheduler.lock, this_thread().op
        if running is not None and running.spec.owner is self.regions.scheduler:
            own = lock.read(running.variables)
            if self.var in own or lock.read(getattr, handle._node, "result_var") in own:
                return None  # The running op has declared it, and so has its place in push order.
        if self.var is None:  # Only a related result is changed, and it may share no memory.
            claims = claims_of(handle._value) if lock.read(self.live_families) else []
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
    """Order `op` as a changer of the Op. Return whether the caller must declare a known result.

    In a capture, `captured` has the consumers of each result.
    """
    scheduler, search = regions.scheduler, _Search(regions, op, captured)
    op.add_use(scheduler.lock.read(scheduler.result_var, handle._node), READ)
    op.keep(handle)
    if handle._node.phase.is_captured and captured is None:
        return False  # The push will be refused.
    while (awaited := scheduler.lock.read(search.try_to_order, handle)) is not None:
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
    """Say whether a result might share this claim's array or object, and let a task change it.

    Settings, paths and random generators do not count. Tasks often share them, and seldom return
    them.
    """
    holder: Any = claim.holder
    if claim.is_object():
        return claim.mode.writes and not (isinstance(holder, str) or is_changed_by_use(holder))
    return bool(getattr(getattr(holder, "flags", None), "writeable", True))


class _Search:
    """Finds the ops whose results may share memory with one Op's result.

    The search holds the lock throughout, so that none of those ops finishes meanwhile.
    """

    def __init__(
        self, regions: Regions, op: OpNode, captured: dict[VarNode, list[OpNode]] | None
    ) -> None:
        self._regions, self._op, self._captured = regions, op, captured
        self._may_wait = captured is None and regions.scheduler.may_block(this_thread())
        self.is_known = False
        self.claims: list[Claim] = []
        self.known: list[Outcome] = []  # The ancestors were given these results.

    def try_to_order(self, handle: Outcome) -> OpNode | None:
        """Order the changer, or else change nothing and return an op to wait for first."""
        self.is_known = handle._has_value
        if not (self.is_known or handle._node.phase.is_done):
            ancestors, inherited, families = self._ancestors(handle, stops_at_covered=True)
            if any(op.phase.is_done for family in families for op in family.newcomers):
                # A finished op has let go of its Op, so only claims can order that Op's users.
                ancestors, inherited, families = self._ancestors(handle, stops_at_covered=False)
            if self._may_wait and len(inherited) > _MOST_INHERITED:
                return handle._node
            ops = [ancestor._node for ancestor in ancestors]
            for op in ops if self._captured is not None else ():
                if not op.phase.is_captured:
                    return op  # A graph cannot join the family of ops outside it.
            self.claims = inherited + [claim for op in ops for claim in claims_of_op(op)]
            self._lead(families, ops)
            for ancestor in ancestors:
                ancestor._changes.covered_by = self._op
        self._follow_users(handle)
        return None

    def _ancestors(
        self, handle: Outcome, stops_at_covered: bool
    ) -> tuple[list[Outcome], list[Claim], list[Family]]:
        """Return the pending ancestors, the inherited claims, and the families that were met.

        If `stops_at_covered`, the search stops at an op that an earlier changer covers, and
        inherits the claims of that changer.
        """
        ancestors, covering, families = [], dict[Any, None](), dict[Family, None]()
        self.known, seen = [], {handle._node}
        todo: list[Any] = [handle]
        for one in todo:
            if one._has_value:
                self.known.append(one)
            if one._has_value or one._node.phase.is_done:
                continue
            changes = self._changes_of(one)
            families |= dict.fromkeys(changes.live_families())
            if stops_at_covered and self._is_pushed(changes.covered_by):
                covering[changes.covered_by] = None
                continue
            ancestors.append(one)
            for kept in one._node.kept or ():
                if is_op(kept) and kept._node not in seen:
                    seen.add(kept._node)
                    todo.append(kept)
        claims = [claim for op in covering for claim in claims_of_op(op) if claim.mode is MAY_WRITE]
        return ancestors, claims, list(families)

    def _lead(self, families: list[Family], ops: list[OpNode]) -> None:
        """Merge `families` and `ops` into one family, and make the new op its latest changer."""
        family = families[0] if families else Family(self._op)
        written = [family.var]
        for other in families:
            ops += other.newcomers
            if other.changer is self._op or not self._is_pushed(other.changer):
                written += other.written
            if other is not family:
                other.merged_into, other.newcomers = family, []
                written.append(other.var)
        written += [self._read_by(member) for member in self._add_members(family, ops)]
        family.changer, family.newcomers = self._op, [self._op]
        family.written = list(dict.fromkeys(written))
        for var in family.written:
            self._op.add_use(var, WRITE)

    def _add_members(self, family: Family, ops: list[OpNode]) -> list[OpNode]:
        """Add `ops` and their consumers, and return the unfinished ones that were not members."""
        added: dict[OpNode, None] = {}
        for op in ops:
            if op in added or op is self._op or op.phase.is_retired or not self._is_pushed(op):
                continue
            if op.outcome is not None:
                families = self._changes_of(op.outcome).families
                if family in families:
                    continue
                families[family] = None
            added[op] = None
            ops += self._consumers_of(op)
        return list(added)

    def _follow_users(self, handle: Outcome) -> None:
        """Put the Op's first changer after the consumers that have been pushed so far.

        Those consumers do not read `Changes.var`, which orders all later ones.
        """
        producer, changes = handle._node, self._changes_of(handle)
        if not self._is_pushed(changes.first_changer):
            changes.first_changer = self._op
            for consumer in self._consumers_of(producer):
                self._op.add_use(self._read_by(consumer), WRITE)
        if changes.var is None:
            name = "the result of " + producer.spec.name
            changes.var = new_internal_var(producer.spec.owner, name, True)
            if producer.phase.is_captured:  # Each launch starts with a new result.
                producer.add_use(changes.var, OVERWRITE)

    def _is_pushed(self, op: OpNode | None) -> bool:
        if op is None or op is self._op:
            return op is not None
        return op.seq >= 0 or (self._captured is not None and op.outcome is not None)

    def _consumers_of(self, op: OpNode) -> list[OpNode]:
        if op.result_var is None:
            return []
        consumers = [] if self._captured is None else [*self._captured.get(op.result_var, ())]
        use = op.result_var.readers
        while use is not None:
            consumers.append(use.user)
            use = use.older
        return consumers

    def _read_by(self, earlier: OpNode) -> VarNode:
        """Return a new variable that `earlier` reads.

        An op that writes the variable follows `earlier`, without sharing its failure.
        """
        var = new_internal_var(self._op.spec.owner, "an Op's result")
        if earlier.phase.is_captured:
            earlier.add_use(var, READ)
        else:
            self._regions.scheduler.graph.add_reader(earlier, var)
        return var

    def _changes_of(self, handle: Outcome) -> Changes:
        if handle._changes is None:
            handle._changes = Changes(self._regions)
        return handle._changes  # type: ignore[no-any-return]
