"""Works out, once for each shape of call, what a task does to each of its arguments."""

from __future__ import annotations

import inspect
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy

from .marks import Mark, mark_in, signature_of

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

Use = Mark | numpy.ufunc | None  # A ufunc means that the task reduces into the parameter with it.
Marked = tuple[str, Use]  # The string is the parameter's name.

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_ANYTHING = Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)


class Selections(NamedTuple):
    """The arguments of `task` that say how it treats its function's parameters."""

    reads: Any
    writes: Any
    overwrites: Any
    reduces: dict[Any, numpy.ufunc]
    returns: int
    protect: bool | None


class Field:
    """A parameter or one of its fields, with the marked fields inside it as its children."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.mark: Mark | None = None
        self.children: dict[str, Field] = {}

    def add(self, names: list[str], mark: Mark) -> None:
        field = self
        for name in names:
            field = field.children.setdefault(name, Field(f"{field.path}.{name}"))
        field.mark = _both(field.mark, mark)

    def widest_mark(self) -> Mark:
        """Return `InOut` if this field or any field inside it is written, and otherwise `In`."""
        marks = {self.mark, *[child.widest_mark() for child in self.children.values()]}
        return Mark.In if marks <= {None, Mark.In} else Mark.InOut

    def prune(self) -> None:
        """Drop the marks inside any field that is written as a whole."""
        if self.children and self.mark in (Mark.InOut, Mark.Out):
            self.mark, self.children = Mark.InOut, {}
        for child in self.children.values():
            child.prune()


def _both(first: Mark | None, second: Mark) -> Mark:
    return second if first in (None, second) else Mark.InOut


class Parameters:
    """The marks of a function's parameters, from its annotations and the arguments of `task`."""

    def __init__(
        self,
        fn: Callable[..., object],
        name: str,
        bound: int,
        is_method: bool,
        selections: Selections,
    ) -> None:
        """The first `bound` arguments are already bound, so the user's positions skip them."""
        self._name = name
        self._signature = _signature(fn)
        parameters = self._signature.parameters
        namespace = getattr(inspect.unwrap(fn), "__globals__", {})
        self._marks: dict[str | int, Use] = {
            name: mark_in(parameter.annotation, namespace) for name, parameter in parameters.items()
        }
        first = next(iter(parameters.values()), None)
        if first is not None and first.kind in _POSITIONAL and (is_method or first.name == "self"):
            self._marks[first.name] = self._marks[first.name] or Mark.InOut
        self._required: list[str] = []  # These must be keywords, as their positions are unknown.
        self._selected: dict[str | int, Mark] = {}
        self.fields: dict[str, Field] = {}
        self._select(selections.reads, "reads", Mark.In, bound)
        self._select(selections.overwrites, "overwrites", Mark.Out, bound)
        self._select(selections.writes, "writes", Mark.InOut, bound)
        self._marks |= self._selected
        for name, field in list(self.fields.items()):
            field.mark = self._selected.get(name)
            field.prune()
            self._marks[name] = field.widest_mark()
            if not field.children:
                del self.fields[name]
        self._select_reductions(selections.reduces, bound)
        self.has_reductions = any(isinstance(one, numpy.ufunc) for one in self._marks.values())

    def _select_reductions(self, reduces: dict[Any, numpy.ufunc], bound: int) -> None:
        self._marks |= {key: numpy.add for key, mark in self._marks.items() if mark is Mark.Sum}
        for given, ufunc in reduces.items():
            if isinstance(given, str) and "." in given:
                raise ValueError(f"reduces: {given!r} is a field; pass that array as an argument")
            key = self._key_of(given, "reduces", bound)
            if key in self._selected or key in self.fields:
                raise ValueError(f"reduces: {given!r} is also in reads, writes or overwrites")
            self._marks[key] = ufunc

    def _select(self, selection: Any, argument: str, mark: Mark, bound: int) -> None:
        for given in selection:
            if isinstance(given, str) and "." in given:
                self._select_field(given, argument, mark)
            else:
                key = self._key_of(given, argument, bound)
                self._selected[key] = _both(self._selected.get(key), mark)

    def _select_field(self, path: str, argument: str, mark: Mark) -> None:
        name, *names = [part.strip() for part in path.split(".")]
        parameter = self._signature.parameters.get(name)
        if parameter is None or parameter.kind in _VARIADIC:
            raise ValueError(
                f"{argument}: {path!r} does not start with the name of a parameter of "
                f"{self._name}{self._signature}"
            )
        if not all(part.isidentifier() for part in names):
            raise ValueError(
                f"{argument}: {path!r} must be names with dots between, as in 'self.x'"
            )
        self.fields.setdefault(name, Field(name)).add(names, mark)

    def _key_of(self, key: object, argument: str, bound: int) -> str | int:
        parameters = self._signature.parameters
        kinds = {parameter.kind for parameter in parameters.values()}
        positional = [name for name, p in parameters.items() if p.kind in _POSITIONAL]
        if isinstance(key, str) and (key in parameters or Parameter.VAR_KEYWORD in kinds):
            if self._signature is _ANYTHING:
                self._required.append(key)
            return key
        if type(key) is int and 0 <= key < len(positional) - bound:
            return positional[key + bound]
        if type(key) is int and key >= 0 and Parameter.VAR_POSITIONAL in kinds:
            return key + bound
        raise ValueError(
            f"{argument}: {key!r} is not the name or position of a parameter of "
            f"{self._name}{self._signature}"
        )

    def require_positions(self, count: int) -> None:
        """Raise if a marked position is beyond the `count` arguments of a call.

        A kernel has no signature, so a wrong position cannot be noticed any earlier.
        """
        for key in self._marks:
            if isinstance(key, int) and key >= count:
                raise TypeError(
                    f"{self._name}() writes argument {key}, but is given only {count} "
                    "argument(s); positions start at 0"
                )

    def bind(
        self, count: int, keywords: Iterable[str]
    ) -> tuple[list[Marked], list[tuple[Marked, Any]]]:
        """Return the name and mark of each argument of such a call, and of each default it uses."""
        keys: list[str | int] = [*range(count), *keywords]
        try:
            bound = self._signature.bind(*range(count), **{key: key for key in keywords})
        except TypeError as error:
            raise TypeError(f"{self._name}(): {error}") from None
        for key in self._required:
            if key not in keys:
                raise TypeError(f"{self._name}() has no signature, so pass {key!r} by keyword")
        marked: dict[str | int, Marked] = {}
        for name, given in bound.arguments.items():
            mark = self._marks[name]
            if isinstance(given, tuple):
                for index, key in enumerate(given):
                    marked[key] = (f"{name}[{index}]", self._marks.get(key) or mark)
            elif isinstance(given, dict):
                for key in given:
                    marked[key] = (key, self._marks.get(key) or mark)
            else:
                marked[given] = (name, mark)
        defaults = [
            ((name, self._marks[name]), parameter.default)
            for name, parameter in self._signature.parameters.items()
            if name not in bound.arguments and parameter.default is not Parameter.empty
        ]
        return [marked[key] for key in keys], defaults


def _signature(fn: Callable[..., object]) -> Signature:
    if isinstance(fn, numpy.ufunc):
        # Not every NumPy gives a ufunc a signature, and its output may be passed by position.
        inputs = [Parameter(f"x{i + 1}", Parameter.POSITIONAL_ONLY) for i in range(fn.nin)]
        out = Parameter("out", Parameter.POSITIONAL_OR_KEYWORD, default=None)
        return Signature([*inputs, out, Parameter("kwargs", Parameter.VAR_KEYWORD)])
    try:
        return signature_of(fn)
    except ValueError:
        return _ANYTHING
