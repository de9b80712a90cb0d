"""Orders ops by the memory that they touch.

Each footprint that a pending op has claimed is a *region*, with a variable of its own. An op uses
its regions' variables, and follows the users of the regions that overlap them without becoming one.
So two tiles stay independent, even while the whole matrix is a region too.

Methods need the engine's lock unless they say otherwise.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ..core.failures import merge
from ..core.graph import Graph
from ..core.lock import ThreadState
from ..core.node import FenceNode, OpNode, VarNode
from ..core.outcome import Outcome
from ..core.scheduler import Scheduler
from ..core.seams import Resolver
from ..core.shelter import despite_interrupts
from .claims import Claim, claim_array
from .contents import claims_of
from .failed_ranges import FailedRanges
from .footprint import Footprint
from .index import Entry, Index
from .overlap import overlaps

if TYPE_CHECKING:
    from ..core.failures import Failure

_CREDIT_PER_CLAIM, _CREDIT_PER_WAIT = 8, 4096  # Each pays for that many checks in a sweep.


class Region(Footprint):
    var: VarNode
    key: int | None
    claims: int
    as_read: Entry | None
    as_written: Entry | None


class Regions(Resolver):
    """An op's `claims` hold a `Claim` for each array, and each Op that it consumes."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._graph: Graph = scheduler.graph
        self._by_key: dict[int, Region] = {}  # a short cut: the indexes find any region
        self._read = Index()
        self._written = Index()
        self._failed = FailedRanges(scheduler.lock)
        self._consumers: dict[OpNode, list[OpNode]] = {}  # of results that are not known yet
        self._found: list[Any] = []
        self.writes = 0  # how many have been pushed

    def claim(self, target: object, argument: str, reads: bool, writes: bool) -> Claim | None:
        claim = target if type(target) is Claim else claim_array(target)
        if claim is not None:
            claim.argument, claim.reads, claim.writes = argument, reads, writes
        return claim

    def writers_of(self, claim: Claim) -> list[OpNode]:
        found: list[Any] = []
        self._written.search(claim, found)
        return [region.var.writer for region in found if region.var.writer is not None]

    def resolve(self, op: OpNode) -> None:
        claims = op.claims
        assert claims is not None
        writes = self.writes
        for entry in claims:  # which may grow
            if type(entry) is not Claim:
                self._consume(op, entry)
                continue
            claim = entry
            claim.writes_before = writes
            if (twin := claim.twin) is not None:
                twin.argument, twin.reads, twin.writes = claim.argument, claim.reads, claim.writes
                claims.append(twin)
            if type(op) is FenceNode:
                self._watch(op, claim)
            elif not claim.layout.is_empty:
                self._use(op, claim)

    def _watch(self, fence: FenceNode, claim: Claim) -> None:
        if not claim.layout.is_empty:
            for region in self._search(claim, fence.for_write):
                fence.add_use(region.var, True, False)
            self._found.clear()

    def _search(self, claim: Claim, with_readers: bool) -> list[Region]:
        """Return the regions that overlap `claim`, in a shared list that the caller must clear."""
        self._written.search(claim, self._found)
        if with_readers:
            self._read.search(claim, self._found)
        return self._found

    def _use(self, op: OpNode, claim: Claim) -> None:
        key = claim.start + claim.layout.span * 7919 + claim.layout.run * 31
        region = self._by_key.get(key)
        if region is None:
            region = self._by_key[key] = self._new_region(claim)
            region.key = key
        elif not region.is_same(claim):
            region = self._new_region(claim)

        # The region's writer already follows whatever came before it.
        since = -1 if region.var.writer is None else region.var.writer.seq
        for other in self._search(claim, claim.writes):
            if other is not region:
                self._graph.follow(op, other.var, claim.writes, since)
                if claim.writes and claim.covers(other) and not other.covers(claim):
                    self._unlist(other)  # later ops will find this one instead
        self._found.clear()
        self._join(claim, region)
        op.add_use(region.var, claim.reads, claim.writes)

    def _new_region(self, claim: Claim) -> Region:
        region = Region.__new__(Region)
        region.set_place(claim.start, claim.layout)
        region.var = VarNode.__new__(VarNode)
        region.var.set_up(self._scheduler, claim.argument, False)
        region.var.releases_at_launch = not claim.on_host
        region.key = region.as_read = region.as_written = None
        region.claims = 0
        return region

    def _join(self, claim: Claim, region: Region) -> None:
        claim.region = region
        region.claims += 1
        if claim.writes:
            self.writes += 1
            if region.as_written is None:
                region.as_written = self._written.add(region)
        elif region.as_read is None:
            region.as_read = self._read.add(region)

    def _unlist(self, region: Region) -> None:
        if region.as_read is not None:
            self._read.remove(region.as_read)
        if region.as_written is not None:
            self._written.remove(region.as_written)
        region.as_read = region.as_written = None

    # Failures

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failures: tuple[Failure, ...] = ()
        if self._failed.owners:
            for claim in op.claims or ():
                if type(claim) is Claim and claim.reads:
                    failures = merge(failures, self._failed.failures_on(claim, op))
        return failures

    def show_failures(self, fence: FenceNode) -> None:
        if self._failed.owners:
            for claim in fence.claims or ():
                self._failed.show(claim, fence)

    def launch(self, op: OpNode) -> bool:
        if self._failed.owners:
            for claim in op.claims or ():
                if type(claim) is Claim and claim.writes and self._failed.failures_on(claim, op):
                    return False
        if not op.forwards_writes:  # else its result is not known yet
            self._reveal_result(op)
        return True

    def retire(self, op: OpNode, thread: ThreadState) -> None:
        if self._consumers:
            self._reveal_result(op)
        for entry in op.claims or ():
            claim = entry if type(entry) is Claim else None
            if claim is None or claim.region is None:
                continue
            if op.failures and (claim.writes or claim.is_suspect) and not claim.only_orders:
                self._failed.poison(claim, op)
            elif not claim.reads and self._failed.owners and (op.kind == "clear" or not op.no_skip):
                self._failed.clear(claim)
            region, claim.region = claim.region, None
            region.claims -= 1
            if not region.claims:
                self._unlist(region)
                if region.key is not None:
                    del self._by_key[region.key]
        if self._failed.polled:
            thread.duties.append(partial(self.sweep, _CREDIT_PER_CLAIM * len(op.claims or ())))

    def poison(self, claim: Claim, op: OpNode) -> None:
        """Record a write that turns out to be lost after its op has finished."""
        self._failed.poison(claim, op)

    def forget_failures(self, era: int) -> None:
        self._failed.forget_before(era)

    def sweep(self, credit: int = _CREDIT_PER_WAIT) -> None:
        """Release failed objects that only the engine holds. Call it without the lock."""
        self._failed.sweep(credit)

    # Ops as arguments. A consumer reads the arrays in a result, which it may be pushed before.

    def _consume(self, op: OpNode, handle: Outcome) -> None:
        producer: OpNode = handle._node
        if producer.done or (producer.launched and not producer.forwards_writes):
            assert op.claims is not None
            op.claims += _claims_in(handle)
        else:
            self._consumers.setdefault(producer, []).append(op)
            if producer.claims is None:
                producer.claims = []  # so that we hear of it

    def _reveal_result(self, producer: OpNode) -> None:
        consumers = self._consumers.pop(producer, ())
        if producer.outcome is not None and not producer.failures:
            for consumer in consumers:
                for claim in _claims_in(producer.outcome):
                    self._read_late(consumer, claim, producer)

    def _read_late(self, consumer: OpNode, claim: Claim, producer: OpNode) -> None:
        if consumer.claims is None or claim.layout.is_empty:
            return
        if self.writers_of(claim):
            # The producer returned an array that it wrote, so the later writers are behind it.
            other = producer.newer
            while other is not None:
                if other is not consumer and other.blockers and _writes_to(other, claim):
                    self._graph.order(other, consumer)
                other = other.newer
        region = self._new_region(claim)  # its own, as a variable lists its readers in push order
        self._join(claim, region)
        consumer.claims.append(claim)
        self._graph.add_reader(consumer, region.var)


def _claims_in(handle: Outcome) -> list[Claim]:
    """Scan an op's result. This runs the code of the user's objects, and changes no region."""
    claims = despite_interrupts(claims_of, handle._value)
    for claim in claims:
        claim.argument = f"the result of {handle._node.name!r}"
    return claims


def _writes_to(op: OpNode, target: Claim) -> bool:
    for claim in op.claims or ():
        if type(claim) is Claim and claim.writes and claim.region and overlaps(claim, target):
            return True
    return False
