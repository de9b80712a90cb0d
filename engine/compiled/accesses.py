"""Finds what each step of a graph reads and writes, and which of those locations overlap."""

from __future__ import annotations

import sys
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from ..arrays.contents import claims_of
from ..arrays.index import Index
from ..runtime.cpython import gc_untrack
from .edges import Location

if TYPE_CHECKING:
    from ..arrays.claims import Claim
    from ..core.access import AccessMode
    from ..core.node import VarNode
    from ..replay.plan import Step

NEVER = _NEVER = sys.maxsize

_HUB_SIZE = 16  # A location that overlaps more than this many others is a hub.
# Past either of these limits a step runs alone, which is always right and takes few edges.
_SPARE_OVERLAPS, _OVERLAPS_PER_LOCATION = 2_000_000, 32
_MOST_INHERITED = 128


class Target(Location):
    """A location, with what the steps declare for it."""

    def __init__(self) -> None:
        Location.__init__(self)
        self.claim: Claim | None = None
        self.holder: object = None
        self.is_written = self.is_unsearched = False
        self.first_read = self.first_overwrite = _NEVER  # These are the indices of steps.
        self.overlapping: list[Target] | None = None  # Each is written, unless this one is.

    def declare(self, mode: AccessMode, index: int) -> None:
        if mode.writes:
            self.is_written = True
        if not mode.reads:
            self.first_overwrite = min(self.first_overwrite, index)
        elif self.first_read == _NEVER:
            self.first_read = index


class Accesses:
    """Call `close` afterwards, as the collector cannot see the cycles among the locations."""

    def __init__(self) -> None:
        self.reads: list[list[Any]] = []
        self.writes: list[list[Any]] = []
        self.variables: dict[VarNode, Target] = {}
        self.memory: dict[object, Target] = {}
        self._alone: set[int] = set()

    def find(self, steps: list[Step]) -> None:
        for index, step in enumerate(steps):
            self._declare(step, index)
        self._find_overlaps()
        self._add_results(steps)
        if self._alone:
            everything = Target()
            for index in range(len(steps)):
                (self.writes if index in self._alone else self.reads)[index].append(everything)

    def close(self) -> None:
        for target in self.memory.values():
            target.overlapping = target.neighbours = target.hubs = None
            target.claim = target.holder = None

    def _declare(self, step: Step, index: int) -> None:
        reads, writes = _untracked_list(), _untracked_list()
        for use in step.uses():
            target = self.variables.get(use.var) or self.variables.setdefault(use.var, Target())
            target.declare(use.mode, index)
            (writes if use.mode.writes else reads).append(target)
        for claim, holder in step.claims:
            mode = claim.mode
            target = self._memory_of(claim, holder)
            if target.claim is None:
                target.claim, target.holder = claim, holder
            target.declare(mode, index)
            (writes if mode.writes else reads).append(target)
            if claim.twin is not None:
                twin = self._memory_of(claim.twin, holder)
                twin.is_written |= mode.writes
                (writes if mode.writes else reads).append(twin)
        for handle in step.consumed:
            if handle._node.phase.is_captured:
                continue
            if not handle._has_value:
                self._alone.add(index)  # It will read whichever arrays that op returns.
            for claim in claims_of(handle._value):
                parts = (claim,) if claim.twin is None else (claim, claim.twin)
                reads += [self._memory_of(part, part.holder) for part in parts]
        self.reads.append(reads)
        self.writes.append(writes)

    def _memory_of(self, claim: Claim, holder: object) -> Target:
        layout = claim.layout
        is_plain = claim.twin is None and claim.parts is None and not layout.is_empty
        key = claim.start, layout.run, layout.dims, is_plain or id(holder)
        target = self.memory.get(key)
        if target is None:
            target = self.memory[key] = Target()
            target.set_place(claim.start, layout)
        return target

    def _find_overlaps(self) -> None:
        targets = [target for target in self.memory.values() if not target.layout.is_empty]
        index, room = Index(), _SPARE_OVERLAPS + _OVERLAPS_PER_LOCATION * len(targets)
        entries = []
        try:
            # The index holds only the written ones, so each pair with a writer is found once.
            for target in sorted(targets, key=attrgetter("is_written"), reverse=True):
                found = _untracked_list()
                if room > 0:
                    index.search(target, found)
                    room -= len(found)
                else:
                    target.is_unsearched = True
                target.overlapping = found
                for other in found:
                    other.overlapping.append(target)
                if target.is_written:
                    entries.append(index.add(target))
        finally:
            for entry in entries:
                index.remove(entry)
        for target in targets:
            _link(target)
        for step in range(len(self.reads)) if room <= 0 else ():
            for target in self.reads[step] + self.writes[step]:
                if target.is_unsearched:
                    self._alone.add(step)

    def _add_results(self, steps: list[Step]) -> None:
        """A step that is given a result reads it, and whatever the result may be a view of."""
        results: dict[int, Target] = {}
        viewed: dict[int, set[Target] | None] = {}  # None stands for too many to list.
        for index, step in enumerate(steps):
            for producer in {*step.mentions, *step.reads_results}:
                if producer not in results:
                    results[producer], viewed[producer] = Target(), self._viewed_by(producer)
                    self.writes[producer].append(results[producer])
                self.reads[index].append(results[producer])
            for producer in step.given:
                if (targets := viewed[producer]) is None:
                    self._alone.add(index)
                else:
                    self.reads[index] += targets

    def _viewed_by(self, index: int) -> set[Target] | None:
        targets = {
            target
            for target in self.reads[index] + self.writes[index]
            if target.overlapping or (target.overlapping is not None and target.is_written)
        }
        return None if index in self._alone or len(targets) > _MOST_INHERITED else targets


def _link(target: Target) -> None:
    """Of two locations that overlap, each looks at the other, unless the larger is a hub."""
    overlapping: Any = target.overlapping
    if len(overlapping) > _HUB_SIZE:
        rank = len(overlapping), id(target)
        overlapping = [other for other in overlapping if (len(other.overlapping), id(other)) > rank]
    target.neighbours = overlapping
    target.hubs = [other for other in overlapping if len(other.overlapping) > _HUB_SIZE] or None


def _untracked_list() -> list[Any]:
    """Scanning a list for each step would take the collector as long as all the rest takes."""
    items: list[Any] = []
    gc_untrack(items)
    return items
