"""Works out the targets of a launch from those of its steps.

A launch overwrites everything that its steps write. It reads only the data that a step reads
before any step has overwritten it. The launch is therefore skipped in just the cases where one of
its steps would have been skipped as a separate op.
"""

from __future__ import annotations

from collections import defaultdict
from operator import attrgetter
from typing import TYPE_CHECKING

from ..arrays.difference import Difference
from ..arrays.union import union
from ..core.access import OVERWRITE, READ, WRITE
from .overlaps import NEVER

if TYPE_CHECKING:
    from ..arrays.claims import Claim
    from ..arrays.footprint import Footprint
    from ..core.access import AccessMode, VarNode
    from .accesses import Accesses
    from .overlaps import Target

# Overwritten parts are cut out of what a launch reads. Once that leaves more pieces than this to
# cut further, the cutting stops. Reading too much is always safe.
_MOST_PIECES = 64


def variables_of(accesses: Accesses) -> list[tuple[VarNode, AccessMode]]:
    return [(var, _mode_of(target)) for var, target in accesses.variables.items()]


def _mode_of(target: Target) -> AccessMode:
    if not target.is_written:
        return READ
    return OVERWRITE if target.first_overwrite < target.first_read else WRITE


def claims_of(accesses: Accesses) -> list[tuple[Claim, object]]:
    """Return the launch's claims with their holders. Views of one array are joined into few."""
    claims = []
    by_owner: dict[int, list[Target]] = defaultdict(list)
    for target in accesses.memory.values():
        claim = target.claim
        if claim is None:
            continue
        if target.is_written and not target.can_fail:
            claims.append(_claim_like(target, target, _mode_of(target)))
            claims[-1][0].only_orders = True
        elif claim.on_host and not (claim.twin or claim.parts or claim.layout.is_empty):
            by_owner[id(target.holder if claim.keeper is None else claim.keeper)].append(target)
        else:
            claims.append(_claim_like(target, target, _mode_of(target)))
    for targets in by_owner.values():
        writes = union([target for target in targets if target.is_written])
        reads = union(_inputs_in(targets))
        if len(reads) == len(writes) == 1 and reads[0].is_same(writes[0]):
            claims.append(_claim_like(targets[0], writes[0], WRITE))
        else:
            claims += [_claim_like(targets[0], footprint, OVERWRITE) for footprint in writes]
            claims += [_claim_like(targets[0], footprint, READ) for footprint in reads]
    return claims


def _inputs_in(targets: list[Target]) -> list[Footprint]:
    """The parts of `targets` that a step reads before any step has overwritten them."""
    readers = [one for one in targets if NEVER != one.first_read <= one.first_overwrite]
    inputs = []
    for one in readers:
        if not one.crowd:
            inputs += _without_overwritten([one], one.first_read, one.overlapping or [])
    if crowded := [one for one in readers if one.crowd]:
        first_read = min([one.first_read for one in crowded])
        inputs += _without_overwritten(union(crowded), first_read, targets)
    return inputs


def _without_overwritten(left: list[Footprint], step: int, others: list[Target]) -> list[Footprint]:
    """Cut out of `left` the parts of `others` that are overwritten before step number `step`."""
    earlier = [one for one in others if one.first_overwrite < step]
    if not earlier:
        return left
    holes = union([one for one in earlier if one.claim and not one.claim.parts])
    difference, passed = Difference(), []
    for hole in sorted(holes, key=attrgetter("start")):
        left = [piece for whole in left for piece in difference.of(whole, hole)]
        passed += [piece for piece in left if piece.end <= hole.start]
        left = [piece for piece in left if piece.end > hole.start]
        if len(left) > _MOST_PIECES:
            break
    return passed + left


def _claim_like(target: Target, footprint: Footprint, mode: AccessMode) -> tuple[Claim, object]:
    assert target.claim is not None
    claim = target.claim.copy_at(footprint)
    claim.mode = mode
    return claim, target.holder
