"""Checks the fields of events. A value that makes no sense raises one of `MALFORMED`."""

from __future__ import annotations

from typing import Any

MALFORMED = (KeyError, TypeError, ValueError, OverflowError, AttributeError)
MOST_TIME = 2.0**63  # No clock counts further, and sums of such times stay finite.

Event = dict[str, Any]


def time_of(value: Any) -> float:
    """Return a time as a float. Some programs write their numbers as strings."""
    time = float(value)
    if not -MOST_TIME < time < MOST_TIME or type(value) is bool:
        raise ValueError(value)
    return time


def text_of(value: object) -> str:
    """Return a name or an id as a string. Some programs write them as numbers."""
    if isinstance(value, (list, dict)):
        raise TypeError("a list or an object is no name")
    return str(with_integers(value) if type(value) is float else value)


def index_of(value: object) -> int:
    value = with_integers(value) if type(value) is float else value
    if type(value) is not int or not 0 <= value < 2**31:
        raise ValueError("it is no index")
    return value


def with_integers(value: Any) -> Any:
    """Turn whole floats into integers, at any depth. Some programs save the id 7 as 7.0."""
    if isinstance(value, dict):
        return {key: with_integers(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_integers, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
