"""Finds the footprints that overlap a given one, without looking at the rest.

Address ranges will not do, since those of a matrix's columns all overlap. So footprints of one
pitch and of similar size share a grid over rows and columns, filed under their first byte.
"""

from __future__ import annotations

from .footprint import Footprint, Layout
from .overlap import overlaps

_MOST_IDLE_GRIDS = 32


class Entry:
    footprint: Footprint
    grid: Grid
    cell: int
    previous: Entry | None
    next: Entry | None


class Grid:
    def __init__(self, size_class: tuple[int, int, int]) -> None:
        self.size_class = size_class
        self.pitch, self.row_bits, self.column_bits = size_class
        self.columns = (self.pitch >> self.column_bits) + 1
        self.cells: dict[int, Entry] = {}
        # Bounds on what it has held since it was last empty.
        self.lowest = self.highest = self.span = self.width = 0

    def add(self, footprint: Footprint) -> Entry:
        start = footprint.start
        if not self.cells:
            self.lowest = self.highest = start
            self.span = self.width = 0
        self.lowest, self.highest = min(self.lowest, start), max(self.highest, start)
        self.span = max(self.span, footprint.layout.span)
        self.width = max(self.width, footprint.layout.width)

        entry = Entry.__new__(Entry)
        entry.footprint, entry.grid, entry.previous = footprint, self, None
        if self.pitch:
            entry.cell = self._row(start) * self.columns + (start % self.pitch >> self.column_bits)
        else:
            entry.cell = start >> self.column_bits
        entry.next = self.cells.get(entry.cell)
        if entry.next is not None:
            entry.next.previous = entry
        self.cells[entry.cell] = entry
        return entry

    def remove(self, entry: Entry) -> None:
        if entry.next is not None:
            entry.next.previous = entry.previous
        if entry.previous is not None:
            entry.previous.next = entry.next
        elif entry.next is not None:
            self.cells[entry.cell] = entry.next
        else:
            del self.cells[entry.cell]
        entry.previous = entry.next = None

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
        if bottom - top + 1 > len(self.cells) // count:
            for entry in self.cells.values():
                _search_chain(entry, footprint, found)
            return
        for row in range(top, bottom + 1):
            for column in range(left, left + count):
                cell = row * self.columns + column % self.columns if self.pitch else column
                _search_chain(self.cells.get(cell), footprint, found)


def _search_chain(entry: Entry | None, footprint: Footprint, found: list[Footprint]) -> None:
    while entry is not None:
        if overlaps(entry.footprint, footprint):
            found.append(entry.footprint)
        entry = entry.next


class Index:
    def __init__(self) -> None:
        self.size = 0
        self._grids: dict[tuple[int, int, int], Grid] = {}

    def add(self, footprint: Footprint) -> Entry:
        size_class = footprint.layout.size_class
        grid = self._grids.get(size_class)
        if grid is None:
            grid = self._grids[size_class] = Grid(size_class)
        self.size += 1
        return grid.add(footprint)

    def remove(self, entry: Entry) -> None:
        self.size -= 1
        entry.grid.remove(entry)
        if not entry.grid.cells and len(self._grids) > _MOST_IDLE_GRIDS:
            del self._grids[entry.grid.size_class]

    def search(self, footprint: Footprint, found: list[Footprint]) -> None:
        """Append what overlaps `footprint` to `found`."""
        if self.size:
            for grid in self._grids.values():
                if grid.cells:
                    grid.search(footprint, found)
