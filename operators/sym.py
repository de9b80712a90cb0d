"""``sym.var(name)`` and ``sym.<operator>(...)`` build a graph without running it."""

from __future__ import annotations

import typing as _typing

from . import registry as _registry
from . import symbols as _symbols
from .entry import ENTRIES as _ENTRIES


def var(name: str) -> _symbols.Symbol:
    """Return a symbol for an input of the graph. Raises `TypeError` if `name` is not a string."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    return _symbols.Symbol(name, (), {})


def _table() -> dict[str, _typing.Any]:
    return {name: entry for entry in _ENTRIES.values() if (name := entry._symbol_name())}


def __getattr__(name: str) -> _typing.Callable[..., _symbols.Symbol]:
    if name.startswith("__"):
        raise AttributeError(name)
    entry = _registry.find(name, _table, AttributeError)

    def make(*args: _typing.Any, **kwargs: _typing.Any) -> _symbols.Symbol:
        return _symbols.Symbol(entry, args, kwargs)

    make.__name__, make.__doc__ = name, entry.__doc__
    return make


def __dir__() -> list[str]:
    return ["var", *_table()]
