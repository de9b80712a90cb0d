"""Finds the footprints that overlap a given one, without looking at the rest.

An index of address ranges would not do, since the ranges of a matrix's columns all overlap. So
memory is cut into rows, as the matrix is. Footprints that have the same pitch and a similar size
share a grid over rows and columns, and each is filed in the cell of its first byte.
"""

from __future__ import annotations

from .footprint import Footprint, Layout
from .overlap import overlaps
from .table import Entry, Table

_MOST_IDLE_GRIDS = 32
_ANY_CELL = -(2**63)


class Grid(Table):
    """Holds the footprints of one size class. The table's keys are the numbers of the cells."""

    def __init__(self, layout: Layout) -> None:
        Table.__init__(self)
        self.size_class = layout.size_class
        self.pitch, self.row_bits, self.column_bits = (
            layout.pitch,
            layout.row_bits,
            layout.width_bits,
        )
        self.columns = (self.pitch >> self.column_bits) + 1
        # These are the extremes among the footprints added since the grid was last empty.
        self.lowest = self.highest = self.span = self.width = 0

    def add(self, footprint: Footprint) -> Entry:
        start = footprint.start
        if not self.size:
            self.lowest = self.highest = start
            self.span = self.width = 0
        self.lowest, self.highest = min(self.lowest, start), max(self.highest, start)
        self.span = max(self.span, footprint.layout.span)
        self.width = max(self.width, footprint.layout.width)
        if not self.pitch:
            return self.insert(start >> self.column_bits, footprint)
        column = start % self.pitch >> self.column_bits
        return self.insert(self._row(start) * self.columns + column, footprint)

    def search(self, footprint: Footprint, found: list[Footprint]) -> None:
        first = max(footprint.start - self.span + 1, self.lowest)
        last = min(footprint.end - 1, self.highest)
        if first > last:
            return
        if not self.pitch:
            first, last = first >> self.column_bits, last >> self.column_bits
            self._search_cells(footprint, found, 0, 0, first, last - first + 1)
            return
        left, count = 0, self.columns
        layout: Layout = footprint.layout
        width = self.width + layout.width_at(self.pitch) - 1
        if width + (2 << self.column_bits) < self.pitch:
            column = (footprint.start - self.width + 1) % self.pitch
            left = column >> self.column_bits
            right = (column + width - 1) % self.pitch >> self.column_bits
            count = (right - left) % self.columns + 1
        self._search_cells(footprint, found, self._row(first), self._row(last), left, count)

    def _row(self, address: int) -> int:
        return address // self.pitch >> self.row_bits

    def _search_cells(
        self,
        footprint: Footprint,
        found: list[Footprint],
        top: int,
        bottom: int,
        left: int,
        count: int,
    ) -> None:
        if bottom - top + 1 > len(self.buckets) // count:
            for entry in self.buckets:
                _search_chain(entry, _ANY_CELL, footprint, found)
            return
        for row in range(top, bottom + 1):
            for column in range(left, left + count):
                cell = row * self.columns + column % self.columns if self.pitch else column
                _search_chain(self.chain(cell), cell, footprint, found)


def _search_chain(
    entry: Entry | None, cell: int, footprint: Footprint, found: list[Footprint]
) -> None:
    while entry is not None:
        if cell in (entry.key, _ANY_CELL) and overlaps(entry.footprint, footprint):
            found.append(entry.footprint)
        entry = entry.next


class Index:
    def __init__(self) -> None:
        self.size = 0
        self._grids: list[Grid] = []
        self._places: dict[int, int] = {}  # Each size class has its grid at this place in the list.

    def add(self, footprint: Footprint) -> Entry:
        place = self._places.get(footprint.layout.size_class)
        if place is None:
            self._grids.append(Grid(footprint.layout))
            place = self._places[footprint.layout.size_class] = len(self._grids) - 1
        self.size += 1
        grid: Grid = self._grids[place]
        return grid.add(footprint)

    def remove(self, entry: Entry) -> None:
        self.size -= 1
        grid: Grid = entry.table  # type: ignore[assignment]
        grid.remove(entry)
        if not grid.size and len(self._grids) > _MOST_IDLE_GRIDS:
            place = self._places[grid.size_class]
            last = self._grids[place] = self._grids[-1]
            self._places[last.size_class] = place
            del self._places[grid.size_class], self._grids[-1]

    def search(self, footprint: Footprint, found: list[Footprint]) -> None:
        """Append the footprints that overlap `footprint` to `found`."""
        if self.size:
            for grid in self._grids:
                if grid.size:
                    grid.search(footprint, found)
