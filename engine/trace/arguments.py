"""Says what kinds of thing the ops wrote, since a remedy for an array does not fit a list."""

from __future__ import annotations

from itertools import islice
from random import Random
from types import ModuleType

import numpy

from ..core.access import OVERWRITE
from .records import MemoryAccess, Record

_MOST_ARGUMENTS = 1000
_IMMUTABLE_TYPE = 1 << 8  # A class statement never sets this flag.


def written_kinds(ops: list[Record]) -> dict[str, str]:
    """Return the header's `written`, which maps the names of variables to their kinds.

    Only the first op of each name is examined. An array that the op updates in place is the usual
    case, and gets no entry.
    """
    firsts = {op.name: op for op in reversed(ops) if op.accesses}
    kinds = (pair for op in firsts.values() for pair in _kinds_in(op).items())
    return dict(islice(kinds, _MOST_ARGUMENTS))


def _kinds_in(op: Record) -> dict[str, str]:
    written = [access for access in op.accesses if access.mode.writes and access.mode.changes]
    arrays = {access.argument for access in written if _is_array(access.holder_type)}
    containers = {argument.partition("[")[0] for argument in arrays}
    kinds = {}
    for access in written:
        argument = access.argument
        if argument not in arrays:
            kinds[f"{op.name}({argument})"] = "arrays" if argument in containers else _kind(access)
        elif access.mode is OVERWRITE:
            kinds[f"{op.name}({argument})"] = "overwritten"
    return kinds


def _is_array(cls: type) -> bool:
    return issubclass(cls, numpy.ndarray) or (cls.__module__, cls.__name__) == ("cupy", "ndarray")


def _kind(access: MemoryAccess) -> str:
    cls = access.holder_type
    if issubclass(cls, ModuleType):
        return "module"
    if issubclass(cls, Random) or str(cls.__module__).startswith("numpy.random"):
        return "generator"
    return "object" if cls.__flags__ & _IMMUTABLE_TYPE else "instance"
