"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..define import ANYWHERE
from ..entry import SimpleOpRegEntry
from ..options import Inplace, Needs, assign
from ..registry import register
from .shared import Array, floating


def _unary(
    name: str,
    text: str,
    value: Callable[[Any, Array], Array],
    gradient: Callable[[Array, Array], Array],
    needs: Needs = Needs.OUTPUT,
) -> SimpleOpRegEntry:
    """`value` takes the array module and x, and `gradient` the output's and what it needs."""
    return (
        register(name)
        .describe(text)
        .set_dtype_function(floating)
        .set_function(
            ANYWHERE,
            lambda x, env, out, req, ctx: assign(out, req, value(ctx.xp, x)),
            Inplace.IN_OUT,
        )
        .set_gradient(
            ANYWHERE,
            lambda g, kept, env, dx, req, ctx: assign(dx, req, gradient(g, kept)),
            Inplace.OUT_IN,
            needs=needs,
        )
    )


def _sigmoid(xp: Any, x: Array) -> Array:
    x = x * 1.0 if x.dtype.kind != "f" else x  # an unsigned one cannot be negated
    small = xp.exp(-abs(x))  # which cannot overflow
    return xp.where(x >= 0, 1, small) / (1 + small)


exp = _unary("exp", "``numpy.exp``.", lambda xp, x: xp.exp(x), lambda g, y: g * y)
log = _unary("log", "``numpy.log``.", lambda xp, x: xp.log(x), lambda g, x: g / x, Needs.INPUTS)
sqrt = _unary("sqrt", "``numpy.sqrt``.", lambda xp, x: xp.sqrt(x), lambda g, y: g / (2 * y))
tanh = _unary("tanh", "``numpy.tanh``.", lambda xp, x: xp.tanh(x), lambda g, y: g * (1 - y * y))
sigmoid = _unary("sigmoid", "``1 / (1 + exp(-x))``.", _sigmoid, lambda g, y: g * y * (1 - y))
relu = _unary("relu", "``max(x, 0)``.", lambda xp, x: xp.maximum(x, 0), lambda g, y: g * (y > 0))
relu.set_dtype_function(lambda dtype, env: dtype)

negative = (
    register("negative")
    .describe("``-x``.")
    .set_function(ANYWHERE, lambda x, env, out, req, ctx: assign(out, req, -x), Inplace.IN_OUT)
    .set_gradient(ANYWHERE, lambda g, env, dx, req, ctx: assign(dx, req, -g), Inplace.OUT_IN)
)
