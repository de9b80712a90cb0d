"""Parameters, which are numbers that each launch of a captured graph can set."""

from __future__ import annotations

import keyword
from typing import TYPE_CHECKING, Any, NoReturn

import numpy

from ..ctx.errors import EngineError

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

Number = bool | int | float | complex


class Param:
    """A placeholder for a number, which `param` makes."""

    def __init__(self, name: str, default: Number) -> None:
        self.name = name
        self.default = default  # Its type is exactly bool, int, float or complex.

    def convert(self, given: object) -> Number:
        """Return `given` as the type of the default, or raise if that would lose information."""
        kind = type(self.default)
        if type(given) is kind:
            return given
        value: Any = _plain_number(given, self.name)
        try:
            converted = kind(value if kind is complex else value.real)
            keeps_nan = value != value and kind in (float, complex) and not value.imag
            if converted == value or keeps_nan:
                return converted
        except (OverflowError, ValueError):
            pass
        raise ValueError(
            f"{self.name}: {given!r} cannot be converted to {kind.__name__}, the type of the "
            "parameter's default, without loss"
        )

    def misuse_error(self) -> EngineError:
        return EngineError(
            f"the parameter {self.name!r} has a value only in a launch, so use it only as a direct "
            "argument of an op inside `with engine.capture()`"
        )

    def _refuse(self, *args: object, **kwargs: object) -> NoReturn:
        raise self.misuse_error()

    __add__ = __sub__ = __mul__ = __truediv__ = __floordiv__ = __mod__ = __pow__ = _refuse
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __rpow__ = _refuse
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __abs__ = _refuse
    __bool__ = __int__ = __float__ = __complex__ = __index__ = __array__ = _refuse

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Number | numpy.number):
            self._refuse()
        return self is other

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"param({self.name!r}, {self.default!r})"


def param(name: str, default: Number) -> Any:
    """Return a placeholder for a number, to pass as an argument of a captured op.

    ``launch(name=value)`` gives its value, which is otherwise `default`. Raise `TypeError` if
    `default` is not a number, and `ValueError` if `name` cannot be a keyword argument of
    ``launch``.
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ValueError(f"name must be usable as a keyword argument of launch(), not {name!r}")
    if name == "times":
        raise ValueError("name cannot be 'times', which launch() takes as the number of repeats")
    return Param(str(name), _plain_number(default, "default"))


def _plain_number(value: Any, argument: str) -> Number:
    is_scalar = isinstance(value, numpy.generic | numpy.ndarray) and not value.ndim
    plain = value.item() if is_scalar and value.dtype.kind in "biufc" else value
    for kind in (bool, int, float, complex):
        if isinstance(plain, kind):
            return kind(plain)  # type: ignore[arg-type]
    raise TypeError(f"{argument} must be a bool, int, float or complex number, not {value!r}")


class ParamSet:
    """The parameters of one graph."""

    def __init__(self) -> None:
        self.by_name: dict[str, Param] = {}
        self._defaults: dict[str, Number] = {}

    def add(self, args: Iterable[object]) -> None:
        """Add the parameters among an op's arguments. Those that share a name are one parameter."""
        for value in args:
            if type(value) is Param:
                known = self.by_name.setdefault(value.name, value)
                if known is not value and repr(known) != repr(value):
                    raise ValueError(f"a graph cannot have both {known!r} and {value!r}")
                self._defaults[value.name] = value.default

    def values(self, given: Mapping[str, object]) -> dict[str, Number]:
        """Return the value of every parameter, which is its default unless it is in `given`."""
        values = self._defaults.copy()
        for name, value in given.items():
            known = self.by_name.get(name)
            if known is None:
                names = ", ".join(self.by_name)
                has = f"its parameters are {names}" if names else "it has no parameters"
                raise TypeError(f"the graph has no parameter named {name!r}; {has}")
            values[name] = known.convert(value)
        return values


def with_values(args: tuple[Any, ...], values: dict[str, Number]) -> tuple[Any, ...]:
    return tuple([values[arg.name] if type(arg) is Param else arg for arg in args])
