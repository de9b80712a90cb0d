"""Knows which views of the driver's arrays have their newest contents on the workers.

Such a view is listed as a tile only until it is written back, since the program may then change
it without the engine's knowledge. Any thread may call any method, without the engine's lock.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.errors import EngineError
from ..arrays.claims import Claim, claim_footprint
from ..arrays.footprint import Footprint
from ..arrays.index import Index
from ..arrays.table import Entry
from ..core.access import WRITE
from ..core.failures import Failure, raised
from .remote import FailedOutputs, Outputs
from .versions import Version, fetch

if TYPE_CHECKING:
    from collections.abc import Iterable

    from distributed import Client

    from ..arrays.regions import Regions
    from ..core.node import OpNode


def canonical_view(array: Any) -> tuple[Any, tuple[int, ...]]:
    """Return the one form in which a view and its transposes travel, and the axes that undo it."""
    order = sorted(
        range(array.ndim), key=lambda axis: (-abs(array.strides[axis]), array.shape[axis])
    )
    return array.transpose(order), tuple(map(order.index, range(array.ndim)))


def identity(view: Any) -> tuple[Any, ...]:
    return view.__array_interface__["data"][0], view.shape, view.strides, view.dtype


class Tile(Footprint):
    """A view whose newest contents are array number `part` of `version`."""

    version: Version
    part: int
    identity: tuple[Any, ...]
    entry: Entry | None
    owner: Any  # Calling this returns the owner of the view's memory, or None if that is gone.
    writer: OpNode
    # A tombstone is a tile whose writer has failed. It stays listed so that its readers are
    # skipped, until the writer retires and the engine has recorded the failure itself.
    is_tombstone = False

    def fill(self, values: Any) -> None:
        """Copy `values` into the view, unless its memory has been freed."""
        address, shape, strides, dtype = self.identity
        if (owner := self.owner()) is not None:
            interface = {"data": (address, False), "shape": shape, "strides": strides}
            interface["typestr"] = f"|V{dtype.itemsize}"
            memory = SimpleNamespace(__array_interface__=interface, owner=owner)
            numpy.asarray(memory).view(dtype)[...] = values


class Tiles:
    """The tiles of one engine, which never overlap each other."""

    def __init__(self, regions: Regions, client: Client) -> None:
        self._regions, self._scheduler, self._client = regions, regions.scheduler, client
        self._mutex = threading.Lock()
        self._index = Index()
        # The program has dropped the arrays of these tiles. A finaliser cannot take the mutex, so
        # the tiles are unlisted later.
        self._dropped: deque[Tile] = deque()
        self._tombstones: list[Tile] = []
        self.listed: dict[Tile, None] = {}

    def overlapping(self, footprints: Iterable[Footprint] | None) -> list[Tile]:
        """Return the tiles that overlap `footprints`, or all tiles if `footprints` is None."""
        found: list[Any] = []
        with self._mutex:
            while self._dropped:
                self._unlist(self._dropped.pop())
            for tile in [tile for tile in self._tombstones if tile.version.retired_at is not None]:
                self._tombstones.remove(tile)
                self._unlist(tile)
            if footprints is None:
                return list(self.listed)
            for footprint in footprints:
                if not footprint.layout.is_empty:
                    self._index.search(footprint, found)
        return list(dict.fromkeys(found))

    def publish(self, claim: Claim, writer: OpNode, version: Version, part: int) -> None:
        """List the view that `claim` writes, in place of any tiles that overlap it."""
        tile = Tile()
        tile.set_place(claim.start, claim.layout)
        tile.writer, tile.version, tile.part = writer, version, part
        tile.identity, tile.entry = identity(canonical_view(claim.holder)[0]), None
        owner, held = claim.owner(), claim.holder
        if isinstance(owner, numpy.ndarray) and owner.flags.owndata:
            tile.owner = weakref.ref(owner, lambda _: self._dropped.append(tile))
        else:
            tile.owner = lambda: held
        superseded = self.overlapping([claim])
        with self._mutex:
            for old in superseded:
                self._unlist(old)
            tile.entry = self._index.add(tile)
            self.listed[tile] = None

    def forget(self, tiles: list[Tile]) -> None:
        with self._mutex:
            for tile in tiles:
                self._unlist(tile)

    def give_up_on(self, tiles: list[Tile]) -> None:
        """Turn these tiles into tombstones, because their writer is about to fail."""
        with self._mutex:
            for tile in tiles:
                self._make_tombstone(tile)

    def _make_tombstone(self, tile: Tile) -> None:
        if not tile.is_tombstone:
            tile.is_tombstone = True
            self._tombstones.append(tile)

    def _unlist(self, tile: Tile) -> None:
        if tile.entry is not None:
            self._index.remove(tile.entry)
            tile.entry = tile.owner = None
            del self.listed[tile]

    def write_back(self, tiles: list[Tile]) -> dict[Version, Outputs | EngineError]:
        """Copy the tiles into the driver's arrays, and return each version's outputs or error.

        A tile that is lost after its writer has finished becomes failed, as if the writer had
        raised.
        """
        fetched = self._fetch_what_is_left(list(dict.fromkeys(tile.version for tile in tiles)))
        for tile in tiles:
            outputs = fetched[tile.version]
            if isinstance(outputs, Outputs):
                self._store(tile, outputs)
            elif tile.version.is_finished and not tile.is_tombstone:
                self._fail(tile, outputs)
        return fetched

    def _fetch_what_is_left(self, versions: list[Version]) -> dict[Version, Outputs | EngineError]:
        try:
            return {**fetch(self._client, versions)}
        except EngineError as error:
            if len(versions) == 1:
                return {versions[0]: error}
        return {version: self._fetch_what_is_left([version])[version] for version in versions}

    def _store(self, tile: Tile, outputs: Outputs) -> None:
        with self._mutex:
            if tile.entry is None or tile.is_tombstone:
                return  # Another thread was first, or the tile is out of date.
            tile.fill(outputs.arrays[tile.part])
            if type(outputs) is FailedOutputs and tile.version.retired_at is None:
                self._make_tombstone(tile)
            else:
                self._unlist(tile)

    def _fail(self, tile: Tile, error: EngineError) -> None:
        owner = tile.owner
        if owner is not None and (holder := owner()) is not None:
            claim, failure = claim_footprint(holder, tile), raised(tile.writer.spec, error)
            claim.mode = WRITE
            self._scheduler.lock.call(self._poison, tile, claim, failure)
        # This comes last, or another thread might find neither the tile nor its failure.
        self.forget([tile])

    def _poison(self, tile: Tile, claim: Claim, failure: Failure) -> None:
        """Record that the tile's bytes have failed. The caller must hold the engine's lock."""
        if not tile.is_tombstone:  # Another thread may have been first.
            tile.is_tombstone = True
            generation = self._scheduler.graph.generation
            self._regions.failed.poison(claim, (failure,), tile.writer.seq, generation)
            self._scheduler.retirement.record_failure(tile.writer, failure, None)
