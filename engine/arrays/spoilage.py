"""Which bytes hold what a failed op left behind. Every method needs the engine's lock."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

import numpy

from ..core.failures import merge
from ..core.node import FenceNode, OpNode
from ..core.shelter import despite_interrupts
from .claims import Claim
from .footprint import Footprint
from .index import Entry, Index

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.failures import Failure
    from ..core.lock import Lock

_MOST_RUNS = 2**22  # a footprint with more is healed whole or not at all


class Spoil(Footprint):
    def __init__(self, claim: Claim, op: OpNode) -> None:
        self.set_place(claim.start, claim.layout)
        self.failures: tuple[Failure, ...] = ()
        # These spoil nothing, but a wait for the bytes meets them.
        self.suspects: list[Failure] = []
        self.seq, self.era = op.seq, op.era
        self.unhealed: Any = None  # the edges of what is left, once a part has been overwritten
        self.entry: Entry | None = None
        self.owner: object = None  # or a weak reference to it


class Spoilage:
    def __init__(self, lock: Lock) -> None:
        self._lock = lock
        self._index = Index()
        self.spoils: dict[Spoil, None] = {}

    def failures_on(self, claim: Claim, op: OpNode) -> tuple[Failure, ...]:
        failures: tuple[Failure, ...] = ()
        for spoil in self._touching(claim):
            if _affects(spoil, claim, op):
                failures = merge(failures, spoil.failures)
        return failures

    def show(self, claim: Claim, fence: FenceNode) -> None:
        for spoil in self._touching(claim):
            if _affects(spoil, claim, fence):
                spoil.suspects = [one for one in spoil.suspects if not one.is_reported()]
                fence.meet(spoil.failures + tuple(spoil.suspects))
                if not (spoil.failures or spoil.suspects):
                    self._forget(spoil)

    def spoil(self, claim: Claim, op: OpNode) -> None:
        spoil = self._spoil_of(claim, op)
        if claim.writes:
            spoil.failures = merge(spoil.failures, op.failures)
        else:
            spoil.suspects += op.failures

    def _spoil_of(self, claim: Claim, op: OpNode) -> Spoil:
        for spoil in self._touching(claim):
            is_whole = spoil.era == op.era and spoil.unhealed is None
            if is_whole and spoil.is_same(claim) and bool(spoil.failures) == claim.writes:
                return spoil
        spoil = Spoil(claim, op)
        owner = despite_interrupts(claim.owner)
        try:
            spoil.owner = weakref.ref(owner, self._when_freed(spoil))
        except TypeError:
            spoil.owner = [owner]  # or something new at its address would inherit the failure
        spoil.entry = self._index.add(spoil)
        self.spoils[spoil] = None
        return spoil

    def heal(self, claim: Claim, garbage: list[object]) -> None:
        for spoil in self._touching(claim):
            if not claim.covers(spoil):
                spoil.unhealed = despite_interrupts(_left_by, claim, spoil)
                if spoil.unhealed is None or spoil.unhealed.size:
                    continue
            garbage.append(self._forget(spoil))

    def forget_before(self, era: int) -> list[object]:
        """Returns what was kept alive, to drop after the unlock."""
        return [self._forget(spoil) for spoil in list(self.spoils) if spoil.era < era]

    def _when_freed(self, spoil: Spoil) -> Callable[[object], object]:
        return lambda ref: self._lock.call_soon(self._forget, spoil)

    def _forget(self, spoil: Spoil) -> object:
        if spoil.entry is not None:
            self._index.remove(spoil.entry)
            del self.spoils[spoil]
        owner, spoil.owner, spoil.entry = spoil.owner, None, None
        return owner

    def _touching(self, claim: Claim) -> list[Spoil]:
        found: list[Any] = []
        if not claim.layout.is_empty:
            self._index.search(claim, found)
        # The owner's callback may still be waiting for the lock.
        return [spoil for spoil in found if not _is_freed(spoil)]


def _is_freed(spoil: Spoil) -> bool:
    return isinstance(spoil.owner, weakref.ref) and spoil.owner() is None


def _affects(spoil: Spoil, claim: Claim, op: OpNode) -> bool:
    if spoil.era != op.era or spoil.seq > op.seq:
        return False
    return spoil.unhealed is None or despite_interrupts(_meets, claim, spoil.unhealed)


def _meets(claim: Claim, unhealed: Any) -> bool:
    edges = _edges(claim)
    if edges is None:
        return True
    points = numpy.concatenate([edges, unhealed])
    return bool((_inside(edges, points) & _inside(unhealed, points)).any())


def _left_by(claim: Claim, spoil: Spoil) -> Any:
    """What is unhealed once `claim` has been overwritten."""
    left = _edges(spoil) if spoil.unhealed is None else spoil.unhealed
    healed = _edges(claim)
    return spoil.unhealed if left is None or healed is None else _subtract(left, healed)


def _edges(footprint: Footprint) -> Any:
    """The starts and ends of its runs, in turns and in order. None if they are too many."""
    starts = numpy.array([footprint.start])
    for stride, size in footprint.layout.dims:
        if starts.size * size > _MOST_RUNS:
            return None
        starts = (starts[:, None] + numpy.arange(size) * stride).ravel()
    starts.sort()
    ends = starts + footprint.layout.run
    edges = numpy.empty(2 * starts.size, numpy.int64)
    edges[0::2], edges[1::2] = starts, ends
    edges[1:-1:2] = numpy.minimum(ends[:-1], starts[1:])  # runs may overlap
    return edges


def _inside(edges: Any, points: Any) -> Any:
    return edges.searchsorted(points, "right") % 2 == 1


def _subtract(edges: Any, others: Any) -> Any:
    points = numpy.concatenate([edges, others])
    points.sort()
    kept = _inside(edges, points) & ~_inside(others, points)
    return points[kept != numpy.concatenate([[False], kept[:-1]])]
