"""Finds which of a graph's locations overlap, in time that is linear in their number.

Each row of a matrix overlaps each column, so the pairs can be too many to list. Such locations
form a *crowd*, and the steps that use them are divided into *stages* that run one after another.
"""

from __future__ import annotations

import sys
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from ..arrays.index import Index
from ..arrays.table import Entry
from ..runtime.cpython import gc_untrack
from .edges import Location

if TYPE_CHECKING:
    from ..arrays.claims import Claim
    from ..core.access import AccessMode

NEVER = _NEVER = sys.maxsize
_IS_WRITTEN = attrgetter("is_written")

_HUB_SIZE = 16  # A location that overlaps more than this many others is a hub.
# N locations of one array form a crowd if more pairs of them overlap than the first of these
# numbers plus N times the second.
_SPARE_OVERLAPS, _OVERLAPS_PER_LOCATION = 4096, 16


class Target(Location):
    """A location, with what the steps declare for it."""

    def __init__(self) -> None:
        Location.__init__(self)
        self.claim: Claim | None = None
        self.holder: object = None
        self.is_written = False
        self.can_fail = False  # If so, the failure of a step that writes it would make it failed.
        self.first_read = self.first_overwrite = _NEVER  # These are the indices of steps.
        # Two targets list each other here only if one of them is written. A crowd has no lists.
        self.overlapping: list[Target] | None = None
        self.crowd: Crowd | None = None

    def declare(self, mode: AccessMode, index: int) -> None:
        if mode.writes:
            self.is_written = True
        if mode.clears:
            self.first_overwrite = min(self.first_overwrite, index)
        elif mode.reads and self.first_read == _NEVER:
            self.first_read = index


class Crowd:
    """Divides the steps that use one crowd's locations into stages.

    The first step of each stage writes `barrier`, and the other steps read it. Two steps of one
    stage can conflict only by using the same location, and that location's history orders them.
    """

    def __init__(self) -> None:
        self.barrier = Target()
        self._read, self._written = _Used(), _Used()

    def admit(self, reads: list[Target], writes: list[Target]) -> bool:
        """Add the next step, and return whether it has to start a new stage."""
        reads = [target for target in reads if target.crowd is self]
        writes = [target for target in writes if target.crowd is self]
        starts_stage = (
            not (self._read.entries or self._written.entries)
            or self._written.overlaps_another(reads + writes)
            or self._read.overlaps_another(writes)
        )
        if starts_stage:
            self.clear()
        self._read.add(reads)
        self._written.add(writes)
        return starts_stage

    def clear(self) -> None:
        self._read.clear()
        self._written.clear()


class _Used:
    """A set of locations. Call `clear` afterwards, as the collector cannot see its cycles."""

    def __init__(self) -> None:
        self.entries: dict[Target, Entry] = {}
        self.index = Index()

    def add(self, targets: list[Target]) -> None:
        for target in targets:
            if target not in self.entries:
                self.entries[target] = self.index.add(target)

    def overlaps_another(self, targets: list[Target]) -> bool:
        for target in targets:
            found: list[Any] = []
            self.index.search(target, found)
            if len(found) > (target in self.entries):
                return True
        return False

    def clear(self) -> None:
        for entry in self.entries.values():
            self.index.remove(entry)
        self.entries.clear()


def find_overlaps(targets: list[Target]) -> bool:
    """Give each target its `overlapping` or its `crowd`. Return whether there is any crowd."""
    has_crowds, written = False, _Used()
    for cluster in _clusters(targets):
        try:
            is_listed = _list_pairs(cluster, written)
        finally:
            written.clear()
        if is_listed:
            for target in cluster:
                _link(target)
        else:
            has_crowds, crowd = True, Crowd()
            for target in cluster:
                target.overlapping, target.crowd = None, crowd
    return has_crowds


def _clusters(targets: list[Target]) -> list[list[Target]]:
    """Group the targets whose address ranges overlap, as the views of one array often do."""
    clusters: list[list[Target]] = []
    cluster: list[Target] | None = None
    end = 0
    for target in sorted(targets, key=attrgetter("start")):
        if cluster is None or target.start >= end:
            cluster = untracked_list()
            clusters.append(cluster)
        cluster.append(target)
        end = max(end, target.end)
    return clusters


def _list_pairs(cluster: list[Target], written: _Used) -> bool:
    """Fill in each target's `overlapping`. Stop and return False if the pairs are too many."""
    room = _SPARE_OVERLAPS + _OVERLAPS_PER_LOCATION * len(cluster)
    # Written targets come first, so each pair that includes one is found exactly once.
    cluster.sort(key=_IS_WRITTEN, reverse=True)
    for target in cluster:
        target.overlapping = found = untracked_list()
        written.index.search(target, found)
        room -= len(found)
        if room < 0:
            return False
        for other in found:
            other.overlapping.append(target)
        if target.is_written and len(cluster) > 1:
            written.add([target])
    return True


def _link(target: Target) -> None:
    """Set the target's `neighbours` and `hubs`.

    Two locations that overlap are each other's neighbours, except that a hub leaves out any
    location with fewer overlaps than it has itself.
    """
    overlapping: Any = target.overlapping
    if len(overlapping) > _HUB_SIZE:
        rank = len(overlapping), id(target)
        overlapping = [other for other in overlapping if (len(other.overlapping), id(other)) > rank]
    target.neighbours = overlapping
    target.hubs = [other for other in overlapping if len(other.overlapping) > _HUB_SIZE] or None


def untracked_list() -> list[Any]:
    """Return an empty list that the garbage collector does not track.

    Each step needs such lists, and scanning them would take as long as the rest of compiling.
    """
    items: list[Any] = []
    gc_untrack(items)
    return items
