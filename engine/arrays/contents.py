"""Lists and replaces the items of containers, which are lists, tuples and dicts.

A subclass may iterate in its own way or refuse to, so its items are read as its base class would
read them.
"""

from __future__ import annotations

import copy
import numbers
import operator
from collections.abc import Callable
from typing import Any

from ..core.node import Outcome
from ..runtime.cpython import COMPILED
from .attributes import attributes_of, set_attributes, shallow_copy
from .kinds import has_var, is_value

LONG = 4096  # A longer container that starts with a number or a string is not scanned.
_BASES = (list, tuple, dict)

# This maps the id of each container met so far to its replacement, the replacement's items, the
# name of its parameter, and the container itself, which is kept so that its id is not reused.
Seen = dict[int, tuple[Any, Any, str, Any]]


def size_of(container: Any) -> int:
    return _base_of(container).__len__(container)  # type: ignore[no-any-return]


def is_unscanned(size: int, items: Any) -> bool:
    """Say whether a container is taken to hold only numbers or strings, and so is not searched."""
    return size > LONG and issubclass(type(next(iter(items), None)), (numbers.Number, str))


def items_of(container: Any) -> list[Any]:
    """Return a container's items, or none if the container is too long to scan.

    For a dict these are its values. If any key is an Op, the keys follow the values.
    """
    base = _base_of(container)
    if base is not dict:
        is_long = is_unscanned(base.__len__(container), base.__iter__(container))
        return [] if is_long else list(base.__iter__(container))
    if is_unscanned(dict.__len__(container), dict.values(container)):
        return []
    keys = list(dict.keys(container))
    for key in keys:
        if is_op(key):
            return list(dict.values(container)) + keys
    return list(dict.values(container))


def _base_of(container: Any) -> Any:
    cls = type(container)
    return dict if issubclass(cls, dict) else list if issubclass(cls, list) else tuple


def _are_values(items: list[Any]) -> bool:
    for item in items:  # noqa: SIM110, as this compiles to a plain loop.
        if not is_value(item):
            return False
    return True


def rebuild(container: Any, items: list[Any]) -> Any:
    """Return a list, tuple or dict like `container`, with other items."""
    if type(container) is list:
        return items[:]
    if _base_of(container) is tuple:
        if all(map(operator.is_, tuple.__iter__(container), items)):
            return container
        rebuilt = tuple.__new__(type(container), items)
        set_attributes(rebuilt, attributes_of(container))
        return rebuilt
    try:
        return _refill(copy.copy(container), container, items, type(container))
    except MemoryError:
        raise
    except Exception:  # A subclass may be frozen.
        return _refill(shallow_copy(container), container, items, _base_of(container))


def _refill(twin: Any, container: Any, items: list[Any], methods: Any) -> Any:
    """Give `twin` the items, by the methods of the class `methods`."""
    if _base_of(container) is list:
        methods.__setitem__(twin, slice(None), items)
        return twin
    keys = list(dict.keys(container))
    if len(items) > len(keys):
        keys, items = items[len(keys) :], items[: len(keys)]
        methods.clear(twin)
    for key, item in zip(keys, items, strict=True):
        methods.__setitem__(twin, key, item)
    return twin


def replace_leaves(
    value: Any,
    replace: Callable[[Any], Any],
    seen: Seen,
    enter: Callable[[Any], tuple[list[Any], bool]] | None = None,
    name: str = "",
) -> Any:
    """Return `value` with each *leaf*, which is anything but a container, passed through `replace`.

    If `replace` returns a container, the walk enters that too. The walk may skip leaves for which
    `is_value` is true, so `replace` must leave those as they are. Each container is recorded in
    `seen`, along with `name`, and is entered only once.

    By default, a container is copied if its items change. If `enter` is given, it is called with
    each container, and returns the items to visit and whether to copy the container. The walk keeps
    its own stack, so any depth is safe.
    """
    stack: list[tuple[Any, list[Any], list[Any], bool]] = []
    container, items, copies = None, [value], False
    done: list[Any] = []
    while stack or not done:
        if len(done) == len(items):
            if enter is None:
                copies = not all(map(operator.is_, done, items))
            value = rebuild(container, done) if copies else container
            seen[id(container)] = value, items_of(value) if copies else done, name, container
            container, items, done, copies = stack.pop()
        else:
            value = items[len(done)]
            if not is_container(value):
                value = replace(value)
            if is_container(value):
                if id(value) not in seen:
                    seen[id(value)] = value, [], name, value
                    stack.append((container, items, done, copies))
                    container = value
                    items, copies = (items_of(value), False) if enter is None else enter(value)
                    done = items[:] if _are_values(items) else []
                    continue
                value = seen[id(value)][0]
        done.append(value)
    return done[0]


def is_container(thing: object) -> bool:
    # Interpreted, `isinstance` would ask the object for its class.
    return isinstance(thing, (list, tuple, dict)) if COMPILED else issubclass(type(thing), _BASES)


def is_op(thing: object) -> bool:
    return isinstance(thing, Outcome) if COMPILED else issubclass(type(thing), Outcome)


def leaves_of(value: object, stop_at_vars: bool) -> list[Any]:
    """Return `value` and all the leaves and containers in it, once each, except plain tuples.

    With `stop_at_vars`, a container that has a variable is not entered.
    """
    found: dict[int, Any] = {}

    def enter(container: Any) -> tuple[list[Any], bool]:
        if type(container) is not tuple:
            found[id(container)] = container
        return [] if stop_at_vars and has_var(container) else items_of(container), False

    replace_leaves(value, lambda leaf: found.setdefault(id(leaf), leaf), {}, enter)
    return list(found.values())
