"""Works out, once for each class, how its instances are tracked."""

from __future__ import annotations

import collections
import enum
import io
import numbers
import os
import random
import sys
import sysconfig
import threading
import types
import weakref
from typing import Any

import numpy

from ...ctx.context import Context
from ..runtime.cpython import class_defines, identity
from . import libraries
from .attributes import storage_of
from .claims import claim_path

_MOST_TYPES = 1024
_PACKAGE = __name__.partition(".")[0]


class Untracked:
    """The base of the engine's own objects among a task's arguments, which count as values."""


_VALUES = (
    *(type(None), numbers.Number, str, bytes, range, slice, frozenset, enum.Enum),
    *(types.FunctionType, types.EllipsisType, numpy.ufunc),
    *(numpy.bool_, numpy.datetime64, numpy.dtype, Context, Untracked),
)
_CHANGED_BY_USE = (io.IOBase, random.Random, numpy.random.RandomState, numpy.random.BitGenerator)
_GENERATORS = {
    (package, name)
    for package in ("numpy", "cupy", "torch")
    for name in ("Generator", "RandomState")
}
_ARRAYS: Any = (numpy.ndarray, numpy.void, *weakref.ProxyTypes)  # A proxy may stand for an array.
_LOCKS = (type(threading.Lock()), type(threading.RLock()), threading.Condition)
_COLLECTIONS = (list, tuple, dict, set, frozenset, collections.deque)
# These keep their items in attributes.
_WRAPPERS = (
    types.SimpleNamespace,
    collections.UserDict,
    collections.UserList,
    collections.ChainMap,
)


class Kind:
    """Says how the instances of one class are tracked."""

    def __init__(self, cls: type, has_buffer: bool) -> None:
        self.cls = cls
        names = [(str(base.__module__).partition(".")[0], base.__name__) for base in cls.__mro__]
        self.storage = storage_of(cls)
        self.is_value = issubclass(cls, _VALUES)
        self.is_ndarray = issubclass(cls, numpy.ndarray)
        self.may_be_array = (
            has_buffer
            or issubclass(cls, _ARRAYS)
            or class_defines(cls, "__dlpack__")
            or class_defines(cls, "__cuda_array_interface__")
        )
        self.is_changed_by_use = (
            issubclass(cls, _CHANGED_BY_USE)
            or class_defines(cls, "__next__")
            or names[0] in _GENERATORS
        )
        self.is_sparse = libraries.SPARSE_MATRIX in names
        self.find_parts: Any = _first(libraries.PARTS, names)
        self.find_place: Any = _first(libraries.PLACES, names)
        self.is_path = issubclass(cls, os.PathLike)
        if self.is_path:
            self.find_place = claim_path
        self.collection: Any = next((one for one in _COLLECTIONS if issubclass(cls, one)), None)

        package, is_callable = names[0][0], class_defines(cls, "__call__")
        is_opaque = issubclass(cls, (type, types.ModuleType)) or package in (_PACKAGE, "numba")
        self.has_attributes = self.storage.exists and not is_opaque
        self.has_attributes &= issubclass(cls, _WRAPPERS) or not _is_standard(cls)
        self.is_frozen = (
            self.collection in (tuple, frozenset)
            or names[0] in libraries.VIEWS
            or (is_callable and package in ("builtins", "functools") and not self.has_attributes)
            or getattr(vars(cls).get("__dataclass_params__"), "frozen", False)
        )
        # An instance is *watched* for attributes that are rebound before its task starts.
        self.is_watched = not self.is_frozen and (
            self.find_parts is None or libraries.TORCH_MODULE in names
        )
        self.may_be_function = is_callable and self.find_parts is None
        # A *part* is tracked when it is found inside another object. A logger or a lock is no part,
        # since it is shared on purpose and must order nothing.
        self.is_part = (not self.is_value or self.collection is frozenset) and (
            self.has_attributes
            or self.may_be_array
            or self.is_changed_by_use
            or (self.find_parts or self.find_place or self.collection) is not None
            or names[0] == ("tempfile", "_TemporaryFileWrapper")
            or (package == "numba" and not is_callable)  # A typed list is an example.
        )


def _first(table: dict[tuple[str, str], Any], names: list[tuple[str, str]]) -> Any:
    return next((table[name] for name in names if name in table), None)


def _is_standard(cls: type) -> bool:
    """Say whether a class belongs to the standard library.

    The name of its module is not enough, since a class made by `make_dataclass` or `exec` also
    names a standard module.
    """
    name = str(cls.__module__)
    if name.partition(".")[0] not in sys.stdlib_module_names:
        return False
    members = vars(sys.modules[name]) if name in sys.modules else {}
    file = members.get("__file__")
    if file is not None and not file.startswith(_STANDARD_FOLDERS):
        return False  # The user's module has the name of a standard one.
    is_from_c = not ("__dict__" in vars(cls) or "__slots__" in vars(cls) or cls.__dictoffset__)
    return is_from_c or name not in ("builtins", "types", "abc") or cls.__name__ in members


_STANDARD_FOLDERS = (os.path.dirname(os.__file__), sysconfig.get_path("platstdlib"))
_kinds: dict[int, Kind] = {}  # The keys are ids, since a metaclass may refuse to hash.


def kind_of(thing: object) -> Kind:
    kind = _kinds.get(identity(type(thing)))
    return _new_kind(thing) if kind is None else kind


def _new_kind(thing: Any) -> Kind:
    if len(_kinds) >= _MOST_TYPES:
        _kinds.clear()
    has_buffer = class_defines(type(thing), "__buffer__")
    if sys.version_info < (3, 12):  # There is no `__buffer__` yet, so only an attempt tells.
        try:
            memoryview(thing).release()
            has_buffer = True
        except (ValueError, BufferError):
            has_buffer = True
        except TypeError:
            pass
    try:
        kind = Kind(type(thing), has_buffer)
    except (MemoryError, RecursionError):
        raise
    except Exception:  # The class refuses to be inspected.
        kind = Kind(object, has_buffer)
    kind.cls = type(thing)  # Holding the class keeps its id from being reused.
    _kinds[identity(kind.cls)] = kind
    return kind


def is_value(thing: object) -> bool:
    """Say whether an object cannot change, and so needs no tracking."""
    return kind_of(thing).is_value


def is_changed_by_use(thing: object) -> bool:
    """Say whether an object is a random generator of any library, an open file or an iterator."""
    kind = kind_of(thing)
    if kind.is_changed_by_use:
        return True
    own = kind.storage.own_dict(thing)  # A temporary file wraps an open one.
    file = own["file"] if "file" in own else None  # noqa: SIM401
    return file is not None and issubclass(type(file), io.IOBase)


def is_function(thing: object, kind: Kind) -> bool:
    """Say whether an instance is really a function that a decorator or a compiler has wrapped."""
    return kind.may_be_function and (
        class_defines(type(thing), "__code__") or "__wrapped__" in kind.storage.own_dict(thing)
    )


def has_lock(attributes: dict[Any, Any]) -> bool:
    """Say whether an object with these attributes has a lock, and so is meant to be shared."""
    return any(issubclass(type(value), _LOCKS) for value in attributes.values())


def has_var(thing: object) -> bool:
    """Say whether an object stands for a variable, through ``__depengine_var__``."""
    return class_defines(type(thing), "__depengine_var__")
