"""Operators that change shapes: products, transposes and reductions."""

from __future__ import annotations

import math

import numpy
from numpy.lib.array_utils import normalize_axis_tuple

from ...ctx import RunContext
from ..buffer import Shape
from ..define import ANYWHERE
from ..entry import SimpleOpRegEntry
from ..env import Env
from ..options import Argument, Needs, OpReq, assign
from ..registry import register
from .products import matrix_times
from .shared import Array, broadcast, unbroadcast, widened


def _matmul_shape(a: Shape, b: Shape, env: Env) -> Shape:
    if not a or not b or a[-1] != b[-2 if len(b) > 1 else 0]:
        raise ValueError(f"the shapes {a} and {b} cannot be multiplied")
    return broadcast(a[:-2], b[:-2], env) + a[-2:-1] + (b[-1:] if len(b) > 1 else ())


def _matmul_back(
    g: Array,
    a: Array,
    b: Array,
    env: Env,
    da: Array,
    db: Array,
    req_a: OpReq,
    req_b: OpReq,
    ctx: RunContext,
) -> None:
    if b.ndim == 1:
        b, g = b[:, None], g[..., None]
    if a.ndim == 1:
        a, g = a[None], g[..., None, :]
    if req_a is not OpReq.NULL:
        by_a = matrix_times(ctx.xp, g, ctx.xp.swapaxes(b, -1, -2))
        assign(da, req_a, unbroadcast(by_a, a.shape).reshape(da.shape))
    if req_b is not OpReq.NULL:
        by_b = matrix_times(ctx.xp, ctx.xp.swapaxes(a, -1, -2), g)
        assign(db, req_b, unbroadcast(by_b, b.shape).reshape(db.shape))


matmul = (
    register("matmul")
    .describe("``numpy.matmul``.")
    .set_shape_function(_matmul_shape)
    .set_dtype_function(lambda a, b, env: numpy.result_type(a, b))
    .set_function(
        ANYWHERE, lambda a, b, env, out, req, ctx: assign(out, req, widened(a) @ widened(b))
    )
    .set_gradient(ANYWHERE, _matmul_back, needs=Needs.INPUTS)
)


def _order(ndim: int, env: Env) -> tuple[int, ...]:
    axes = env.kwargs["axes"]
    order = tuple(reversed(range(ndim))) if axes is None else normalize_axis_tuple(axes, ndim)
    if len(order) != ndim:
        raise ValueError(f"axes must list all {ndim} axes, not {axes}")
    return order


def _transpose_back(g: Array, env: Env, dx: Array, req: OpReq, ctx: RunContext) -> None:
    assign(dx, req, g.transpose(tuple(map(_order(g.ndim, env).index, range(g.ndim)))))


transpose = (
    register("transpose")
    .describe("``numpy.transpose``, as a copy.")
    .add_arguments([Argument("axes", tuple, "The new order. By default, reversed.", None)])
    .set_shape_function(lambda shape, env: [shape[axis] for axis in _order(len(shape), env)])
    .set_function(
        ANYWHERE, lambda x, env, out, req, ctx: assign(out, req, x.transpose(_order(x.ndim, env)))
    )
    .set_gradient(ANYWHERE, _transpose_back)
)


def _reduced(shape: Shape, env: Env, keepdims: bool) -> Shape:
    axis = env.kwargs["axis"]
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape))
    return tuple(1 if i in axes else n for i, n in enumerate(shape) if keepdims or i not in axes)


def _reduction(name: str) -> SimpleOpRegEntry:
    def forward(x: Array, env: Env, out: Array, req: OpReq, ctx: RunContext) -> None:
        assign(out, req, getattr(widened(x), name)(**env.kwargs))

    def backward(g: Array, env: Env, dx: Array, req: OpReq, ctx: RunContext) -> None:
        count = dx.size // max(math.prod(g.shape), 1) if name == "mean" else 1
        assign(dx, req, widened(g).reshape(_reduced(dx.shape, env, True)) / max(count, 1))

    return (
        register(name)
        .describe(f"``numpy.{name}``.")
        .add_arguments(
            [Argument("axis", (int, tuple), "The axes to reduce, by default all.", None)]
        )
        .add_arguments([Argument("keepdims", bool, "Keep the reduced axes, with size 1.", False)])
        .set_shape_function(lambda shape, env: _reduced(shape, env, env.kwargs["keepdims"]))
        .set_dtype_function(lambda dtype, env: getattr(numpy.ones(1, dtype), name)().dtype)
        .set_function(ANYWHERE, forward)
        .set_gradient(ANYWHERE, backward)
    )


sum = _reduction("sum")
mean = _reduction("mean")
