"""Works out why each op had to follow others, by going through the records in push order.

The rule is the graph's. But the graph forgets finished ops, which a run with other timing would
have had to wait for.
"""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any

from ..arrays.footprint import Footprint
from ..arrays.index import Entry, Index

if TYPE_CHECKING:
    from ..core.node import VarNode
    from .records import Area, Life, Record

# The predecessor's id, the hazard, and the variable's name and number.
Edge = tuple[int, str, str, int]

_MOST_STEPS = 30_000_000  # a view that overlaps many others costs that many steps each time


class History(Footprint):
    """Of a variable, or of the memory at one footprint."""

    def __init__(self, name: str, number: int) -> None:
        self.name = name
        self.number = number
        self.writer: int | None = None
        self.readers: list[int] = []
        self.life: Life | None = None
        self.as_read: Entry | None = None
        self.as_written: Entry | None = None


class Hazards:
    """For one engine."""

    def __init__(self, numbers: count[int]) -> None:
        self.incomplete = 0  # ops whose edges were too costly to find
        self._numbers = numbers
        self._steps = 0
        self._variables: dict[VarNode, History] = {}
        self._regions: dict[object, History] = {}
        self._read, self._written = Index(), Index()
        self._stands_for: dict[int, list[int]] = {}  # by seq: an op's id, or what a fence follows

    def ids_behind(self, seq: int | None) -> list[int]:
        return self._stands_for.get(-1 if seq is None else seq, [])

    def add(self, record: Record, ident: int | None) -> list[Edge]:
        """A fence has no id."""
        edges: list[Edge] = []
        if self._steps > _MOST_STEPS:
            self.incomplete += ident is not None
        else:
            self._follow_variables(record, ident, edges)
            for area in sorted(record.areas, key=lambda area: not area.writes):
                self._follow_area(record, area, ident, edges)
            self._steps += len(edges)
        self._stands_for[record.seq] = [e[0] for e in edges] if ident is None else [ident]
        return list(dict.fromkeys(edges))

    def _follow_variables(self, record: Record, ident: int | None, edges: list[Edge]) -> None:
        for variables, writes in ((record.writes, True), (record.reads, False)):
            for var in variables:
                history = self._variables.get(var)
                if history is None:
                    history = self._variables[var] = self._new_history(var)
                if var.is_result:
                    behind = self.ids_behind(var.version_seq)
                    edges += [(other, "RAW", history.name, history.number) for other in behind]
                elif ident is None or history.writer != ident:
                    _follow(history, ident, writes or record.for_write, -1, history, edges)
                    _join(history, ident, writes)

    def _new_history(self, var: VarNode) -> History:
        number = next(self._numbers)
        name = f"variable {number}" if var.name is None else var.name
        return History(f"the result of {name}" if var.is_result else name, number)

    def _follow_area(
        self, record: Record, area: Area, ident: int | None, edges: list[Edge]
    ) -> None:
        writes = area.writes or record.for_write
        found: list[Any] = []
        self._written.search(area, found)
        if writes:
            self._read.search(area, found)
        self._steps += len(found)

        own = self._regions.get(_key(area))
        if own is None or _is_gone(own, record):
            if own is not None:
                self._forget(own)
            own = self._regions[_key(area)] = History("", next(self._numbers))
            own.set_place(area.start, area.layout)
        own.life = area.life
        # The writer of this very footprint already follows whatever came before it.
        since = -1 if own.writer is None else own.writer - 1
        if area.writes:
            own.name = f"{record.name}({area.argument})"
        for other in dict.fromkeys(found):
            if other is not own and _is_gone(other, record):
                self._forget(other)
                continue
            _follow(other, ident, writes, since, own if area.writes else other, edges)
            if area.writes and other is not own and area.covers(other):
                self._forget(other)
        if ident is not None and own.writer != ident:
            _join(own, ident, area.writes)
            if area.writes:
                own.as_written = own.as_written or self._written.add(own)
            else:
                own.as_read = own.as_read or self._read.add(own)

    def _forget(self, region: History) -> None:
        for index, entry in ((self._read, region.as_read), (self._written, region.as_written)):
            if entry is not None:
                index.remove(entry)
        region.as_read = region.as_written = None
        if self._regions.get(_key(region)) is region:
            del self._regions[_key(region)]

    def close(self) -> None:
        """The indexes hold cycles that the collector cannot see."""
        for region in list(self._regions.values()):
            self._forget(region)


def _key(footprint: Footprint) -> object:
    return footprint.start, footprint.layout.run, footprint.layout.dims


def _is_gone(region: History, record: Record) -> bool:
    """Whether its memory had been freed, so that the op used new memory at the same address."""
    life = region.life
    return life is not None and 0 < life.ended < (record.ready or record.finished or record.pushed)


def _follow(
    history: History, ident: int | None, writes: bool, since: int, named: History, edges: list[Edge]
) -> None:
    if writes and history.readers:
        for reader in reversed(history.readers):
            if reader <= since:
                break
            if reader != ident:
                edges.append((reader, "WAR", named.name, named.number))
    elif history.writer is not None and history.writer > since and history.writer != ident:
        edges.append((history.writer, "WAW" if writes else "RAW", named.name, named.number))


def _join(history: History, ident: int | None, writes: bool) -> None:
    if ident is None:
        return
    if writes:
        history.writer, history.readers = ident, []
    else:
        history.readers.append(ident)
