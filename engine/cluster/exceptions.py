"""Pickles an exception by its state.

By default, pickle rebuilds an exception by calling its class with `args`. That suits only some
constructors, and leaves out slots, the cause and the traceback. This module makes an empty
instance instead, and then sets its fields directly, which works for a frozen class too.
"""

from __future__ import annotations

import pickle
from types import BuiltinFunctionType, MemberDescriptorType
from typing import Any, NamedTuple, Protocol

from ...ctx.errors import EngineError
from ..arrays.attributes import attributes_of, set_attributes
from .stand_ins import summary_of, with_stand_ins
from .tracebacks import Frames, frames_of, traceback_of

# An AttributeError holds the object that lacked the attribute. A typo should not send a large one.
_MOST_OBJ_BYTES = 2**20

_FIELDS = vars(BaseException)  # These descriptors bypass whatever a subclass overrides.
_LINKS = ("__cause__", "__context__")


class Trials(Protocol):
    """Finds out what survives pickling."""

    def can_travel(self, value: object, most_bytes: int | None = None) -> bool: ...

    def pickle_by_own_method(self, error: BaseException) -> bytes | None: ...


class State(NamedTuple):
    """What `restore` sets on one exception."""

    error: BaseException
    fields: dict[str, Any]  # These are fields of `BaseException`, in the order to set them.
    attributes: dict[str, Any]
    replaced: list[str]  # These attributes have stand-ins in them.
    frames: Frames


class ExceptionReducer:
    """Reduces the exceptions in one pickle."""

    def __init__(self, trials: Trials) -> None:
        self._trials = trials
        self._described: dict[int, BaseException] = {}
        self._carried: dict[int, list[State]] = {}  # The key is the id of the carrying exception.

    def reduce(self, error: BaseException) -> tuple[Any, ...]:
        """Return what ``__reduce__`` would, with `restore` as the function that sets the state."""
        # The first exception carries the states of all its causes and contexts, so that a long
        # chain does not make pickle recurse.
        # A group is reduced again if one of its members refers to it. Pickle then uses only the
        # last reduction, so each must carry the same states.
        states, chain = self._carried.setdefault(id(error), []), [error]
        while chain:
            link = chain.pop()
            if link is not None and id(link) not in self._described:
                self._described[id(link)] = link
                states.append(self._state_of(link))
                chain += [_FIELDS[name].__get__(link) for name in _LINKS]
        return *self._reduce_instance(error), states or None, None, None, restore

    def _reduce_instance(self, error: BaseException) -> tuple[Any, tuple[Any, ...]]:
        if not self._trials.can_travel(type(error)):
            return EngineError, ()
        # A class with its own `__reduce__` may have state in C that no attribute shows.
        if _has_own_reduce(type(error)) and (own := self._trials.pickle_by_own_method(error)):
            return pickle.loads, (own,)
        return reduce_to_empty(error)

    def _state_of(self, error: BaseException) -> State:
        can_travel = self._trials.can_travel
        # Setting the cause also sets `__suppress_context__`, which therefore comes later.
        names = ("args", *_LINKS, "__suppress_context__")
        fields = {name: _FIELDS[name].__get__(error) for name in names}
        originals = _attributes_of(error)
        if not can_travel(type(error)):
            text = f"this error's class cannot be pickled: {summary_of(error)}"
            fields["args"], originals = (text,), {}
        fields["args"] = with_stand_ins(fields["args"], can_travel)
        attributes = {}
        for name, value in originals.items():
            is_obj = name == "obj" and isinstance(error, AttributeError)
            if is_obj and not can_travel(value, _MOST_OBJ_BYTES):
                continue
            attributes[name] = with_stand_ins(value, can_travel)
        replaced = [name for name, value in attributes.items() if value is not originals[name]]
        return State(error, fields, attributes, replaced, frames_of(error))


def reduce_to_empty(error: BaseException) -> tuple[Any, tuple[Any, ...]]:
    """Return how to make an instance of the same class, with only what cannot be set later."""
    if not isinstance(error, BaseExceptionGroup):
        return new_instance, (type(error),)
    fields = vars(BaseExceptionGroup)
    members = list(fields["exceptions"].__get__(error))
    return new_instance, (type(error), fields["message"].__get__(error), members)


def new_instance(cls: Any, *args: Any) -> Any:
    """Make an instance without calling any ``__new__`` that is written in Python."""
    base = cls
    while type(vars(base).get("__new__")) is not BuiltinFunctionType:
        base = base.__base__
    return base.__new__(cls, *args)


def _has_own_reduce(cls: type) -> bool:
    return any(
        base.__module__ != "builtins" and not {"__reduce__", "__reduce_ex__"}.isdisjoint(vars(base))
        for base in cls.__mro__
    )


def _attributes_of(error: BaseException) -> dict[str, Any]:
    attributes = attributes_of(error)
    if isinstance(error, OSError):
        # An empty field reads as None, but one that is set to None changes the text.
        prints_fields = OSError.__str__(error) != BaseException.__str__(error)
        for name in ("filename", "filename2", *(() if prints_fields else ("errno", "strerror"))):
            if attributes[name] is None:
                del attributes[name]
        if hasattr(error, "characters_written"):
            attributes["characters_written"] = error.characters_written
    elif isinstance(error, UnicodeError):
        # Here too, an empty field differs from one that is set to None.
        for name, value in list(attributes.items()):
            if value is None and type(getattr(type(error), name, None)) is MemberDescriptorType:
                del attributes[name]
    return attributes


def restore(_: BaseException, states: list[State]) -> None:
    for error, fields, attributes, replaced, frames in states:
        for name, value in fields.items():
            _FIELDS[name].__set__(error, value)
        _FIELDS["__traceback__"].__set__(error, traceback_of(frames))
        # What a class's own `__reduce__` has rebuilt, such as a lock, is better than a stand-in.
        rebuilt = attributes_of(error)
        for name in replaced:
            if rebuilt.get(name) is not None:
                del attributes[name]
        if isinstance(error, OSError) and "characters_written" in attributes:
            vars(OSError)["characters_written"].__set__(error, attributes.pop("characters_written"))
        set_attributes(error, attributes)
