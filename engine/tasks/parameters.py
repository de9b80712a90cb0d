"""Works out, once for each shape of call, what a task does to each of its arguments."""

from __future__ import annotations

import inspect
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any

import numpy

from .marks import Mark, mark_in, signature_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

Slot = tuple[str, Mark | None]  # These are a parameter's name and mark.

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_ANYTHING = Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


class Parameters:
    def __init__(
        self,
        fn: Callable[..., object],
        name: str,
        bound: int,
        is_method: bool,
        writes: Any,
        overwrites: Any,
    ) -> None:
        """The user's positions do not count the first `bound` arguments."""
        self._name = name
        self._signature = _signature(fn)
        parameters = self._signature.parameters
        namespace = getattr(inspect.unwrap(fn), "__globals__", {})
        self._marks: dict[str | int, Mark | None] = {
            name: mark_in(parameter.annotation, namespace) for name, parameter in parameters.items()
        }
        first = next(iter(parameters.values()), None)
        if first is not None and first.kind in _POSITIONAL and (is_method or first.name == "self"):
            self._marks[first.name] = self._marks[first.name] or Mark.InOut
        self._required: list[str] = []  # These must be keywords, as their positions are unknown.
        self._select(overwrites, "overwrites", Mark.Out, bound)
        self._select(writes, "writes", Mark.InOut, bound)

    def _select(self, selection: Any, argument: str, mark: Mark, bound: int) -> None:
        parameters = self._signature.parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        positional = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
        for key in [selection] if isinstance(selection, (str, int)) else selection:
            if isinstance(key, str) and (key in parameters or Parameter.VAR_KEYWORD in kinds):
                self._marks[key] = mark
                if self._signature is _ANYTHING:
                    self._required.append(key)
            elif type(key) is int and 0 <= key < len(positional) - bound:
                self._marks[positional[key + bound]] = mark
            elif type(key) is int and key >= 0 and Parameter.VAR_POSITIONAL in kinds:
                self._marks[key + bound] = mark
            else:
                raise ValueError(
                    f"{argument}: {key!r} is not the name or position of a parameter of "
                    f"{self._name}{self._signature}"
                )

    def require_positions(self, count: int) -> None:
        """Without a signature to check against, a wrong position shows only at a call."""
        for key in self._marks:
            if isinstance(key, int) and key >= count:
                raise TypeError(
                    f"{self._name}() writes argument {key}, but is given only {count} "
                    "argument(s); positions start at 0"
                )

    def bind(
        self, count: int, keywords: Iterable[str]
    ) -> tuple[list[Slot], list[tuple[Slot, Any]]]:
        """A slot for each argument of such a call, and for each default that it would use."""
        keys: list[str | int] = [*range(count), *keywords]
        try:
            bound = self._signature.bind(*range(count), **{key: key for key in keywords})
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        for key in self._required:
            if key not in keys:
                raise TypeError(f"{self._name}() has no signature, so pass {key!r} by keyword")
        slots: dict[str | int, Slot] = {}
        for name, given in bound.arguments.items():
            mark = self._marks[name]
            if isinstance(given, tuple):
                for index, key in enumerate(given):
                    slots[key] = (f"{name}[{index}]", self._marks.get(key) or mark)
            elif isinstance(given, dict):
                for key in given:
                    slots[key] = (key, self._marks.get(key) or mark)
            else:
                slots[given] = (name, mark)
        defaults = [
            ((name, self._marks[name]), parameter.default)
            for name, parameter in self._signature.parameters.items()
            if name not in bound.arguments and parameter.default is not Parameter.empty
        ]
        return [slots[key] for key in keys], defaults


def _signature(fn: Callable[..., object]) -> Signature:
    if isinstance(fn, numpy.ufunc):
        # Not every NumPy gives them one, and their outputs may be passed by position.
        inputs = [Parameter(f"x{i + 1}", Parameter.POSITIONAL_ONLY) for i in range(fn.nin)]
        out = Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None)
        return Signature([*inputs, out, Parameter("kwargs", Parameter.VAR_KEYWORD)])
    try:
        return signature_of(fn)
    except ValueError:
        return _ANYTHING
