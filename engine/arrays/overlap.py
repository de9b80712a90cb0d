"""Decides whether two footprints share a byte, which is a bounded Diophantine problem.

Count the runs of the second footprint backwards, from its last run. The two footprints then share a
byte if some choice of indices, over the dims of both, puts the sum of ``index * stride`` within a
known range.
"""

from __future__ import annotations

from .footprint import Footprint, Layout, gcd

_MOST_STEPS = 2000  # A longer search gives up and assumes an overlap.


def overlaps(a: Footprint, b: Footprint) -> bool:
    if a.end <= b.start or b.end <= a.start:
        return False
    mine: Layout = a.layout
    theirs: Layout = b.layout
    if not mine.depth and not theirs.depth:
        return True
    high = b.end - 1 - a.start
    low = high - mine.run - theirs.run + 2
    pitch = max(mine.pitch, theirs.pitch)
    if _has_only_stride(mine, pitch) and _has_only_stride(theirs, pitch):
        return min(high // pitch, mine.rows + theirs.rows - 2) * pitch >= low
    lasts: dict[int, int] = {}
    for stride, size in mine.dims + theirs.dims:
        lasts[stride] = lasts.get(stride, 0) + size - 1
    return _reaches(sorted(lasts.items(), reverse=True), low, high, [_MOST_STEPS])


def _has_only_stride(layout: Layout, pitch: int) -> bool:
    return not layout.depth or (layout.depth == 1 and layout.pitch == pitch)


def _reaches(terms: list[tuple[int, int]], low: int, high: int, budget: list[int]) -> bool:
    """Say whether a sum can lie in [low, high]. `terms` holds each stride with its last index."""
    if not terms:
        return low <= 0 <= high
    (stride, last), rest = terms[0], terms[1:]
    divisor, reach = stride, 0
    for step, most in rest:
        divisor = gcd(divisor, step)
        reach += step * most
    if high // divisor * divisor < low:
        return False
    for index in range(max(0, -((reach - low) // stride)), min(last, high // stride) + 1):
        budget[0] -= 1
        if budget[0] < 0 or _reaches(rest, low - index * stride, high - index * stride, budget):
            return True
    return False
