"""Orders ops by the memory that they touch.

A *claim* is one op's access to an array or object. Each footprint that a pending op has claimed is
a *region*, with a variable of its own. An op uses its regions' variables, and follows the users of
the regions that overlap them without becoming one. So two tiles stay independent, even while the
whole matrix is a region too.

Methods need the lock unless they say otherwise.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

from ...ctx.context import Context, DeviceType, gpu
from ..core.access import LATE_OVERWRITE, LATE_WRITE, READ, AccessMode
from ..core.failures import merge
from ..core.fences import Fence
from ..core.graph import DependencyGraph, clears_failure
from ..core.interfaces import Listener
from ..core.node import OpNode, Outcome
from ..core.scheduler import Scheduler
from ..core.targets import Resolver
from ..runtime.cpython import IS_ATOMIC, gc_untrack
from ..runtime.free_lists import use_free_lists
from .claims import Claim, claim_against_writers, claim_array
from .failed_ranges import FailedRanges
from .late_reads import WriteLog
from .neighbours import Neighbours
from .parts import claims_of
from .region_set import Claimant, Region, RegionSet

if TYPE_CHECKING:
    from ..core.failures import Failure

_CREDIT_PER_CLAIM, _CREDIT_PER_WAIT = 8, 4096  # See `FailedRanges.sweep`.


class ConsumedResult:
    """The result of an Op that was passed to another op, the *consumer*.

    The consumer reads the arrays in that result, which may not exist yet.
    """

    def __init__(self, producer: OpNode, mode: AccessMode) -> None:
        self.producer, self.mode = producer, mode
        self.scans: list[list[Claim]] = []  # The pusher and the producer's thread may both add one.

    def scan(self, result: object) -> None:
        """Claim the result's arrays. This may run the user's code, so call it without the lock."""
        claims = claims_of(result)
        for claim in claims:
            claim.argument = f"the result of {self.producer.spec.name!r}"
            if self.mode.changes:
                claim.mode = LATE_WRITE if self.mode.reads else LATE_OVERWRITE
        self.scans.append(claims)


class OpClaims(Claimant):
    """One op's claims, and the results that it consumes."""

    regions: Regions
    consumed: list[ConsumedResult] | None = None
    consumers: list[tuple[OpNode, ConsumedResult]] | None = None  # These wait for its result.

    def resolve(self, op: OpNode) -> None:
        self.regions.resolve(op, self)

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failed = self.regions.failed
        failures: tuple[Failure, ...] = ()
        if not failed.owners:
            return failures
        if isinstance(op, Fence):
            return tuple([f for claim in self.claims for f in failed.failures_for_wait(claim, op)])
        for claim in self.claims:
            if claim.mode.reads:
                failures = merge(failures, failed.failures_on(claim, op))
        return failures

    def launch(self, op: OpNode) -> bool:
        for claim in self.claims if self.regions.failed.owners else ():
            if claim.mode.writes and self.regions.failed.failures_on(claim, op):
                return False
        if op.job is None or not op.job.forwards_writes:  # Otherwise the result is still unknown.
            self.regions.serve_consumers(op, self)
        return True

    def retire(self, op: OpNode) -> None:
        self.regions.retire(op, self)


class ForgetFailures(Listener):
    def __init__(self, failed: FailedRanges, generation: int) -> None:
        self._failed, self._generation = failed, generation

    def notify(self, op: OpNode | None) -> None:
        self._failed.forget_before(self._generation)


class Regions(Resolver):
    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.failed = FailedRanges(scheduler.lock)
        self.writes = 0  # This many writes have been pushed.
        self.warned_sites: set[str] = set()
        self._graph: DependencyGraph = scheduler.graph
        self._set = RegionSet(scheduler)
        self._neighbours = Neighbours(scheduler.graph, self._set)
        self._write_log: WriteLog | None = None

    # The pusher calls these methods without the lock.

    def declare(self, op: OpNode, target: object, argument: str, mode: AccessMode) -> bool:
        claim = target if type(target) is Claim else claim_array(target)
        if claim is not None:
            self.add_claim(op, claim, argument, mode)
        return claim is not None

    def add_claim(self, op: OpNode, claim: Claim, argument: str, mode: AccessMode) -> None:
        claim.argument = argument
        claim.mode = mode
        self._targets_of(op).claims.append(claim)

    def consume(self, op: OpNode, handle: Outcome, mode: AccessMode) -> None:
        result, targets = ConsumedResult(handle._node, mode), self._targets_of(op)
        if not (handle._has_value or handle._node.phase.is_captured):
            self.scheduler.lock.read(handle._add_inspector, result.scan)
        if handle._has_value:
            result.scan(handle._value)
        targets.consumed = targets.consumed or []
        targets.consumed.append(result)

    def consume_again(self, op: OpNode, handle: Outcome, mode: AccessMode) -> None:
        """As `consume`, for a launch of the graph that captured `op`.

        Since the capture, tasks may have been pushed that change the result.
        """
        if handle._changes is not None and not mode.writes:
            handle._changes.add_user(op)
        self.consume(op, handle, mode)

    def whole_writers_of(self, thing: object) -> list[OpNode]:
        """Return the pending ops that write an object as a whole, and not just its fields."""
        probe = claim_against_writers(thing)
        if IS_ATOMIC:  # No other thread can be in the middle of changing the index.
            return self._writers_of(probe)
        return self.scheduler.lock.read(self.writers_of, probe)

    def sweep(self, credit: int = _CREDIT_PER_WAIT) -> BaseException | None:
        """Release the failed objects that only the engine holds, and return any interrupt."""
        return self.failed.sweep(credit) if self.failed.polled else None

    def _targets_of(self, op: OpNode) -> OpClaims:
        targets: OpClaims | None = op.targets  # type: ignore[assignment]
        if targets is None:
            targets = OpClaims.__new__(OpClaims)
            targets.regions, targets.claims = self, []
            gc_untrack(targets.claims)
            op.set_targets(targets)
        return targets

    # Linking

    def writers_of(self, claim: Claim) -> list[OpNode]:
        """Wrap `_writers_of`, since Cython cannot pass a C method as a value."""
        return self._writers_of(claim)

    def is_claimed(self, claim: Claim) -> bool:
        found: list[Any] = []
        self._set.search(claim, True, found)
        return bool(found)

    def _writers_of(self, claim: Claim) -> list[OpNode]:
        found: list[Any] = []
        self._set.search(claim, False, found)
        return [region.var.writer.user for region in found if region.var.writer is not None]

    def resolve(self, op: OpNode, targets: OpClaims) -> None:
        if targets.consumed is not None:
            self._resolve_results(op, targets, targets.consumed)
        claims, writes = targets.claims, self.writes
        for claim in claims:  # The list may grow during the loop.
            claim.writes_before = writes
            if claim.twin is not None:
                claim.twin.argument, claim.twin.mode = claim.argument, claim.mode
                claims.append(claim.twin)
            if claim.layout.is_empty:
                continue
            if op.spec.is_op or not isinstance(op, Fence):
                self._use(op, claim)
            else:
                self._watch(op, claim)

    def _resolve_results(
        self, op: OpNode, targets: OpClaims, results: list[ConsumedResult]
    ) -> None:
        for result in results:
            if result.scans:
                targets.claims += result.scans[0]
            elif not result.producer.phase.is_done:
                producer = self._targets_of(result.producer)
                producer.consumers = producer.consumers or []
                producer.consumers.append((op, result))

    def _use(self, op: OpNode, claim: Claim) -> None:
        region = self._set.region_for(claim)
        self._neighbours.follow(op, claim, region)
        self._set.join(claim, region)
        self.writes += claim.mode.writes
        op.add_use(region.var, claim.mode)

    def _watch(self, fence: Fence, claim: Claim) -> None:
        found: list[Any] = []
        self._set.search(claim, fence.waits_for_readers, found)
        for region in found:
            if fence.waits_for_readers:
                self._graph.limit_readers(region.var)
            fence.add_use(region.var, READ)

    # Finishing

    def retire(self, op: OpNode, targets: OpClaims) -> None:
        if targets.consumers is not None:
            self.serve_consumers(op, targets)
        for claim in targets.claims:
            if claim.region is None:
                continue
            if op.failures and (claim.mode.changes or claim.is_suspect) and not claim.only_orders:
                self.failed.poison(claim, op.failures, op.seq, op.generation)
            elif self.failed.owners and clears_failure(op, claim.mode):
                self.failed.clear(claim)
            self._set.leave(claim)
        if self._write_log is not None and self._set.is_empty():
            self._write_log.clear()
            self._write_log = None
        if self.failed.polled:
            self.scheduler.lock.defer(partial(self.sweep, _CREDIT_PER_CLAIM * len(targets.claims)))

    def clear_all_failures(self) -> None:
        self.scheduler.clear_all_failures(ForgetFailures(self.failed, self._graph.generation + 1))

    def serve_consumers(self, producer: OpNode, targets: OpClaims) -> None:
        """Make the consumers that were pushed before the result was known read its arrays."""
        consumers, targets.consumers = targets.consumers, None
        shared: dict[tuple[int, object], Region] = {}
        for consumer, result in consumers or ():
            for claim in result.scans[0] if result.scans and not producer.failures else ():
                if consumer.targets is not None and not claim.layout.is_empty:
                    # A variable lists its readers in push order, so these need their own region.
                    if (key := (claim.start, claim.layout)) not in shared:
                        shared[key] = self._set.new_region(claim)
                    self._read_late(consumer, claim, producer, shared[key])
        self.scheduler.lock.drop(consumers)

    def _read_late(self, consumer: OpNode, claim: Claim, producer: OpNode, region: Region) -> None:
        found: list[Any] = []
        self._set.search(claim, False, found)
        has_later_writer = False
        for other in found:
            other.has_neighbours, other.write_search = True, None  # Its next write must search.
            writer = other.var.last_writer()
            has_later_writer |= writer is not None and writer.seq > producer.seq
        if has_later_writer:
            self._write_log = self._write_log or WriteLog(self._graph)
            self._write_log.order(consumer, claim, producer)
        self._set.join(claim, region)
        self._targets_of(consumer).claims.append(claim)
        self._graph.add_reader(consumer, region.var)


def failed_claims(op: OpNode) -> tuple[Failure, ...]:
    """Return the failures of the memory that `op` reads. This needs the lock."""
    return () if op.targets is None else op.targets.input_failures(op)


def consumed_by(op: OpNode) -> list[tuple[Outcome, AccessMode]]:
    """Return each Op whose result `op` consumes, with what `op` does to that result."""
    targets: OpClaims | None = op.targets  # type: ignore[assignment]
    if targets is None or targets.consumed is None:
        return []
    handles = {kept._node: kept for kept in op.kept or () if isinstance(kept, Outcome)}
    return [(handles[result.producer], result.mode) for result in targets.consumed]


def gpu_of_targets(op: OpNode) -> Context | None:
    """Return the GPU that an op's targets suggest, or None.

    A CuPy array that is written comes first, then one that is read, and then a consumed result.
    """
    targets: OpClaims = op.targets  # type: ignore[assignment]
    found = ran_on = None
    for claim in targets.claims:
        if claim.gpu is not None and (claim.mode.writes or found is None):
            found = claim.gpu
    if targets.consumed is None:
        return None if found is None else gpu(found)
    for result in targets.consumed:
        if (ctx := result.producer.spec.ctx) is not None and ctx.device_type is DeviceType.GPU:
            ran_on = ctx
    return ran_on if found is None else gpu(found)


use_free_lists(OpClaims)
