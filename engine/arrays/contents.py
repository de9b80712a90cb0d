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
_LONG = 32  # A longer container that starts with a number or a string is not scanned.

_VALUES = (
    *(type(None), numbers.Number, str, bytes, range, slice, frozenset, enum.Enum),
    *(types.FunctionType, types.EllipsisType, numpy.ufunc),
    *(numpy.bool_, numpy.datetime64, numpy.dtype, Context),
)
_CHANGED_BY_USE = (io.IOBase, random.Random, numpy.random.RandomState, numpy.random.BitGenerator)

_CONTAINERS = (list, tuple, dict)

# By the id of each container met so far: its replacement, the replacement's items, the name of its
# parameter, and the container itself, whose id must not be reused.
Seen = dict[int, tuple[Any, list[Any], str, Any]]

_is_value: dict[type, bool] = {}


def is_value(thing: object) -> bool:
    """Say whether an object cannot change, and so needs no tracking."""
    kind = type(thing)
    known = _is_value.get(kind)
    if known is None:
        if len(_is_value) >= _MOST_TYPES:
            _is_value.clear()
        known = _is_value[kind] = issubclass(kind, _VALUES)
    return known


def is_changed_by_use(thing: object) -> bool:
    """Say whether an object is a random generator of any library, an open file or an iterator."""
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


def items_of(container: Any) -> list[Any]:
    """Return what a list, tuple or dict stands for besides itself."""
    items = container.values() if isinstance(container, dict) else container
    if len(container) > _LONG and issubclass(type(next(iter(items), None)), (numbers.Number, str)):
        return []
    return list(items)


def rebuild(container: Any, items: list[Any]) -> Any:
    """Return a list, tuple or dict like `container`, with other items."""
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


def replace_leaves(
    value: Any,
    replace: Callable[[Any], Any],
    seen: Seen,
    enter: Callable[[Any], tuple[list[Any], bool]] | None = None,
    name: str = "",
) -> Any:
    """Apply `replace` to all but containers, and walk into any container that it returns.

    A container is copied if its items change, unless `enter` is given. That returns a container's
    items, and whether to copy it. The walk keeps its own stack, so any depth is safe.
    """
    stack: list[tuple[Any, list[Any], list[Any], bool]] = []
    container, items, copies = None, [value], False
    done: list[Any] = []
    while stack or not done:
        if len(done) == len(items):
            if enter is None:
                copies = not all(map(operator.is_, done, items))
            value = rebuild(container, done) if copies else container
            seen[id(container)] = value, done, name, container
            container, items, done, copies = stack.pop()
        else:
            value = items[len(done)]
            if not is_container(value):
                value = replace(value)
            if is_container(value):
                if id(value) not in seen:
                    seen[id(value)] = value, [], name, value
                    stack.append((container, items, done, copies))
                    container, done = value, []
                    items, copies = (items_of(value), False) if enter is None else enter(value)
                    continue
                value = seen[id(value)][0]
        done.append(value)
    return done[0]


def is_container(thing: object) -> bool:
    return issubclass(type(thing), _CONTAINERS)  # Unlike isinstance, this asks the object nothing.


def parts_of(value: object, stop_at_vars: bool) -> list[Any]:
    """Return `value` and all that it stands for, once each. Tuples count only as their items."""
    found: dict[int, Any] = {}

    def enter(container: Any) -> tuple[list[Any], bool]:
        if has_var(container) or not isinstance(container, tuple):
            found[id(container)] = container
        try:
            return [] if stop_at_vars and has_var(container) else items_of(container), False
        except MemoryError:
            raise
        except Exception:  # A subclass that refuses to be iterated still holds its items.
            base: Any = next(kind for kind in _CONTAINERS if isinstance(container, kind))
            return list(dict.values(container) if base is dict else base.__iter__(container)), False

    replace_leaves(value, lambda leaf: found.setdefault(id(leaf), leaf), {}, enter)
    return list(found.values())


def has_var(thing: object) -> bool:
    return hasattr(type(thing), "__depengine_var__")


def claims_of(result: object) -> list[Claim]:
    """Claim all that can change in an op's result. What cannot say where it is goes by identity."""
    claims = []
    for part in parts_of(result, False) if is_container(result) else (result,):
        try:
            if not is_value(part):
                # An object with a variable might wait for the engine before it shows its memory.
                may_wait = has_var(part) and not isinstance(part, numpy.ndarray)
                claims.append(claim_object(part) if may_wait else claim_whole(part))
        except MemoryError:
            raise
        except Exception:
            claims.append(claim_object(part))
    return claims


def claim_whole(thing: object) -> Claim:
    """Claim an array by its memory, a path by its text, and anything else by its identity."""
    if isinstance(thing, os.PathLike):
        path = claim_object(sys.intern(os.fsdecode(thing)))
        path.is_borrowed = True  # The file outlives the string.
        return path
    claim = claim_array(thing)
    return claim_object(thing) if claim is None else claim
