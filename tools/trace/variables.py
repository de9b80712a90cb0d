"""Reads what the name of a variable in a trace says about it."""

from __future__ import annotations

import re

# The engine gives these names to variables of its own.
ROOM = "room for a private array"
ORDER_OF_CHANGES = ("results that may share memory", "an Op's result")
MAY_BE_VIEW = "a result that may be a view of "
RESULT = "the result of "
PART = " (part)"  # This ends the name of the op that runs a reduction's function.

_SLICE = re.compile(r"(?<=\))(\.reshape\(-1, \d+\)|\.ravel\((order='F')?\))?\[[\d:, partof]+\]$")
_ARGUMENT = re.compile(r"\(([^()]+)\)$")


def without_slice(name: str) -> str:
    """``fill(tile)[0:4, :]`` is a part of an array, which `fill` wrote through `tile`."""
    return _SLICE.sub("", name) if name.endswith("]") else name


def argument_of(name: str) -> str | None:
    """Return how the writer of an array or object named it, or None for any other variable."""
    match = None if name.startswith(RESULT) else _ARGUMENT.search(without_slice(name))
    return None if match is None else match[1]
