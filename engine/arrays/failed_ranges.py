"""Records which bytes hold what a failed op left behind.

A failed op *poisons* the bytes that it was to write, and an overwrite *clears* them. Nothing here
runs the code of a user's object. Methods need the lock unless they say otherwise.
"""

from __future__ import annotations

import sys
import weakref
from typing import TYPE_CHECKING, Any

from ..core.failures import merge
from ..core.lock import Lock
from ..core.node import OpNode
from .claims import Claim
from .difference import Difference
from .footprint import Footprint
from .index import Entry, Index

if TYPE_CHECKING:
    from ..core.failures import Failure


class FailedRange(Footprint):
    failures: tuple[Failure, ...]
    suspects: tuple[Failure, ...]  # These skip no op, but a wait for the bytes raises them.
    seq: int
    generation: int  # How many times all failures had been cleared before the op's push.
    owner_id: int  # Not the owner itself, as the collector cannot see the cycles in an index.
    origin: FailedRange | None  # The range that this is a piece of.
    entry: Entry


class Owner:
    """The failed ranges in one object's memory, which must not pass to a new object there."""

    def __init__(self, held: object) -> None:
        self.id = id(held)
        self.held = held  # This is None while `ref` watches the object instead.
        self.ref: weakref.ref[Any] | None = None
        self.ranges: dict[FailedRange, None] = {}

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
        self.polled: dict[Owner, None] = {}  # These owners refuse weak references.
        self._credit = 0

    def failures_on(self, claim: Claim, op: OpNode) -> tuple[Failure, ...]:
        failures: tuple[Failure, ...] = ()
        for failed in self._affecting(claim, op):
            failures = merge(failures, failed.failures)
        return failures

    def failures_for_wait(self, claim: Claim, fence: OpNode) -> tuple[Failure, ...]:
        failures: list[Failure] = []
        for failed in self._affecting(claim, fence):
            failed.suspects = tuple([one for one in failed.suspects if not one.is_reported()])
            failures += failed.failures + failed.suspects
            if not (failed.failures or failed.suspects):
                self._remove(failed)
        return tuple(failures)

    def poison(
        self, claim: Claim, failures: tuple[Failure, ...], seq: int, generation: int
    ) -> None:
        writes = claim.mode.writes
        for part in claim.parts or (claim,):
            for failed in self._touching(part):
                is_alike = failed.generation == generation and bool(failed.failures) == writes
                if is_alike and failed.origin is None and failed.is_same(part):
                    break
            else:
                failed = self._add(part, self._owner_of(claim), seq, generation)
            if writes:
                failed.failures = merge(failed.failures, failures)
            else:
                failed.suspects += failures

    def clear(self, claim: Claim) -> None:
        difference = Difference()
        for part in claim.parts or (claim,):
            for failed in self._touching(part):
                owner, origin = self.owners[failed.owner_id], failed.origin or failed
                # Overwriting the failed view itself must work, however intricate its pieces are.
                for piece in () if part.covers(origin) else difference.of(failed, part):
                    left = self._add(piece, owner, failed.seq, failed.generation)
                    left.failures, left.suspects = failed.failures, failed.suspects
                    left.origin = origin
                self._remove(failed)

    def forget_before(self, generation: int) -> None:
        for owner in list(self.owners.values()):
            for failed in list(owner.ranges):
                if failed.generation < generation:
                    self._remove(failed)

    def sweep(self, credit: int) -> BaseException | None:
        """Release the owners that nothing else holds. Call it without the lock.

        A sweep waits until the calls have brought a credit for each owner, which amortises it.
        """
        self._credit += credit
        if self._credit >= len(self.polled):
            self._credit = 0
            for owner in list(self.polled):  # A list is freed before its items have their turn.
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
        new = Owner(claim.holder if claim.keeper is None else claim.keeper)
        if (old := self.owners.get(new.id)) is not None:
            if not old.is_freed():
                return old
            self._release(old)
        if not claim.is_borrowed:
            try:
                new.ref = weakref.ref(new.held, lambda _: self._lock.call_soon(self._release, new))
                new.held = None
            except TypeError:
                self.polled[new] = None
        self.owners[new.id] = new
        return new

    def _release(self, owner: Owner) -> None:
        for failed in list(owner.ranges):
            self._remove(failed)

    def _add(self, place: Footprint, owner: Owner, seq: int, generation: int) -> FailedRange:
        failed = FailedRange()
        failed.set_place(place.start, place.layout)
        failed.failures, failed.suspects, failed.origin = (), (), None
        failed.seq, failed.generation, failed.owner_id = seq, generation, owner.id
        failed.entry = self._index.add(failed)
        owner.ranges[failed] = None
        return failed

    def _remove(self, failed: FailedRange) -> None:
        owner = self.owners[failed.owner_id]
        self._index.remove(failed.entry)
        failed.entry = None  # type: ignore[assignment]
        del owner.ranges[failed]
        self._lock.drop((failed, owner.held))
        if not owner.ranges:
            del self.owners[owner.id]
            self.polled.pop(owner, None)
            owner.held = owner.ref = None

    def _touching(self, place: Footprint) -> list[FailedRange]:
        found: list[Any] = []
        if not place.layout.is_empty:
            self._index.search(place, found)
        # The callback of a freed owner may still be waiting for the lock.
        return [failed for failed in found if not self.owners[failed.owner_id].is_freed()]

    def _affecting(self, claim: Claim, op: OpNode) -> dict[FailedRange, None]:
        found = [failed for part in claim.parts or (claim,) for failed in self._touching(part)]
        return {one: None for one in found if one.generation == op.generation and one.seq <= op.seq}
