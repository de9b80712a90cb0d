"""Works out why each op had to follow others, by going through the records in push order.

The rule is the graph's. But the graph forgets finished ops, which a run with other timing would
have had to wait for.
"""

from __future__ import annotations

from itertools import count
from typing import TYPE_CHECKING, Any

from ..arrays.footprint import Footprint
from ..arrays.index import Entry, Index
from ..core.access import READ, WRITE, AccessMode, History

if TYPE_CHECKING:
    from ..core.node import VarNode
    from .records import Lifetime, MemoryAccess, Record

# The predecessor's id, the hazard, and the variable's name and number.
Edge = tuple[int, str, str, int]

_MOST_STEPS = 30_000_000  # A view that overlaps many others costs that many steps each time.


class Target(Footprint):
    """A variable, or the memory at one footprint. The users in its history are the ops' ids."""

    def __init__(self, name: str, number: int) -> None:
        self.name = name
        self.number = number
        self.history = History()
        self.lifetime: Lifetime | None = None
        self.as_read: Entry | None = None
        self.as_written: Entry | None = None


class Hazards:
    """Finds the edges among the ops of one engine."""

    def __init__(self, numbers: count[int]) -> None:
        self.incomplete = 0  # The edges of this many ops were too costly to find.
        self._numbers = numbers
        self._steps = 0
        self._variables: dict[VarNode, Target] = {}
        self._regions: dict[object, Target] = {}
        self._read, self._written = Index(), Index()
        # This maps a place in push order to the op's id, or to the ids that the fence follows.
        self._stands_for: dict[int, list[int]] = {}

    def ids_behind(self, seq: int | None) -> list[int]:
        return self._stands_for.get(-1 if seq is None else seq, [])

    def add(self, record: Record, ident: int | None) -> list[Edge]:
        """A fence has no id."""
        edges: list[Edge] = []
        if self._steps > _MOST_STEPS:
            self.incomplete += ident is not None
        else:
            self._follow_variables(record, ident, edges)
            for access in sorted(record.accesses, key=lambda access: not access.mode.writes):
                self._follow_memory(record, access, ident, edges)
            self._steps += len(edges)
        ids = [edge[0] for edge in edges] if ident is None else [ident]
        self._stands_for.setdefault(record.seq, []).extend(ids)  # A launch's steps share its place.
        return list(dict.fromkeys(edges))

    def _follow_variables(self, record: Record, ident: int | None, edges: list[Edge]) -> None:
        for variables, mode in ((record.writes, WRITE), (record.reads, READ)):
            for var in variables:
                target = self._variables.get(var)
                if target is None:
                    target = self._variables[var] = self._new_target(var)
                if var.is_result:
                    behind = self.ids_behind(var.version_seq)
                    edges += [(other, "RAW", target.name, target.number) for other in behind]
                elif ident is None:
                    _follow(
                        target, None, WRITE if record.waits_for_readers else READ, -1, target, edges
                    )
                elif target.history.last_writer() != ident:
                    _follow(target, ident, mode, -1, target, edges)
                    target.history.record(mode, ident)

    def _new_target(self, var: VarNode) -> Target:
        number = next(self._numbers)
        name = f"variable {number}" if var.name is None else var.name
        return Target(f"the result of {name}" if var.is_result else name, number)

    def _follow_memory(
        self, record: Record, access: MemoryAccess, ident: int | None, edges: list[Edge]
    ) -> None:
        mode = WRITE if record.waits_for_readers else access.mode
        found: list[Any] = []
        self._written.search(access, found)
        if mode.writes:
            self._read.search(access, found)
        self._steps += len(found)

        own = self._regions.get(_key(access))
        if own is None or _is_gone(own, record):
            if own is not None:
                self._forget(own)
            own = self._regions[_key(access)] = Target("", next(self._numbers))
            own.set_place(access.start, access.layout)
        own.lifetime = access.lifetime
        # The writer of this very footprint already follows whatever came before it.
        since = -1 if own.history.writer is None else own.history.last_writer() - 1
        if access.mode.writes:
            own.name = f"{record.name}({access.argument})"
        for other in dict.fromkeys(found):
            if other is not own and _is_gone(other, record):
                self._forget(other)
                continue
            _follow(other, ident, mode, since, own if access.mode.writes else other, edges)
            if access.mode.writes and other is not own and access.covers(other):
                self._forget(other)
        if ident is not None and own.history.last_writer() != ident:
            own.history.record(access.mode, ident)
            if access.mode.writes:
                own.as_written = own.as_written or self._written.add(own)
            else:
                own.as_read = own.as_read or self._read.add(own)

    def _forget(self, region: Target) -> None:
        for index, entry in ((self._read, region.as_read), (self._written, region.as_written)):
            if entry is not None:
                index.remove(entry)
        region.as_read = region.as_written = None
        region.history.clear()
        if self._regions.get(_key(region)) is region:
            del self._regions[_key(region)]

    def close(self) -> None:
        """The indexes and histories hold cycles that the collector cannot see."""
        for target in [*self._regions.values()]:
            self._forget(target)
        for target in self._variables.values():
            target.history.clear()


def _key(footprint: Footprint) -> object:
    return footprint.start, footprint.layout.run, footprint.layout.dims


def _is_gone(region: Target, record: Record) -> bool:
    """Whether its memory had been freed, so that the op used new memory at the same address."""
    lifetime = region.lifetime
    return lifetime is not None and 0 < lifetime.ended < (
        record.ready or record.finished or record.pushed
    )


def _follow(
    target: Target,
    ident: int | None,
    mode: AccessMode,
    since: int,
    named: Target,
    edges: list[Edge],
) -> None:
    earlier = target.history.conflicts(mode)
    while earlier is not None and earlier.user > since:
        hazard = ("WA" if mode.writes else "RA") + ("W" if earlier.mode.writes else "R")
        if earlier.user != ident:
            edges.append((earlier.user, hazard, named.name, named.number))
        earlier = earlier.older
