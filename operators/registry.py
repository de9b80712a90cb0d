"""Finds operators by name, and loads libraries of them."""

from __future__ import annotations

import difflib
import importlib
import importlib.util
import os
import sys
import threading
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from .entry import ENTRIES, SimpleOpRegEntry
from .stateful import CustomStatefulOp, StatefulEntry

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_loading = threading.RLock()
_tried: dict[str, ImportError | None] = {}  # This has each loaded entry point's error, or None.


def register(name: str) -> SimpleOpRegEntry:
    """Return the entry of the simple operator with this name, making it if there is none.

    Raises `ValueError` if a stateful operator has the name, or if it is taken under ``ops.sym``.
    """
    entry = ENTRIES.get(_checked(name)) or ENTRIES.setdefault(name, SimpleOpRegEntry(name))
    if not isinstance(entry, SimpleOpRegEntry):
        raise ValueError(f"{name!r} is a stateful operator; unregister it first")
    return entry


def register_stateful(name: str, cls: type[CustomStatefulOp]) -> None:
    """Register a subclass of `CustomStatefulOp`, so that `get` and ``ops.sym`` find it by name.

    Raises `TypeError` for any other class, and `ValueError` if a simple operator has the name.
    """
    if not (isinstance(cls, type) and issubclass(cls, CustomStatefulOp)):
        raise TypeError(f"cls must be a subclass of CustomStatefulOp, not {cls!r}")
    if isinstance(ENTRIES.get(_checked(name)), SimpleOpRegEntry):
        raise ValueError(f"{name!r} is a simple operator; unregister it first")
    ENTRIES[name] = StatefulEntry(name, cls)


def _checked(name: str) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"name must be a string that is not empty, not {name!r}")
    for other in ENTRIES.values():
        if other.name != name and other._symbol_name() == name:
            raise ValueError(f"ops.sym.{name} is taken by {other.name!r}")
    return name


def unregister(name: str) -> None:
    """Remove an operator, or raise `KeyError`. Code that holds the entry can still call it."""
    if ENTRIES.pop(name, None) is None:
        raise KeyError(f"there is no operator {name!r}")


def get(name: str) -> Any:
    """Return the operator with this name, or raise `KeyError`.

    If the name is not registered, the installed operator libraries are loaded first.
    """
    return find(name, lambda: ENTRIES, KeyError)


def find(name: str, table: Callable[[], dict[str, Any]], error: type[Exception]) -> Any:
    if name not in table():
        _load_entry_points()
    if name in table():
        return table()[name]
    close = difflib.get_close_matches(str(name), table(), 1)
    hints = [f"did you mean {close[0]!r}?"] if close else []
    broken = [cause for cause in _tried.values() if cause is not None]
    raise error("; ".join([f"there is no operator {name!r}", *hints, *map(str, broken)])) from (
        broken[0] if broken else None
    )


def _load_entry_points() -> None:
    with _loading:
        for point in entry_points(group="depengine.operators"):
            if point.value not in _tried:
                _tried[point.value] = None
                try:
                    with _all_or_nothing(point.name, point.module):
                        if callable(loaded := point.load()):
                            loaded()
                except ImportError as error:
                    _tried[point.value] = error


def load_library(path_or_module: str | os.PathLike[str] | ModuleType) -> None:
    """Run a ``.py`` file, or import a module, that registers operators.

    Raises `ImportError` if the library fails. Its changes to the registry are then undone.
    """
    if isinstance(path_or_module, ModuleType):
        return  # Importing the module has already registered its operators.
    name = os.fspath(path_or_module)
    with _loading, _all_or_nothing(name, name):
        if isinstance(path_or_module, str) and not name.endswith(".py"):
            importlib.import_module(name)
            return
        path = Path(name).expanduser().resolve(strict=True)
        spec = importlib.util.spec_from_file_location(f"_operator_library_{path.stem}", path)
        if spec is None or spec.loader is None:
            raise ValueError("it is not a .py file")
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)


@contextmanager
def _all_or_nothing(library: str, module: str) -> Iterator[None]:
    entries = dict(ENTRIES)
    specs = {one: one._spec for one in entries.values() if isinstance(one, SimpleOpRegEntry)}
    modules = set(sys.modules)
    try:
        yield
    except BaseException as error:
        # The library's modules must run again on the next try, to register what is undone here.
        for name in sys.modules.keys() - modules:
            if name.partition(".")[0] == module.partition(".")[0]:
                del sys.modules[name]
        for name in ENTRIES.keys() - entries.keys():
            del ENTRIES[name]
        ENTRIES.update(entries)
        for entry, spec in specs.items():
            entry._restore(spec)
        if not isinstance(error, Exception):
            raise
        raise ImportError(
            f"the operator library {library!r} failed to load: {type(error).__name__}: {error}"
        ) from error
