"""Reads, sets and copies an object's own attributes, without running any code of its class."""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

import copy
from collections import OrderedDict
from functools import lru_cache
from types import BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType, SimpleNamespace
from typing import Any

from ..runtime.cpython import COMPILED

_MOST_TYPES = 1024


class Storage:
    """Knows where the instances of one class keep their attributes: in a dict or in slots."""

    def __init__(self, cls: type) -> None:
        self._get_dict: Any = None
        self._slots: dict[str, Any] = {}
        for base in reversed(cls.__mro__):
            for name, member in list(vars(base).items()):
                if name == "__dict__":
                    if type(member) in (GetSetDescriptorType, MemberDescriptorType):
                        self._get_dict = member.__get__
                elif type(member) is MemberDescriptorType and not name.endswith("__"):
                    self._slots[name] = member
        self._has_dict = cls.__dictoffset__ != 0
        self.exists = self._has_dict or bool(self._slots)

    def own_dict(self, thing: object) -> dict[Any, Any]:
        """Return the object's live ``__dict__``, or an empty dict if it has none."""
        if COMPILED:
            return generic_dict(thing) if self._has_dict else {}
        return {} if self._get_dict is None else self._get_dict(thing)

    def read(self, thing: object) -> dict[Any, Any]:
        """Return a copy of the attributes, which no other thread can change during a loop."""
        own = self.own_dict(thing)
        attributes = own if type(own) is dict else dict(dict.items(own))
        attributes = attributes.copy()
        for name, member in self._slots.items():
            try:
                attributes[name] = member.__get__(thing)
            except AttributeError:  # The slot is empty.
                pass
        return attributes

    def holds(self, thing: object, attributes: dict[Any, Any]) -> bool:
        """Say quickly whether the object has exactly these attributes. Only True is certain."""
        own = self.own_dict(thing)
        if self._slots or type(own) is not dict or len(own) != len(attributes):
            return False
        live = own
        for name, value in attributes.items():  # noqa: SIM110, as this compiles to a plain loop.
            if live.get(name, self) is not value:
                return False
        return True

    def write(self, thing: object, attributes: dict[Any, Any]) -> None:
        own = self.own_dict(thing)
        for name, value in attributes.items():
            if name not in self._slots:
                own[name] = value
                continue
            try:
                self._slots[name].__set__(thing, value)
            except AttributeError:  # A C type's field may be read-only.
                pass


_storages: dict[type, Storage] = {}


def storage_of(cls: type) -> Storage:
    storage = _storages.get(cls)
    if storage is None:
        if len(_storages) >= _MOST_TYPES:
            _storages.clear()
        storage = _storages[cls] = Storage(cls)
    return storage


def attributes_of(thing: object) -> dict[Any, Any]:
    return storage_of(type(thing)).read(thing)


def set_attributes(thing: object, attributes: dict[Any, Any]) -> None:
    storage_of(type(thing)).write(thing, attributes)


def shallow_copy(thing: Any) -> Any:
    """Return a new object that has the same attributes and items.

    `copy.copy` would go through ``__getstate__``, which may drop, copy or refuse attributes.
    """
    cls, base = _classes_for_copy(type(thing))  # type: ignore[arg-type]
    twin: Any
    if base is tuple:
        twin = tuple.__new__(cls, tuple.__iter__(thing))
    elif base is list:
        twin = list.__new__(cls)
        list.extend(twin, list.copy(thing))
    elif issubclass(base, dict):
        twin = base.__new__(cls)
        ordered: Any = OrderedDict if issubclass(cls, OrderedDict) else dict
        for key, item in list(ordered.items(thing)):
            ordered.__setitem__(twin, key, item)
    elif base in (object, SimpleNamespace):
        twin = base.__new__(cls)
    else:
        return copy.copy(thing)  # Only its class can copy the state that it keeps in C.
    set_attributes(twin, attributes_of(thing))
    return twin


@lru_cache(_MOST_TYPES)
def _classes_for_copy(cls: type) -> tuple[Any, Any]:
    """Return the class that a copy should have, and the C class that `cls` is built on."""
    base = next(one for one in cls.__mro__ if type(vars(one).get("__new__")) is BuiltinFunctionType)
    if not hasattr(cls, "__del__"):
        return cls, base
    # The copy must have no finaliser, which would close resources that the original still uses.
    members = {"__slots__": (), "__del__": lambda self: None, "__module__": cls.__module__}
    return type(cls)(cls.__name__, (cls,), members), base
