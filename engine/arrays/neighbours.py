"""Puts an op after the users of the regions that overlap its own. Every method needs the lock.

Regions that overlap are *neighbours*. A region such as a whole matrix may have thousands of them,
and be claimed thousands of times. So a region remembers a search that found many neighbours. Its
next claim then looks only at the ops pushed since. Its readers also share one join node, in place
of an edge from each writer to each reader.

A new region may start from the search of a recent region. That speeds up reads of a growing part of
an array, and writes of a shrinking part.
"""

from __future__ import annotations

from typing import Any

from ..core.graph import MOST_EDGES, DependencyGraph, new_join
from ..core.node import OpNode
from .claims import Claim
from .difference import Difference
from .overlap import overlaps
from .region_set import Region, RegionSet, claims_of_op

_MOST_EDGES = MOST_EDGES
_MOST_RECENT = 8


class Search:
    """Records what is known of a region's neighbours, up to the place `seq` in push order."""

    def __init__(self, found: int) -> None:
        self.found = found  # The index gave this many neighbours.
        self.seq = self.clock = -1
        self.writers: list[OpNode] = []  # A read must follow these, and the region's writer.
        self.is_on_host = False  # Some neighbour is in host memory.


class Neighbours:
    def __init__(self, graph: DependencyGraph, regions: RegionSet) -> None:
        self._graph, self._regions = graph, regions
        self._claims = 0  # This many claims have been linked.
        self._found: list[Any] = []

    def follow(self, op: OpNode, claim: Claim, region: Region) -> None:
        """Order `op` after the users of its neighbours. Call this before `claim` joins `region`."""
        self._claims += 1
        is_listed = region.as_written is not None or (
            region.as_read is not None and not claim.mode.writes
        )
        if region.has_neighbours or not is_listed:
            self._follow_found(op, claim, region)

    def _follow_found(self, op: OpNode, claim: Claim, region: Region) -> None:
        search: Search | None = region.write_search if claim.mode.writes else region.read_search
        found = self._found
        if search is None and self._regions.searched:
            search = self._inherit(claim)
        if self._is_fresh(search):
            self._find_since(search.seq, claim)  # type: ignore[union-attr]
        else:
            self._regions.search(claim, claim.mode.writes, found)
            if search is not None:
                search.found = len(found)
            elif len(found) > _MOST_EDGES:
                search = Search(len(found))
        for other in found:
            if other is not region:
                region.has_neighbours = other.has_neighbours = True

        # The region's writer already follows whatever came before it.
        writer: OpNode | None = region.var.last_writer()
        since = -1 if writer is None else writer.seq
        if search is None or claim.mode.writes:
            self._follow_each(op, claim, region, since)
        else:
            self._follow_writers(op, region, search, max(since, search.seq))
        if search is not None:
            self._remember(claim, region, search)
        if found:
            found.clear()

    def _is_fresh(self, search: Search | None) -> bool:
        """Say whether bringing a search up to date costs less than searching again."""
        return search is not None and self._clock() - search.clock < search.found

    def _inherit(self, claim: Claim) -> Search | None:
        """Make a search for `claim` from that of a recent region, if any region suits."""
        for other in reversed(self._regions.searched):
            old: Search = other.write_search if claim.mode.writes else other.read_search
            if not self._is_fresh(old):
                continue
            if claim.mode.writes and other.covers(claim):
                new = Search(old.found)
                new.seq, new.clock = old.seq, old.clock  # `other`'s writer follows all earlier ops.
                return new
            if not claim.mode.writes and claim.covers(other):
                return self._widen(old, other, claim)
        return None

    def _widen(self, old: Search, inner: Region, claim: Claim) -> Search:
        """Make a search for a read from the search of `inner`, a region that the read covers."""
        added: list[Any] = [inner]
        difference = Difference()
        for piece in difference.of(claim, inner):
            self._regions.search(piece, False, added)
        new = Search(old.found + len(added))
        new.seq, new.clock = old.seq, old.clock
        new.writers, new.is_on_host = list(old.writers), old.is_on_host
        for other in added:
            other.has_neighbours = True
            writer = other.var.last_writer()
            if writer is not None and writer.seq <= old.seq:  # `_find_since` finds the later ones.
                new.writers.append(writer)
                new.is_on_host |= other.var.is_on_host
        return new

    def _clock(self) -> int:
        """Count the ops and claims so far, which measures how much `_find_since` has to look at."""
        return self._graph.pushes + self._claims

    def _find_since(self, seq: int, claim: Claim) -> None:
        found: dict[Region, None] = {}
        op = self._graph.newest
        while op is not None and op.seq > seq:
            for other in claims_of_op(op):
                may_conflict = other.region is not None and (other.mode.writes or claim.mode.writes)
                if may_conflict and overlaps(other, claim):
                    found[other.region] = None
            op = op.older
        self._found.extend(found)

    def _follow_each(self, op: OpNode, claim: Claim, region: Region, since: int) -> None:
        for other in self._found:
            if other is not region:
                self._graph.follow(op, other.var, claim.mode, since)
                if claim.mode.writes and claim.covers(other) and not other.covers(claim):
                    self._regions.unlist(other)  # Later ops will find this op's region instead.

    def _follow_writers(self, op: OpNode, region: Region, search: Search, since: int) -> None:
        # The first reader gets plain edges, as a join cannot release a GPU op at launch.
        if len(search.writers) > _MOST_EDGES:
            join = new_join(op.spec.owner)
            for writer in search.writers:
                self._graph.put_after(join, writer, None)
            self._graph.link(join)
            search.writers = [join]
        for other in self._found:
            writer = other.var.last_writer()
            if other is not region and writer is not None and writer.seq > since:
                search.writers.append(writer)
                search.is_on_host |= other.var.is_on_host
        for writer in search.writers:
            self._graph.put_after(op, writer, None if search.is_on_host else region.var)

    def _remember(self, claim: Claim, region: Region, search: Search) -> None:
        if region.read_search is None:
            region.has_neighbours = True
            self._regions.searched = [*self._regions.searched[1 - _MOST_RECENT :], region]
        if claim.mode.writes:
            region.write_search = search
            search.seq, search.clock = self._graph.pushes - 1, self._clock()
            search = Search(search.found)  # A read now has only this op to follow.
        region.read_search = search
        search.seq, search.clock = self._graph.pushes - 1, self._clock()
