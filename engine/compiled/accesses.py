"""Finds what each step of a graph reads and writes, as the locations that edges are made from."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.parts import claims_of
from .overlaps import Target, find_overlaps, untracked_list

if TYPE_CHECKING:
    from ..arrays.claims import Claim
    from ..core.access import VarNode
    from ..replay.plan import Step

# If a step is given a result that may be a view of more locations than this, the step runs alone.
# That takes fewer edges than reading all those locations.
_MOST_INHERITED = 128


class Accesses:
    """The locations that each step reads and writes. `reads` and `writes` are indexed by step.

    Call `close` afterwards, as the garbage collector cannot see the cycles among the locations.
    """

    def __init__(self) -> None:
        self.reads: list[list[Any]] = []
        self.writes: list[list[Any]] = []
        self.variables: dict[VarNode, Target] = {}
        self.memory: dict[object, Target] = {}
        self.stages = 0  # This counts the stages of all crowds, which overlaps.py explains.
        self._alone: set[int] = set()  # No other step may run at the same time as one of these.

    def find(self, steps: list[Step]) -> None:
        for index, step in enumerate(steps):
            self._declare(step, index)
        has_crowds = find_overlaps([one for one in self.memory.values() if not one.layout.is_empty])
        self._add_results(steps)
        if has_crowds:
            self._add_stages()
        if self._alone:
            everything = Target()
            for index in range(len(steps)):
                (self.writes if index in self._alone else self.reads)[index].append(everything)

    def close(self) -> None:
        for target in self.memory.values():
            target.overlapping = target.neighbours = target.hubs = None
            target.claim = target.holder = None
            if target.crowd is not None:
                target.crowd.clear()

    def _declare(self, step: Step, index: int) -> None:
        reads, writes = untracked_list(), untracked_list()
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
            target.can_fail |= mode.writes and not claim.only_orders
            (writes if mode.writes else reads).append(target)
            if claim.twin is not None:
                twin = self._memory_of(claim.twin, holder)
                twin.is_written |= mode.writes
                (writes if mode.writes else reads).append(twin)
        for handle in step.consumed:
            if handle._node.phase.is_captured:
                continue
            if not handle._has_value:
                self._alone.add(index)  # The arrays that the op will return are not known yet.
                continue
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

    def _add_stages(self) -> None:
        for reads, writes in zip(self.reads, self.writes, strict=True):
            crowds = {target.crowd: None for target in reads + writes if target.crowd is not None}
            for crowd in crowds:
                starts_stage = crowd.admit(reads, writes)
                (writes if starts_stage else reads).append(crowd.barrier)
                self.stages += starts_stage

    def _add_results(self, steps: list[Step]) -> None:
        """Make a step that is given a result read that result, and any memory that it may view."""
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
        """Return the memory that this step's result may view, or None if it is too much to list."""
        targets = {
            target
            for target in self.reads[index] + self.writes[index]
            if target.overlapping
            or target.crowd
            or (target.overlapping is not None and target.is_written)
        }
        return None if index in self._alone or len(targets) > _MOST_INHERITED else targets
