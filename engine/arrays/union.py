"""Joins footprints into fewer that cover exactly the same bytes."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

from .footprint import Footprint, layout_of

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

Dims = tuple[tuple[int, int], ...]
Block = tuple[int, int, Dims]  # These are a footprint's start, run and dims.


def union(footprints: Sequence[Footprint]) -> list[Footprint]:
    """Return footprints that cover the same bytes.

    The tiles of an array become one footprint. Less regular sets are joined only in part.
    """
    if len(footprints) < 2:
        return list(footprints)
    blocks = [(one.start, one.layout.run, one.layout.dims) for one in footprints]
    blocks = list(_join_runs(blocks))
    for axis in range(1, max([len(dims) for _, _, dims in blocks]) + 1):
        blocks = list(_join_along(blocks, axis))
    return [_footprint_of(block) for block in _join_evenly_spaced(blocks)]


def _join_runs(blocks: list[Block]) -> Iterator[Block]:
    groups = defaultdict(list)
    for start, run, dims in blocks:
        groups[dims].append((start, start + run))
    for dims, intervals in groups.items():
        for start, end in _join_intervals(intervals):
            yield start, end - start, dims


def _join_along(blocks: list[Block], axis: int) -> Iterator[Block]:
    """Join blocks that continue each other along an axis. Axis 1 has the narrowest stride."""
    groups = defaultdict(list)
    for start, run, dims in blocks:
        if len(dims) < axis:
            yield start, run, dims
            continue
        place = len(dims) - axis
        stride, size = dims[place]
        key = run, dims[:place], stride, dims[place + 1 :], start % stride
        groups[key].append((start, start + stride * size))
    for (run, outer, stride, inner, _), intervals in groups.items():
        for start, end in _join_intervals(intervals):
            yield start, run, (*outer, (stride, (end - start) // stride), *inner)


def _join_intervals(intervals: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    intervals.sort()
    start, end = intervals[0]
    for low, high in intervals:
        if low > end:
            yield start, end
            start = low
        if high > end:
            end = high
    yield start, end


def _join_evenly_spaced(blocks: list[Block]) -> Iterator[Block]:
    """Join blocks that are alike and evenly spaced, as parts of rows are, along a new axis."""
    groups = defaultdict(list)
    for start, run, dims in blocks:
        groups[run, dims].append(start)
    for (run, dims), starts in groups.items():
        starts.sort()
        first = 0
        while first < len(starts):
            last = min(first + 1, len(starts) - 1)
            stride = starts[last] - starts[first]
            while last + 1 < len(starts) and starts[last + 1] - starts[last] == stride:
                last += 1
            count = last - first + 1 if last - first > 1 else 1
            yield starts[first], run, ((stride, count), *dims)
            first += count


def _footprint_of(block: Block) -> Footprint:
    start, run, dims = block
    strides, shape = zip(*dims, strict=True)
    footprint = Footprint()
    footprint.set_place(start, layout_of(shape, strides, run))
    return footprint
