"""Elementwise functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..define import ANYWHERE
from ..entry import SimpleOpRegEntry
from ..options import Inplace, Needs, assign
from ..registry import register
from .products import over, times
from .shared import Array, floating, widened


def _unary(
    name: str,
    text: str,
    value: Callable[[Any, Array], Array],
    gradient: Callable[[Any, Array, Array], Array],
    needs: Needs = Needs.OUTPUT,
) -> SimpleOpRegEntry:
    """Register an operator from ``value(xp, x)`` and ``gradient(xp, out_grad, kept)``.

    `xp` is the array module. `kept` is the output or the input, as `needs` says.
    """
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
            lambda g, kept, env, dx, req, ctx: assign(dx, req, gradient(ctx.xp, g, widened(kept))),
            Inplace.OUT_IN,
            needs=needs,
        )
    )


def _sigmoid(xp: Any, x: Array) -> Array:
    x = x * 1.0 if x.dtype.kind != "f" else x  # Unsigned numbers cannot be negated.
    small = xp.exp(-abs(x))  # This cannot overflow.
    return xp.where(x >= 0, 1, small) / (1 + small)


def _by_tanh(xp: Any, g: Array, y: Array) -> Array:
    return times(xp, g, 1 - y * y)


def _by_sigmoid(xp: Any, g: Array, y: Array) -> Array:
    return times(xp, times(xp, g, y), 1 - y)


def _by_relu(xp: Any, g: Array, y: Array) -> Array:
    return times(xp, g, ~(y <= 0))  # A NaN passes its gradient on, as it does its value.


exp = _unary("exp", "``numpy.exp``.", lambda xp, x: xp.exp(x), times)
log = _unary("log", "``numpy.log``.", lambda xp, x: xp.log(x), over, Needs.INPUTS)
sqrt = _unary(
    "sqrt", "``numpy.sqrt``.", lambda xp, x: xp.sqrt(x), lambda xp, g, y: over(xp, g, 2 * y)
)
tanh = _unary("tanh", "``numpy.tanh``.", lambda xp, x: xp.tanh(x), _by_tanh)
sigmoid = _unary("sigmoid", "``1 / (1 + exp(-x))``.", _sigmoid, _by_sigmoid)
relu = _unary("relu", "``max(x, 0)``.", lambda xp, x: xp.maximum(x, 0), _by_relu)
relu.set_dtype_function(lambda dtype, env: dtype)

negative = (
    register("negative")
    .describe("``-x``.")
    .set_function(ANYWHERE, lambda x, env, out, req, ctx: assign(out, req, -x), Inplace.IN_OUT)
    .set_gradient(ANYWHERE, lambda g, env, dx, req, ctx: assign(dx, req, -g), Inplace.OUT_IN)
)
