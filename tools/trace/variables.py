"""Interprets the names that the engine gives to variables and ops in a trace."""

from __future__ import annotations

import re

# The engine gives these names to variables of its own.
ROOM = "room for a private array"
ORDER_OF_CHANGES = ("results that may share memory", "an Op's result")
MAY_BE_VIEW = "a result that may be a view of "
RESULT = "the result of "
PART = " (part)"  # This ends the name of the op that runs a reduction's function.
LAUNCH = "launch"  # This is the name of the op that launches a graph.

_SLICE = re.compile(r"(?<=\))(\.reshape\(-1, \d+\)|\.ravel\((order='F')?\))?\[[\d:, partof]+\]$")
_ARGUMENT = re.compile(r"\(([^()]+)\)$")


def without_slice(name: str) -> str:
    """Turn ``fill(tile)[0:4, :]``, which names a part of an array, into ``fill(tile)``."""
    return _SLICE.sub("", name) if name.endswith("]") else name


def argument_of(name: str) -> str | None:
    """Return ``tile`` for ``fill(tile)``, and None for a variable that is no op's argument."""
    match = None if name.startswith(RESULT) else _ARGUMENT.search(without_slice(name))
    return None if match is None else match[1]


def container_of(name: str) -> str | None:
    """Return ``step(state)`` for ``step(state.u)`` or ``step(state[0])``, and None for a whole."""
    argument = argument_of(name) or ""
    whole = re.split(r"[.\[]", argument, maxsplit=1)[0]
    if whole == argument:
        return None
    return f"{without_slice(name).removesuffix(f'({argument})')}({whole})"
