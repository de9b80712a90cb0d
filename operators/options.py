"""The enums and helpers for writing an operator."""

from __future__ import annotations

import enum
import numbers
from typing import Any

import attrs
import numpy


class OpReq(enum.Enum):
    """Whether a function must skip an output, write it or add to it. `assign` obeys the request."""

    NULL = 0
    WRITE = 1
    WRITE_INPLACE = 2
    ADD = 3


class Inplace(enum.Enum):
    """Which two arrays of a function may share their memory.

    For a forward function, `IN_OUT` (unary) and `LHS_OUT` (binary) let the output be the first
    input. For a gradient function, `OUT_IN` (unary) and `OUT_LHS` (binary) let the first input's
    gradient be the output's gradient.
    """

    NONE = 0
    IN_OUT = 1
    OUT_IN = 2
    LHS_OUT = 3
    OUT_LHS = 4


class Needs(enum.Enum):
    """Which arrays of the forward call a gradient function gets. Only those are kept alive."""

    NOTHING = 0
    OUTPUT = 1
    INPUTS = 2


class ScalarOrder(enum.Enum):
    """Where an operator's scalar goes in a call."""

    SCALAR_BEFORE_ARRAY = 0
    ARRAY_BEFORE_SCALAR = 1


_NULL, _ADD = OpReq.NULL, OpReq.ADD


def assign(out: Any, req: OpReq, value: Any) -> None:
    """Write or add `value` to `out`, or do nothing, as `req` asks."""
    if req is _ADD:
        out += value
    elif req is not _NULL:
        out[...] = value


class _Required:
    def __repr__(self) -> str:
        return "<required>"


REQUIRED: Any = _Required()
_NUMBERS: dict[type, Any] = {int: numbers.Integral, float: numbers.Real, bool: (bool, numpy.bool_)}


@attrs.frozen
class Argument:
    """A keyword of an operator. `type` is a type or a tuple of them."""

    name: str
    type: Any
    description: str = ""
    default: Any = REQUIRED

    def _convert(self, value: Any) -> Any:
        if value is self.default:
            return value
        for kind in self._types():
            if isinstance(value, _NUMBERS.get(kind, kind)):
                return kind(value) if kind in _NUMBERS else value
            if kind is tuple and isinstance(value, list):
                return tuple(value)
        raise TypeError(f"{self.name} must be {self._type_text()}, not {value!r}")

    def __str__(self) -> str:
        default = "required" if self.default is REQUIRED else f"default {self.default!r}"
        return f"{self.name} ({self._type_text()}, {default}): {self.description}"

    def _types(self) -> tuple[Any, ...]:
        return self.type if isinstance(self.type, tuple) else (self.type,)

    def _type_text(self) -> str:
        return " or ".join([kind.__name__ for kind in self._types()])
