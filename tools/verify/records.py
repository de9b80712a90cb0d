"""Reads the log of one run. Only a few numbers for each op stay in memory."""

from __future__ import annotations

import json
from array import array
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from ...engine.verify.log import UNORDERED

if TYPE_CHECKING:
    from pathlib import Path

    from numpy.typing import NDArray

    Numbers = NDArray[numpy.int64]


class Site(NamedTuple):
    name: str
    line: str
    has_polling: bool  # Its function may ask whether an op has finished.


class Table:
    """Rows of a key and two more numbers, in the order of the log."""

    def __init__(self) -> None:
        self.numbers = array("q")

    def column(self, index: int) -> Numbers:
        return numpy.frombuffer(self.numbers, numpy.int64)[index::3]

    def look_up(self, keys: Numbers, index: int) -> Numbers:
        """Return the number in column `index` for each of `keys`, or 0 for a missing key."""
        own = self.column(0)
        if not len(own):
            return numpy.zeros_like(keys)
        order = own.argsort()
        rows = order[own.searchsorted(keys, sorter=order).clip(max=len(own) - 1)]
        return numpy.where(own[rows] == keys, self.column(index)[rows], 0)


class Run:
    def __init__(self, path: Path, seed: int) -> None:
        self.path, self.seed = path, seed
        self.pushes = Table()  # A row has a key, a lineage and a site.
        self.ends, self.prints = Table(), Table()  # A row has a key, a digest and a file offset.
        self.sites: dict[int, Site] = {}
        self.shared_sites: set[int] = set()  # Several threads, tasks or callbacks push from these.
        self.has_stalled = False
        self.problem = ""  # This says how the script ended, unless it succeeded.
        self.stderr: list[str] = []
        self.seconds = 0.0
        self._pushers: dict[int, int] = {}
        self._offset = 0

    def count_ops(self) -> int:
        return len(self.ends.numbers) // 3

    def read_more(self) -> None:
        """Take in the lines that the script has added by now."""
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            file.seek(self._offset)
            while self._offset < size and (line := file.readline()).endswith(b"\n"):
                self._add(line)
                self._offset += len(line)

    def _add(self, line: bytes) -> None:
        if line.startswith((b'["end"', b'["print"')):
            kind, key, digest, _ = line.split(b",", 3)
            table = self.ends if kind == b'["end"' else self.prints
            table.numbers.extend((int(key), int(digest), self._offset))
            return
        match json.loads(line):
            case ["push", key, lineage, site, pusher]:
                self.pushes.numbers.extend((key, lineage, site))
                if self._pushers.setdefault(site, pusher) != pusher or pusher == UNORDERED:
                    self.shared_sites.add(site)
            case ["site", site, *details]:
                self.sites[site] = Site(*details)
            case ["stall"]:
                self.has_stalled = True

    def details(self, offset: int) -> Any:
        """Return the fields that follow the key and the digest, in the line at `offset`."""
        with self.path.open("rb") as file:
            file.seek(offset)
            return json.loads(file.readline())[3:]
