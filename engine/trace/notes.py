"""The user's own spans, marks and counters. Each event goes into every trace that is open."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import wraps
from inspect import iscoroutinefunction
from time import perf_counter_ns
from typing import Any, TypeVar, cast

from ..core.thread_state import this_thread
from .recording import OPEN, whole_program
from .records import Note

F = TypeVar("F", bound=Callable[..., Any])


class Span:
    def __init__(self, name: str) -> None:
        self._name = name
        self._began: list[int] = []

    def __enter__(self) -> None:
        self._began.append(_begin(self._name))

    def __exit__(self, *exception: object) -> None:
        _add("span", self._name, self._began.pop(), 0)

    def __repr__(self) -> str:
        return f"<Span {self._name!r}>"

    def __call__(self, fn: F) -> F:
        def timed(*args: Any, **kwargs: Any) -> Any:
            with Span(self._name):
                return fn(*args, **kwargs)

        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with Span(self._name):
                return await fn(*args, **kwargs)

        return cast(F, wraps(fn)(timed_async if iscoroutinefunction(fn) else timed))


def span(name: str) -> Span:
    """Return a context manager that adds the time of its block to every open trace.

    It is also a decorator, which records each call of a function. Entering it raises `TypeError`
    if `name` is not a string.
    """
    return Span(name)


def mark(name: str) -> None:
    """Add this moment to every open trace. Raises `TypeError` if `name` is not a string."""
    _add("mark", name, _begin(name), 0)


def counter(name: str, value: float) -> None:
    """Add a point to the counter `name` in every open trace, unless `value` is not finite.

    Raises `TypeError` if `name` is not a string or `value` is not a number.
    """
    if not hasattr(value, "__float__"):
        raise TypeError(f"value must be a number, not {value!r}")
    began = _begin(name)
    if OPEN and math.isfinite(number := float(value)):
        _add("counter", name, began, number)


def _begin(name: str) -> int:
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    whole_program()
    return perf_counter_ns()


def _add(kind: str, name: str, began: int, value: float) -> None:
    for recording in tuple(OPEN):
        thread, ended = this_thread(), perf_counter_ns()
        if recording.limit.admit():
            recording.limit.name_this_thread()
            note = Note(kind, name, max(began, recording.began), ended, value, thread)
            recording.notes.append(note)
