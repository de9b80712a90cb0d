"""Records which bytes hold what a failed op left behind.

A failed op *poisons* the bytes that it was to write, and an overwrite *clears* them. Nothing here
runs the code of a user's object. Methods need the lock unless they say otherwise.

An overwrite cuts a failed range into pieces, within a budget. Some cuts need too many pieces:
clearing the diagonal in half of a matrix leaves a piece for each row. The overwrite is then
subtracted from the original range instead, which is called the *origin*. The result is kept as a
*bound*: no byte outside it has failed.

Resizing an owner, such as a bytearray, makes the addresses of its ranges meaningless. From then on,
any of its ranges fails all of that owner and nothing else, until one overwrite covers the whole
owner.
"""

from __future__ import annotations

import sys
import weakref
from collections import OrderedDict
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any

from ..core.failures import MOST_CAUSES, merge, most_relevant
from ..core.lock import Lock
from ..core.node import OpNode
from .claims import Claim
from .difference import Difference
from .footprint import Footprint
from .index import Index
from .overlap import overlaps
from .table import Entry

if TYPE_CHECKING:
    from ..core.failures import Failure

_MOST_BOUNDS, _MOST_PIECES_IN_BOUND = 4, 64
_LEAST_SUMMARISED, _MOST_SUMMARIES = 64, 8


class FailedRange(Footprint):
    failures: tuple[Failure, ...]
    # These come from ops that may have tried to write the bytes through a read-only view. They
    # skip no op, but a wait for the bytes raises them.
    suspects: dict[Failure, None]
    seq: int
    generation: int  # All failures had been cleared this many times before the op's push.
    owner_id: int  # A reference would form a cycle through the index, which the GC cannot see.
    origin: FailedRange | None  # This is the range from which the piece was cut.
    bounds: list[list[Footprint]] | None = None  # Only an origin has these, for all its pieces.
    entry: Entry

    def is_within_bounds(self, place: Footprint) -> bool:
        """Say whether `place` meets every bound on this origin."""
        met = [[part for part in bound if overlaps(place, part)] for bound in self.bounds or ()]
        return all(met)

    def narrow_bounds(self, hole: Footprint, difference: Difference) -> bool:
        """Subtract `hole` from this origin's bounds, and say whether some bound now excludes it.

        If none of the old bounds can exclude the hole within the budget, try to add a new bound.
        """
        bounds, is_exact = [], False
        for bound in self.bounds or ():
            shortfalls = difference.shortfalls
            left = [piece for part in bound for piece in difference.of(part, hole)]
            is_small = len(left) <= _MOST_PIECES_IN_BOUND
            is_exact = is_exact or (is_small and difference.shortfalls == shortfalls)
            bounds.append(left if is_small else bound)
        if not is_exact:
            shortfalls = difference.shortfalls
            left = difference.of(self._as_footprint(), hole)
            is_exact = len(left) <= _MOST_PIECES_IN_BOUND and difference.shortfalls == shortfalls
            if is_exact:
                bounds.append(left)
        self.bounds = bounds[-_MOST_BOUNDS:]
        return is_exact

    def _as_footprint(self) -> Footprint:
        """Return a plain copy of this range, since a bound that held the range would be a cycle."""
        footprint = Footprint()
        footprint.set_place(self.start, self.layout)
        return footprint


class Summary(Footprint):
    """Caches the many failed ranges that one view overlaps, so that no op has to search again.

    A summary may lack some ranges. That is harmless, since a single range is enough to skip an op
    or fail a wait.
    """

    def __init__(self, place: Footprint, ranges: list[FailedRange]) -> None:
        self.set_place(place.start, place.layout)
        self.ranges = OrderedDict.fromkeys(ranges)
        self.generation = ranges[0].generation
        self.seq = max([failed.seq for failed in ranges])
        self.failures = _failures_of(ranges)  # This is empty while it is out of date.
        self.is_reported = False  # A wait has found nothing to report here.

    def causes(self) -> tuple[Failure, ...]:
        if not self.failures:
            self.failures = _failures_of(list(islice(self.ranges, MOST_CAUSES)))
        return self.failures

    def add(self, failed: FailedRange) -> None:
        self.is_reported = False
        if failed.failures:
            self.failures = merge(self.causes(), failed.failures)
            self.seq = max(self.seq, failed.seq)
            self.ranges[failed] = None
            self.ranges.move_to_end(failed, last=False)

    def remove(self, failed: FailedRange) -> None:
        if failed in self.ranges:
            del self.ranges[failed]
            self.failures = ()


class Owner:
    """The failed ranges in one object's memory.

    They end with the object, so that they do not pass to a new object at the same address.
    """

    def __init__(self, held: object) -> None:
        self.id = id(held)
        self.held = held  # This is None while `ref` watches the object instead.
        self.ref: weakref.ref[Any] | None = None
        self.ranges: dict[FailedRange, None] = {}
        self.summaries: list[Summary] = []
        self.is_borrowed = False
        self.extent: Footprint | None = None  # This comes from the claim that failed first.
        self.is_mixed = False  # Its ranges come from before and after a resize.

    def is_resized_for(self, claim: Claim) -> bool:
        """Say whether the addresses in a claim on this owner do not match those of its ranges."""
        if self.extent is None or claim.extent is None:
            return False
        return self.is_mixed or not self.extent.is_same(claim.extent)

    def is_stranger_to(self, claim: Claim) -> bool:
        """Say whether `claim` can meet these ranges only because an address was reused."""
        can_move = self.extent is not None or claim.extent is not None
        # CuPy returns a block to its pool a moment before the block's owner dies.
        can_be_reused = can_move or claim.gpu is not None
        is_known = not (self.is_borrowed or claim.is_borrowed)
        return can_be_reused and is_known and self.id != id(claim.anchor())

    def is_freed(self) -> bool:
        return self.ref is not None and self.ref() is None

    def references(self) -> int:
        return sys.getrefcount(self.held)


_UNSHARED = Owner([]).references()


class FailedRanges:
    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self._index = Index()
        self.owners: dict[int, Owner] = {}
        self.polled: dict[Owner, None] = {}  # These refuse weak references, so `sweep` polls them.
        self._credit = 0
        self._whole: dict[object, FailedRange] = {}  # These ranges are not pieces. See `_key`.
        self._by_generation: dict[int, dict[FailedRange, None]] = {}
        self._oldest_generation = 0

    def failures_on(self, claim: Claim, op: OpNode) -> tuple[Failure, ...]:
        """Return the failures that earlier ops than `op` have left in the claim's memory."""
        if (summary := self._summary_for(claim, op)) is not None:
            return summary.causes()
        ranges = [failed for failed in self._affecting(claim, op) if failed.failures]
        if len(ranges) < 2:
            return ranges[0].failures if ranges else ()
        self._summarise(claim, ranges)
        return _failures_of(ranges)

    def _summary_for(self, claim: Claim, op: OpNode) -> Summary | None:
        owner = self._summarising_owner(claim)
        for summary in () if owner is None else owner.summaries:
            is_current = summary.generation == op.generation and summary.seq <= op.seq
            if is_current and summary.ranges and summary.is_same(claim):
                return summary
        return None

    def _summarise(self, claim: Claim, ranges: list[FailedRange]) -> Summary | None:
        owner = self._summarising_owner(claim)
        if owner is None or len(ranges) < _LEAST_SUMMARISED:
            return None
        own = [failed for failed in ranges if failed.owner_id == owner.id]
        if len(own) < len(ranges):
            return None  # The summary would not hear that another owner's range was cleared.
        summary = Summary(claim, ranges)
        owner.summaries = [summary, *owner.summaries[: _MOST_SUMMARIES - 1]]
        return summary

    def _summarising_owner(self, claim: Claim) -> Owner | None:
        """Return the claim's owner if a summary can serve the claim, or else None.

        That takes many failed ranges, and a claim that is a single view at a fixed address.
        """
        if self._index.size < _LEAST_SUMMARISED or claim.parts or claim.extent is not None:
            return None
        owner = self.owners.get(id(claim.anchor()))
        return None if owner is None or owner.is_freed() else owner

    def failures_for_wait(self, claim: Claim, fence: OpNode) -> tuple[Failure, ...]:
        """As `failures_on`, but include the suspects that have not been reported."""
        summary = self._summary_for(claim, fence)
        if summary is not None and summary.is_reported:
            return summary.causes()
        failures: list[Failure] = []
        ranges = self._affecting(claim, fence)
        for failed in ranges:
            failed.suspects = {one: None for one in failed.suspects if not one.is_reported()}
            failures += failed.failures
            failures += failed.suspects
            if not (failed.failures or failed.suspects):
                self._remove(failed)
        unreported = [one for one in failures if not one.is_reported()]
        if len(ranges) >= _LEAST_SUMMARISED and not unreported:
            summary = summary or self._summarise(claim, [one for one in ranges if one.failures])
            if summary is not None:
                summary.is_reported = True
        return tuple(failures)

    def poison(
        self, claim: Claim, failures: tuple[Failure, ...], seq: int, generation: int
    ) -> None:
        writes = claim.mode.changes
        if (resized := self._resized_owner(claim)) is not None:
            resized.is_mixed = True
        for part in claim.parts or (claim,):
            key = _key(part, generation, writes)
            failed = self._whole.get(key)
            if failed is None or not self._is_met_by(failed, claim):
                failed = self._whole[key] = self._add(part, self._owner_of(claim), seq, generation)
            if writes:
                failed.failures = merge(failed.failures, failures)
            else:
                failed.suspects.update(dict.fromkeys(failures))
            for summary in self.owners[failed.owner_id].summaries:
                if summary.generation == generation and overlaps(summary, failed):
                    summary.add(failed)

    def clear(self, claim: Claim) -> None:
        parts = None if claim.owns_gaps else claim.parts
        if (resized := self._resized_owner(claim)) is not None:
            assert claim.extent is not None
            if claim.is_object() or (parts is None and claim.covers(claim.extent)):
                self._release(resized)
            return
        of_pieces, of_bounds = Difference(), Difference()
        for part in parts or (claim,):
            is_excluded: dict[FailedRange, bool] = {}
            for failed in self._touching(part, claim):
                origin, shortfalls = failed.origin or failed, of_pieces.shortfalls
                # Overwriting the failed view itself must work, however intricate its pieces are.
                pieces = [] if part.covers(origin) else of_pieces.of(failed, part)
                fell_short = of_pieces.shortfalls > shortfalls
                if (fell_short or origin.bounds) and origin not in is_excluded:
                    is_excluded[origin] = origin.narrow_bounds(part, of_bounds)
                if fell_short and is_excluded[origin]:
                    pieces = [failed]  # Thousands of pieces would only slow the next overwrite.
                self._replace(failed, pieces)

    def _replace(self, failed: FailedRange, pieces: list[Footprint]) -> None:
        owner, origin = self.owners[failed.owner_id], failed.origin or failed
        for piece in pieces:
            if origin.is_within_bounds(piece):
                left = self._add(piece, owner, failed.seq, failed.generation)
                left.failures, left.suspects, left.origin = failed.failures, failed.suspects, origin
        self._remove(failed)

    def forget_before(self, generation: int) -> None:
        while self._oldest_generation < generation:
            for failed in list(self._by_generation.get(self._oldest_generation, ())):
                self._remove(failed)
            self._oldest_generation += 1

    def sweep(self, credit: int) -> BaseException | None:
        """Release the owners that nothing else holds, and return any interrupt.

        Call this without the lock. Each call adds `credit`, and the owners are checked only once
        there is a credit for each of them. So the cost is spread over the calls.
        """
        self._credit += credit
        if self._credit >= len(self.polled):
            self._credit = 0
            for owner in list(self.polled):  # Releasing a list may leave its items unshared too.
                is_unshared = owner.references() == _UNSHARED
                if is_unshared and (error := self._lock.update(self._release, owner)) is not None:
                    return error
        return None

    def __del__(self) -> None:
        for owner in self.owners.values():  # The collector cannot see the cycles in an index.
            for failed in owner.ranges:
                self._index.remove(failed.entry)
                failed.entry = None  # type: ignore[assignment]

    def _owner_of(self, claim: Claim) -> Owner:
        new = Owner(claim.anchor())
        new.is_borrowed, new.extent = claim.is_borrowed, claim.extent
        if (old := self.owners.get(new.id)) is not None:
            if not old.is_freed():
                return old
            self._release(old)
        if not claim.is_borrowed:
            try:
                new.ref = weakref.ref(new.held, partial(self._notice_freed, new))
                new.held = None
            except TypeError:
                self.polled[new] = None
        self.owners[new.id] = new
        return new

    def _notice_freed(self, owner: Owner, ref: object) -> None:
        """This runs without the lock."""
        try:
            self._lock.call_soon(self._release, owner)
        except RecursionError:
            pass  # The ranges of a freed owner affect no op, so they may stay.

    def _release(self, owner: Owner) -> None:
        for failed in list(owner.ranges):
            self._remove(failed)

    def _add(self, place: Footprint, owner: Owner, seq: int, generation: int) -> FailedRange:
        failed = FailedRange()
        failed.set_place(place.start, place.layout)
        failed.failures, failed.suspects, failed.origin = (), {}, None
        failed.seq, failed.generation, failed.owner_id = seq, generation, owner.id
        failed.entry = self._index.add(failed)
        owner.ranges[failed] = None
        self._by_generation.setdefault(generation, {})[failed] = None
        return failed

    def _remove(self, failed: FailedRange) -> None:
        owner = self.owners[failed.owner_id]
        self._index.remove(failed.entry)
        failed.entry = None  # type: ignore[assignment]
        del owner.ranges[failed]
        if failed.origin is not None and failed.origin.bounds:
            owner.summaries.clear()  # A new bound may have cleared other pieces too.
        for summary in owner.summaries:
            summary.remove(failed)
        key = _key(failed, failed.generation, bool(failed.failures))
        if self._whole.get(key) is failed:
            del self._whole[key]
        del self._by_generation[failed.generation][failed]
        if not self._by_generation[failed.generation]:
            del self._by_generation[failed.generation]
        self._lock.drop((failed, owner.held))
        if not owner.ranges:
            del self.owners[owner.id]
            self.polled.pop(owner, None)
            owner.held = owner.ref = None

    def _resized_owner(self, claim: Claim) -> Owner | None:
        owner = None if claim.extent is None else self.owners.get(id(claim.anchor()))
        if owner is None or owner.is_freed() or not owner.is_resized_for(claim):
            return None
        return owner

    def _touching(self, place: Footprint, claim: Claim) -> list[FailedRange]:
        """Return the ranges that overlap `place`, which is all or part of `claim`."""
        found: list[Any] = []
        if not place.layout.is_empty:
            self._index.search(place, found)
        return [failed for failed in found if self._is_met_by(failed, claim)]

    def _is_met_by(self, failed: FailedRange, claim: Claim) -> bool:
        owner = self.owners[failed.owner_id]
        # The callback of a freed owner may still be waiting for the lock.
        return not (owner.is_freed() or owner.is_stranger_to(claim))

    def _affecting(self, claim: Claim, op: OpNode) -> dict[FailedRange, None]:
        found = [
            failed
            for part in claim.parts or (claim,)
            for failed in self._touching(part, claim)
            if failed.origin is None or failed.origin.is_within_bounds(part)
        ]
        if (resized := self._resized_owner(claim)) is not None:
            found += resized.ranges
        return {one: None for one in found if one.generation == op.generation and one.seq <= op.seq}


def _key(place: Footprint, generation: int, is_written: bool) -> object:
    """Return a key under which failures of the same bytes share one range."""
    return place.start, place.layout.run, place.layout.dims, generation, is_written


def _failures_of(ranges: list[FailedRange]) -> tuple[Failure, ...]:
    return most_relevant([one for failed in ranges for one in failed.failures])
