"""Keeps a region for each footprint that a pending op claims. Every method needs the lock."""

from __future__ import annotations

from typing import Any

from ..core.access import VarNode, new_var_node
from ..core.interfaces import Targets
from ..core.node import OpNode
from ..runtime.free_lists import use_free_lists
from .claims import Claim
from .footprint import Footprint
from .index import Index
from .table import Entry, Table


class Claimant(Targets):
    """The part of an op's targets that lists its claims."""

    claims: list[Claim]


def claims_of_op(op: OpNode) -> list[Claim]:
    targets: Claimant | None = op.targets  # type: ignore[assignment]
    return [] if targets is None else targets.claims


class Region(Footprint):
    """A footprint with a variable of its own. Its *neighbours* are the regions that overlap it."""

    var: VarNode
    claims = 0
    entry: Entry | None = None  # Later claims on the same footprint find the region through this.
    # These are its entries in the two indexes. While it has either, the region is *listed*.
    as_read: Entry | None = None
    as_written: Entry | None = None
    has_neighbours = False  # Another region may overlap it, so its claims must search.
    read_search: Any = None  # `Neighbours` keeps these two.
    write_search: Any = None


class RegionSet:
    def __init__(self, owner: object) -> None:
        self._owner = owner
        self._table = Table()
        self._read = Index()
        self._written = Index()
        self.searched: list[Region] = []  # These listed regions have the latest saved searches.

    def is_empty(self) -> bool:
        return not (self._read.size or self._written.size)

    def region_for(self, claim: Claim) -> Region:
        key = claim.start + claim.layout.span * 7919 + claim.layout.run * 31
        entry = self._table.chain(key)
        while entry is not None:
            if entry.key == key and entry.footprint.is_same(claim):
                return entry.footprint  # type: ignore[return-value]
            entry = entry.next
        region = self.new_region(claim)
        region.entry = self._table.insert(key, region)
        return region

    def new_region(self, claim: Claim) -> Region:
        region = Region.__new__(Region)
        region.set_place(claim.start, claim.layout)
        region.var = new_var_node(self._owner, claim.argument, False)
        region.var.is_on_host = claim.on_host
        return region

    def search(self, footprint: Footprint, with_readers: bool, found: list[Any]) -> None:
        """Append the written regions that overlap `footprint` to `found`.

        With `with_readers`, append the regions that are read too.
        """
        self._written.search(footprint, found)
        if with_readers:
            self._read.search(footprint, found)

    def join(self, claim: Claim, region: Region) -> None:
        claim.region = region
        region.claims += 1
        if claim.mode.writes:
            if region.as_written is None:
                region.as_written = self._written.add(region)
        elif region.as_read is None:
            region.as_read = self._read.add(region)

    def leave(self, claim: Claim) -> None:
        region: Region = claim.region
        claim.region = None
        region.claims -= 1
        if not region.claims:
            self.unlist(region)
            if region.entry is not None:
                self._table.remove(region.entry)
                region.entry = None

    def unlist(self, region: Region) -> None:
        if region.as_read is not None:
            self._read.remove(region.as_read)
        if region.as_written is not None:
            self._written.remove(region.as_written)
        if region.read_search is not None and region in self.searched:
            self.searched.remove(region)
        region.as_read = region.as_written = region.read_search = region.write_search = None


use_free_lists(Region)
