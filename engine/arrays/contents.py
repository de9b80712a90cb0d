"""Says how each kind of Python object is tracked, and what a container stands for."""

from __future__ import annotations

import copy
import enum
import io
import numbers
import operator
import os
import random
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy

from ...ctx.context import Context
from .claims import Claim, claim_array, claim_object

_MOST_TYPES = 1024
_LONG = 32  # a longer container that starts with a number or a string is not scanned

_VALUES = (
    *(type(None), numbers.Number, str, bytes, range, slice, frozenset, enum.Enum),
    *(types.FunctionType, types.EllipsisType, numpy.ufunc),
    *(numpy.bool_, numpy.datetime64, numpy.dtype, Context),
)
_CHANGED_BY_USE = (io.IOBase, random.Random, numpy.random.RandomState, numpy.random.BitGenerator)

_is_value: dict[type, bool] = {}


def is_value(thing: object) -> bool:
    """Whether it cannot change, and so needs no tracking."""
    kind = type(thing)
    known = _is_value.get(kind)
    if known is None:
        if len(_is_value) >= _MOST_TYPES:
            _is_value.clear()
        known = _is_value[kind] = issubclass(kind, _VALUES)
    return known


def is_changed_by_use(thing: object) -> bool:
    """Random generators of any library, open files and iterators."""
    kind = type(thing)
    return (
        isinstance(thing, _CHANGED_BY_USE)
        or isinstance(getattr(thing, "__dict__", {}).get("file"), io.IOBase)  # a temporary file
        or hasattr(kind, "__next__")
        or (
            kind.__name__ in ("Generator", "RandomState")
            and kind.__module__.partition(".")[0] in ("numpy", "cupy", "torch")
        )
    )


def items_of(thing: Any) -> list[Any] | None:
    """What a list, tuple or dict stands for besides itself. None for anything else."""
    if not isinstance(thing, (list, tuple, dict)):
        return None
    items = thing.values() if isinstance(thing, dict) else thing
    if len(thing) > _LONG and isinstance(next(iter(items), None), (numbers.Number, str)):
        return []
    return list(items)


def rebuild(container: Any, items: list[Any]) -> Any:
    """A list, tuple or dict like `container`, with other items."""
    if isinstance(container, tuple):
        if all(map(operator.is_, container, items)):
            return container
        # A subclass with attributes of its own cannot be made from its items.
        is_plain = not getattr(container, "__dict__", None)
        return tuple.__new__(type(container), items) if is_plain else container
    rebuilt = copy.copy(container)
    if isinstance(container, dict):
        for key, item in zip(container, items, strict=True):
            rebuilt[key] = item
    else:
        rebuilt[:] = items
    return rebuilt


def replace_leaves(value: Any, replacement: Callable[[Any], Any], seen: dict[int, Any]) -> Any:
    """Apply `replacement` to all but containers, which are copied where that changes them."""
    items = items_of(value)
    if items is None:
        return replacement(value)
    if id(value) not in seen:
        seen[id(value)] = value
        replaced = [replace_leaves(item, replacement, seen) for item in items]
        if not all(map(operator.is_, replaced, items)):
            seen[id(value)] = rebuild(value, replaced)
    return seen[id(value)]


def claims_of(thing: object) -> list[Claim]:
    """Everything that can change in an op's result."""
    claims, seen, things = [], set(), [thing]
    while things:
        thing = things.pop()
        if is_value(thing) or id(thing) in seen:
            continue
        seen.add(id(thing))
        things += items_of(thing) or ()
        if not isinstance(thing, tuple):
            claims.append(claim_whole(thing))
    return claims


def claim_whole(thing: object) -> Claim:
    """By its memory if it is an array, a path by its text, and anything else by its identity."""
    if isinstance(thing, os.PathLike):
        return claim_object(sys.intern(os.fsdecode(thing)))
    claim = claim_array(thing)
    return claim_object(thing) if claim is None else claim
