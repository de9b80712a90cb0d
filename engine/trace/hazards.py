"""Works out why each op had to follow others, by going through the records in push order.

The conflict rule is the one that the engine's graph uses. The graph's own edges are not enough,
because the graph forgets finished ops, and a run with other timing would have waited for those too.

N reads of a matrix whose N rows were written have N * N edges, which is too many for a file. A list
of more than `_WIDE` predecessors is called *wide*. Repeating a wide list uses up an allowance,
which grows with each op. When the allowance is spent, an op gets only its latest few predecessors,
and counts as incomplete.
"""

from __future__ import annotations

from itertools import count, islice
from operator import attrgetter
from typing import Any

from ..arrays.footprint import Footprint
from ..arrays.index import Index
from ..arrays.overlap import overlaps
from ..arrays.table import Entry
from ..core.access import MAY_WRITE, READ, WRITE, AccessMode, History, VarNode
from .records import Lifetime, MemoryAccess, Record
from .slices import slice_of

# An edge has the predecessor's id, the hazard, and the variable's name and number.
Edge = tuple[int, str, str, int]

_MOST_STEPS = 30_000_000  # A view that overlaps many others costs that many steps each time.
_WIDE, _FEW, _ALL = 256, 8, 2**31 - 1
_FIRST_ALLOWANCE, _ALLOWANCE_PER_OP = 10_000, 4

_by_end = attrgetter("ended")


class WideSearch:
    """The many regions that overlap one footprint, kept so that the next search can reuse them."""

    def __init__(self, found: list[Target], logged: int) -> None:
        self.width = len(found)
        self.regions = dict.fromkeys(sorted(found, key=_by_end))  # The latest come last.
        self.logged = logged  # `regions` reflects this many entries of the log of accesses.


class Target(Footprint):
    """A variable, or the memory at one footprint. The users in its history are the ops' ids."""

    def __init__(self, name: str, number: int) -> None:
        self.name = name
        self.number = number
        self.slice: str | None = None  # This text is worked out at the first write.
        self.history = History()
        self.lifetime: Lifetime | None = None
        self.as_read: Entry | None = None
        self.as_written: Entry | None = None
        self.ended = 0  # All the ops that have used the target had ended by this time.
        self.readers = 0  # This counts the readers in the history.
        self.neighbours: dict[bool, WideSearch] = {}  # The key is True for a write's search.

    def record(self, mode: AccessMode, ident: int) -> None:
        self.history.record(mode, ident)
        self.readers = 0 if mode.writes else self.readers + 1


class Hazards:
    """Finds the edges among the ops of one engine."""

    def __init__(self, numbers: count[int]) -> None:
        self.incomplete = 0  # The edges of this many ops were too costly to find.
        self._numbers = numbers
        self._steps = 0
        self._allowance = _FIRST_ALLOWANCE
        self._is_cut_short = False  # Some edges of the current op have been left out.
        self._log: list[tuple[Target, bool]] = []  # Each entry is a region, and True if written.
        self._variables: dict[VarNode, Target] = {}
        self._regions: dict[object, Target] = {}
        self._read, self._written = Index(), Index()
        # This maps a place in push order to the op's id, or to the ids that the fence follows.
        self._stands_for: dict[int, list[int]] = {}

    def ids_behind(self, seq: int | None) -> list[int]:
        return self._stands_for.get(-1 if seq is None else seq, [])

    def add(self, record: Record, ident: int | None) -> list[Edge]:
        """Return the edges into the next record in push order. `ident` is None for a fence."""
        edges: list[Edge] = []
        self._allowance += _ALLOWANCE_PER_OP
        self._is_cut_short = self._steps > _MOST_STEPS
        if not self._is_cut_short:
            self._follow_variables(record, ident, edges)
            for access in _writes_first(record.accesses):
                self._follow_memory(record, access, ident, edges)
            self._steps += len(edges)
        self.incomplete += self._is_cut_short and ident is not None
        ids = [edge[0] for edge in edges] if ident is None else [ident]
        self._stands_for.setdefault(record.seq, []).extend(ids)  # A launch's steps share its place.
        return list(dict.fromkeys(edges))

    def _can_list(self, width: int) -> bool:
        """Charge a wide list to the allowance. If too little is left, mark the op as cut short."""
        if width > _WIDE:
            if self._allowance < width:
                self._is_cut_short = True
                return False
            self._allowance -= width
        return True

    def _follow_variables(self, record: Record, ident: int | None, edges: list[Edge]) -> None:
        for variables, mode in ((record.writes, WRITE), (record.reads, READ)):
            for var in variables:
                target = self._variables.get(var)
                if target is None:
                    target = self._variables[var] = self._new_target(var)
                if var.is_result:
                    behind = self.ids_behind(var.version_seq)
                    behind = behind if self._can_list(len(behind)) else behind[-_FEW:]
                    edges += [(other, "RAW", target.name, target.number) for other in behind]
                elif ident is None:
                    waits_as = WRITE if record.waits_for_readers else READ
                    most = self._most_to_follow(target, waits_as, -1)
                    _follow(target, None, waits_as, -1, most, target, edges)
                elif target.history.last_writer() != ident:
                    _follow(target, ident, mode, -1, _ALL, target, edges)
                    target.record(mode, ident)

    def _most_to_follow(self, target: Target, mode: AccessMode, since: int) -> int:
        """Return how many predecessors to list for an access that does not clear the readers.

        Such readers stay in the history, so every later access would list them all again.
        """
        if not mode.writes or target.readers <= _WIDE:
            return _ALL
        earlier, newer = target.history.readers, 0
        while earlier is not None and earlier.user > since and newer <= _WIDE:
            earlier, newer = earlier.older, newer + 1
        return _ALL if newer <= _WIDE or self._can_list(target.readers) else _FEW

    def _new_target(self, var: VarNode) -> Target:
        number = next(self._numbers)
        name = f"variable {number}" if var.name is None else var.name
        return Target(f"the result of {name}" if var.is_result else name, number)

    def _follow_memory(
        self, record: Record, access: MemoryAccess, ident: int | None, edges: list[Edge]
    ) -> None:
        mode = WRITE if record.waits_for_readers else access.mode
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
            if own.slice is None:
                own.slice = "" if own.lifetime is None else slice_of(own, own.lifetime.owner)
            doubt = "a result that may be a view of " if access.mode is MAY_WRITE else ""
            own.name = f"{record.name}({doubt}{access.argument}){own.slice}"
        for other in self._search(own, mode):
            if other is not own and _is_gone(other, record):
                self._forget(other)
                continue
            is_replaced = access.mode.writes and (other is own or access.covers(other))
            most = _ALL if is_replaced else self._most_to_follow(other, mode, since)
            _follow(other, ident, mode, since, most, own if access.mode.writes else other, edges)
            if is_replaced and other is not own:
                self._forget(other)
        if ident is not None and own.history.last_writer() != ident:
            self._record(own, access.mode, ident, record.ended)

    def _search(self, own: Target, mode: AccessMode) -> list[Target]:
        """Return the regions that overlap `own` and had an access that conflicts with `mode`."""
        known = own.neighbours.get(mode.writes)
        if known is None or len(self._log) - known.logged > known.width:
            found: list[Any] = []
            self._written.search(own, found)
            if mode.writes:
                self._read.search(own, found)
            self._steps += len(found)
            if len(found) > _WIDE:
                self._allowance -= len(found)
                own.neighbours[mode.writes] = WideSearch(found, len(self._log))
            elif known is not None:
                del own.neighbours[mode.writes]
            return list(dict.fromkeys(found))
        for region, wrote in self._log[known.logged :]:
            if (wrote or mode.writes) and overlaps(region, own):
                known.regions.pop(region, None)
                known.regions[region] = None
        self._steps += len(self._log) - known.logged
        known.logged = len(self._log)
        if not self._can_list(len(known.regions)):
            return list(dict.fromkeys([own, *islice(reversed(known.regions), _FEW)]))
        known.regions = {one: None for one in known.regions if one.as_read or one.as_written}
        self._steps += len(known.regions)
        return list(known.regions)

    def _record(self, own: Target, mode: AccessMode, ident: int, ended: int) -> None:
        own.record(mode, ident)
        own.ended = max(own.ended, ended)
        self._log.append((own, mode.writes))
        if mode.writes:
            own.as_written = own.as_written or self._written.add(own)
            for known in own.neighbours.values():  # Later ops need only follow this write.
                known.regions, known.logged = {own: None}, len(self._log)
        else:
            own.as_read = own.as_read or self._read.add(own)

    def _forget(self, region: Target) -> None:
        for index, entry in ((self._read, region.as_read), (self._written, region.as_written)):
            if entry is not None:
                index.remove(entry)
        region.as_read = region.as_written = None
        region.history.clear()
        region.readers = 0
        region.neighbours.clear()
        if self._regions.get(_key(region)) is region:
            del self._regions[_key(region)]

    def close(self) -> None:
        """Break the cycles in the indexes and histories, which the collector cannot see."""
        for target in [*self._regions.values()]:
            self._forget(target)
        for target in self._variables.values():
            target.history.clear()


def _writes_first(accesses: tuple[MemoryAccess, ...]) -> list[MemoryAccess]:
    writes = [access for access in accesses if access.mode.writes]
    return writes + [access for access in accesses if not access.mode.writes]


def _key(footprint: Footprint) -> object:
    return footprint.start, footprint.layout.run, footprint.layout.dims


def _is_gone(region: Target, record: Record) -> bool:
    """Say whether the region was freed before this op, which then only reused its address."""
    lifetime = region.lifetime
    return lifetime is not None and 0 < lifetime.ended < (
        record.ready or record.finished or record.pushed
    )


def _follow(
    target: Target,
    ident: int | None,
    mode: AccessMode,
    since: int,
    most: int,
    named: Target,
    edges: list[Edge],
) -> None:
    earlier = target.history.conflicts(mode)
    while earlier is not None and earlier.user > since and most:
        hazard = ("WAW" if earlier.mode.writes else "WAR") if mode.writes else "RAW"
        if earlier.user != ident:
            edges.append((earlier.user, hazard, named.name, named.number))
        earlier, most = earlier.older, most - 1
