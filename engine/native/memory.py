"""Memory that native code reads its arguments from."""

from __future__ import annotations

from array import array
from functools import cache
from struct import Struct
from typing import Any

_FIRST_CHUNK, _LARGEST_CHUNK = 512, 65536


class Memory:
    """Holds small records at fixed addresses, without an object for each."""

    __slots__ = ("_address", "_chunk", "_size", "_used", "kept")
    _address: int
    _size: int
    _used: int

    def __init__(self) -> None:
        self.kept: list[object] = []  # These are the chunks, and whatever their records point to.
        self._add_chunk(_FIRST_CHUNK)

    def store(self, layout: Struct, fields: Any) -> int:
        """Store a record and return its address. Its size must be a multiple of 8 bytes."""
        start = self._used
        end = start + layout.size
        if end > self._size:
            self._add_chunk(max(layout.size, min(2 * self._size, _LARGEST_CHUNK)))
            start, end = 0, layout.size
        layout.pack_into(self._chunk, start, *fields)
        self._used = end
        return self._address + start

    def _add_chunk(self, size: int) -> None:
        self._chunk = chunk = array("q", bytes(size))
        self._address, self._size, self._used = chunk.buffer_info()[0], size, 0
        self.kept.append(chunk)


@cache
def layout_of(fields: str, count: int = 1) -> Struct:
    """Return a C struct of `count` repeats of these `struct` codes, padded to 8-byte words."""
    return Struct(fields * count + "0q")
