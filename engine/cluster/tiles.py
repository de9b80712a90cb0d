"""Knows which views of the driver's arrays have their newest contents on the workers.

A view is listed only until it comes home, since the program may then change it unseen. Any thread
may call any method, without the engine's lock.
"""

from __future__ import annotations

import threading
import weakref
from collections import deque
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy

from ...ctx.errors import EngineError
from ..arrays.footprint import Footprint
from ..arrays.index import Entry, Index

if TYPE_CHECKING:
    from collections.abc import Iterable

    from distributed import Client

    from ..arrays.claims import Claim
    from .remote import Outputs


class Version:
    """The outputs of one Dask task."""

    def __init__(self, future: Any, depth: int, era: int) -> None:
        self.future = future
        self.depth = depth  # of the ancestors that Dask keeps in case it must run it again
        self.era = era
        self.is_finished = False
        self.retired_at: int | None = None  # by the engine's count of finished ops


def upright(array: Any) -> tuple[Any, tuple[int, ...]]:
    """The form in which a view and its transposes travel, and the axes that undo it."""
    order = sorted(
        range(array.ndim), key=lambda axis: (-abs(array.strides[axis]), array.shape[axis])
    )
    return array.transpose(order), tuple(map(order.index, range(array.ndim)))


def identity(view: Any) -> tuple[Any, ...]:
    return view.__array_interface__["data"][0], view.shape, view.strides, view.dtype


class Tile(Footprint):
    version: Version
    part: int
    identity: tuple[Any, ...]
    entry: Entry | None
    owner: Any  # gives what keeps its memory alive, or None

    def fill(self, values: Any) -> None:
        address, shape, strides, dtype = self.identity
        if (owner := self.owner()) is not None:
            interface = {"data": (address, False), "shape": shape, "strides": strides}
            interface["typestr"] = f"|V{dtype.itemsize}"
            memory = SimpleNamespace(__array_interface__=interface, owner=owner)
            numpy.asarray(memory).view(dtype)[...] = values


class Tiles:
    """The listed views never overlap."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._mutex = threading.Lock()
        self._index = Index()
        self._dropped: deque[Tile] = deque()  # by the program. Finalisers cannot take the mutex
        self.listed: dict[Tile, None] = {}

    def overlapping(self, footprints: Iterable[Footprint] | None) -> list[Tile]:
        """With None, all."""
        found: list[Any] = []
        with self._mutex:
            while self._dropped:
                self._unlist(self._dropped.pop())
            if footprints is None:
                return list(self.listed)
            for footprint in footprints:
                if not footprint.layout.is_empty:
                    self._index.search(footprint, found)
        return list(dict.fromkeys(found))

    def publish(self, claim: Claim, version: Version, part: int) -> None:
        tile = Tile()
        tile.set_place(claim.start, claim.layout)
        tile.version, tile.part = version, part
        tile.identity, tile.entry = identity(upright(claim.holder)[0]), None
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

    def _unlist(self, tile: Tile) -> None:
        if tile.entry is not None:
            self._index.remove(tile.entry)
            tile.entry = tile.owner = None
            del self.listed[tile]

    def fetch(self, versions: Iterable[Version]) -> dict[Version, Outputs]:
        wanted = list(dict.fromkeys(versions))
        if not wanted:
            return {}
        try:
            _require_running(self._client)
            found = self._client.gather([version.future for version in wanted])
        except Exception as error:
            raise lost(error) from error
        return dict(zip(wanted, found, strict=True))

    def bring_home(self, tiles: list[Tile]) -> dict[Version, Outputs]:
        fetched = self.fetch(tile.version for tile in tiles)
        self.store(tiles, fetched)
        return fetched

    def store(self, tiles: list[Tile], fetched: dict[Version, Outputs]) -> None:
        with self._mutex:
            for tile in tiles:
                if tile.entry is not None:  # else another thread was first, or it is out of date
                    tile.fill(fetched[tile.version].arrays[tile.part])
                    self._unlist(tile)


def submit(client: Client, name: str, fn: Any, *args: Any, priority: int = 0) -> Any:
    try:
        _require_running(client)
        return client.submit(fn, *args, key=f"{name}-{uuid4().hex}", priority=priority)
    except Exception as error:
        raise lost(error) from error


def _require_running(client: Client) -> None:
    if client.status != "running":
        raise ConnectionError(f"its client is {client.status}")


def lost(cause: BaseException) -> EngineError:
    error = EngineError(
        f"the Dask cluster was lost, or lost a task's data: {type(cause).__name__}: {cause}"
    )
    error.__cause__ = cause
    return error
