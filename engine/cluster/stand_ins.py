"""Replaces the parts of an exception's state that cannot be pickled."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..arrays.attributes import attributes_of

MOST_DEPTH = 3  # This also ends the walk through an object that refers to itself.


class StandIn:
    """Prints as the object that it replaces, and has that object's attributes."""

    __slots__ = ("__dict__", "__repr", "__str")

    def __init__(self, original: object, attributes: dict[Any, Any]) -> None:
        self.__repr, self.__str = text_of(original, repr), text_of(original, str)
        vars(self).update(attributes)

    def __repr__(self) -> str:
        return self.__repr

    def __str__(self) -> str:
        return self.__str


def attributes_to_copy(thing: object) -> dict[Any, Any]:
    """Return the attributes that a stand-in takes from `thing`. It takes none from a class."""
    return {} if issubclass(type(thing), type) else attributes_of(thing)


def text_of(thing: object, convert: Callable[[object], str]) -> str:
    try:
        return convert(thing)
    except Exception:
        return f"<unprintable {type(thing).__name__}>"


def summary_of(error: BaseException) -> str:
    """Return the name of the error's class, followed by its text."""
    return f"{type(error).__name__}: {text_of(error, str)}"


def with_stand_ins(value: Any, can_travel: Callable[[Any], bool], depth: int = 0) -> Any:
    """Return `value` itself if it can travel, and otherwise as much of it as can."""
    if can_travel(value):
        return value
    if depth == MOST_DEPTH:
        return StandIn(value, {})

    def replace(part: Any) -> Any:
        return with_stand_ins(part, can_travel, depth + 1)

    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(replace, value))
    if type(value) is dict:
        return {replace(key): replace(item) for key, item in value.items()}
    attributes = attributes_to_copy(value)
    return StandIn(value, {name: replace(part) for name, part in attributes.items()})
