"""Arithmetic between tensors, with broadcasting, and with a scalar on either side."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy

from ...ctx import RunContext
from ..define import ANYWHERE
from ..entry import SimpleOpRegEntry
from ..env import Env
from ..options import Inplace, Needs, OpReq, ScalarOrder, assign
from ..registry import register
from .products import over, times
from .shared import Array, DType, broadcast, unbroadcast, widened

# A partial returns one operand's gradient, from the array module, `out_grad` and both operands.
Partial = Callable[[Any, Array, Array, Array], Array]

_HALF_MIN, _HALF_MAX = 2.0**-14, 65504.0  # These bound the normal numbers of float16.


def _arithmetic(name: str, by_lhs: Partial, by_rhs: Partial, is_linear: bool) -> SimpleOpRegEntry:
    ufunc = getattr(numpy, name)

    @cache
    def result_dtype(lhs: Any, rhs: Any) -> DType:
        return ufunc.resolve_dtypes((lhs, rhs, None))[-1]  # type: ignore[no-any-return]

    def forward(a: Array, b: Array, env: Env, out: Array, req: OpReq, run_ctx: RunContext) -> None:
        (ufunc if type(out) is numpy.ndarray else getattr(run_ctx.xp, name))(a, b, out=out)

    def backward(
        xp: Any, g: Array, a: Array, b: Array, da: Array, db: Array, req_a: OpReq, req_b: OpReq
    ) -> None:
        # The right operand's gradient comes first, since `da` may be the same array as `g`.
        for grad, req, partial in ((db, req_b, by_rhs), (da, req_a, by_lhs)):
            if req is not OpReq.NULL:
                assign(grad, req, unbroadcast(partial(xp, g, a, b), grad.shape))

    entry = register(name).describe(f"``numpy.{name}``. Either operand may be a number.")
    entry.set_shape_function(broadcast).set_dtype_function(lambda a, b, env: result_dtype(a, b))
    entry.set_function(ANYWHERE, forward, Inplace.LHS_OUT)
    if is_linear:
        entry.set_gradient(
            ANYWHERE,
            lambda g, env, da, db, ra, rb, ctx: backward(ctx.xp, g, None, None, da, db, ra, rb),
            Inplace.OUT_LHS,
        )
    else:
        entry.set_gradient(
            ANYWHERE,
            lambda g, a, b, env, da, db, ra, rb, ctx: backward(ctx.xp, g, a, b, da, db, ra, rb),
            Inplace.OUT_LHS,
            needs=Needs.INPUTS,
        )
    entry._scalar_forms = (
        _with_scalar(name, by_rhs, result_dtype, is_first=True),
        _with_scalar(name, by_lhs, result_dtype, is_first=False),
    )
    return entry


def _with_scalar(
    name: str, partial: Partial, result_dtype: Callable[..., DType], is_first: bool
) -> SimpleOpRegEntry:
    def ordered(x: Any, scalar: Any) -> tuple[Any, Any]:
        return (scalar, x) if is_first else (x, scalar)

    def dtype_of(dtype: DType, env: Env) -> DType:
        # As in NumPy, a Python number takes the tensor's precision.
        is_weak = type(env.scalar) in (int, float, complex)
        kind = type(env.scalar) if is_weak else numpy.result_type(env.scalar)
        return result_dtype(*ordered(dtype, kind))

    def forward(x: Array, env: Env, out: Array, req: OpReq, run_ctx: RunContext) -> None:
        if out.dtype.type is numpy.float16 and not _HALF_MIN <= abs(env.scalar) <= _HALF_MAX:
            x = widened(x)  # Otherwise a loss scale of 65,536 would be rounded to infinity.
        getattr(run_ctx.xp, name)(*ordered(x, env.scalar), out=out)

    def backward(g: Array, x: Array, env: Env, dx: Array, req: OpReq, run_ctx: RunContext) -> None:
        assign(dx, req, partial(run_ctx.xp, g, *ordered(x, env.scalar)))

    order = ScalarOrder.SCALAR_BEFORE_ARRAY if is_first else ScalarOrder.ARRAY_BEFORE_SCALAR
    entry = register(f"scalar_{name}" if is_first else f"{name}_scalar")
    entry.set_enable_scalar(True, order).set_dtype_function(dtype_of)
    entry.set_function(ANYWHERE, forward, Inplace.IN_OUT).describe(f"`{name}` with a number.")
    if is_first and name == "divide":
        return entry.set_gradient(ANYWHERE, backward, Inplace.OUT_IN, needs=Needs.INPUTS)
    return entry.set_gradient(
        ANYWHERE, lambda g, env, dx, req, ctx: backward(g, None, env, dx, req, ctx), Inplace.OUT_IN
    )


def _by_divisor(xp: Any, g: Array, a: Array, b: Array) -> Array:
    return over(xp, over(xp, times(xp, -g, a), b), b)


add = _arithmetic("add", lambda xp, g, a, b: g, lambda xp, g, a, b: g, is_linear=True)
subtract = _arithmetic("subtract", lambda xp, g, a, b: g, lambda xp, g, a, b: -g, is_linear=True)
multiply = _arithmetic(
    "multiply",
    lambda xp, g, a, b: times(xp, g, b),
    lambda xp, g, a, b: times(xp, g, a),
    is_linear=False,
)
divide = _arithmetic("divide", lambda xp, g, a, b: over(xp, g, b), _by_divisor, is_linear=False)
