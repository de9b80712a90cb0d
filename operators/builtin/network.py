"""Dropout and losses."""

from __future__ import annotations

from ...ctx import ResourceRequest, RunContext
from ..buffer import Shape
from ..define import ANYWHERE
from ..env import Env
from ..options import Argument, Inplace, Needs, OpReq, assign
from ..registry import register
from .products import times
from .shared import Array, DType, floating, widened


def _dropout_shape(shape: Shape, env: Env) -> Shape:
    if not 0 <= env.kwargs["p"] < 1:
        raise ValueError(f"p must be at least 0 and below 1, not {env.kwargs['p']}")
    return shape


def _dropout(x: Array, env: Env, out: Array, req: OpReq, ctx: RunContext) -> None:
    if env.is_train:
        kept = env.resource[0].get_random().random(x.shape) >= env.kwargs["p"]
        mask = ctx.xp.asarray(kept).astype(out.dtype) / (1 - env.kwargs["p"])
        if env.need_grad:
            env.saved["mask"] = mask
        x = times(ctx.xp, x, mask)
    assign(out, req, x)


dropout = (
    register("dropout")
    .describe("In training, zeroes elements at random and scales up the rest. Otherwise a copy.")
    .add_arguments([Argument("p", float, "The share to zero.", 0.5)])
    .set_resource_request(ResourceRequest.RANDOM)
    .set_shape_function(_dropout_shape)
    .set_dtype_function(floating)
    .set_function(ANYWHERE, _dropout, Inplace.IN_OUT)
    .set_gradient(
        ANYWHERE,
        lambda g, env, dx, req, ctx: assign(dx, req, times(ctx.xp, g, env.saved.get("mask", 1))),
        Inplace.OUT_IN,
    )
)


def _loss_shape(scores: Shape, labels: Shape, env: Env) -> Shape:
    if len(scores) != 2 or labels != scores[:1]:
        raise ValueError(
            f"it takes shapes (batch, classes) and (batch,), not {scores} and {labels}"
        )
    return ()


def _loss_dtype(scores: DType, labels: DType, env: Env) -> DType:
    if labels.kind not in "iu":
        raise TypeError(f"the labels must be integers, not {labels}")
    return floating(scores, env)


def _log_softmax(scores: Array, labels: Array, ctx: RunContext) -> tuple[Array, Array]:
    """Return the logarithm of the softmax, and a mask that is true at each row's label."""
    shifted = scores - scores.max(axis=1, keepdims=True)
    logs = shifted - ctx.xp.log(ctx.xp.exp(shifted).sum(axis=1, keepdims=True))
    return logs, labels[:, None] == ctx.xp.arange(scores.shape[1])


def _loss(scores: Array, labels: Array, env: Env, out: Array, req: OpReq, ctx: RunContext) -> None:
    logs, is_label = _log_softmax(widened(scores.astype(out.dtype)), labels, ctx)
    is_valid = is_label.sum() == len(labels)
    if ctx.stream is None and not is_valid:  # On a GPU, looking would stall the host.
        raise ValueError(f"the labels must be from 0 to {scores.shape[1] - 1}")
    assign(out, req, ctx.xp.where(is_valid, -ctx.xp.where(is_label, logs, 0).sum(), float("nan")))


def _loss_back(
    g: Array,
    scores: Array,
    labels: Array,
    env: Env,
    d_scores: Array,
    d_labels: Array,
    req: OpReq,
    req_labels: OpReq,
    ctx: RunContext,
) -> None:
    logs, is_label = _log_softmax(widened(scores), labels, ctx)
    assign(d_scores, req, times(ctx.xp, g, ctx.xp.exp(logs) - is_label))


softmax_cross_entropy = (
    register("softmax_cross_entropy")
    .describe("The cross entropy of softmax(scores) and integer labels, summed over the batch.")
    .set_shape_function(_loss_shape)
    .set_dtype_function(_loss_dtype)
    .set_function(ANYWHERE, _loss)
    .set_gradient(ANYWHERE, _loss_back, needs=Needs.INPUTS)
)


def _smooth_l1(x: Array, env: Env, out: Array, req: OpReq, ctx: RunContext) -> None:
    size, steepness = abs(widened(x.astype(out.dtype))), env.scalar**2
    capped = ctx.xp.minimum(size, 1 / steepness)
    assign(out, req, size - capped + steepness / 2 * capped * capped)


def _smooth_l1_back(g: Array, x: Array, env: Env, dx: Array, req: OpReq, ctx: RunContext) -> None:
    assign(dx, req, times(ctx.xp, g, (widened(x) * env.scalar**2).clip(-1, 1)))


def _smooth_l1_shape(shape: Shape, env: Env) -> Shape:
    if env.scalar == 0:
        raise ValueError("sigma must not be 0")
    return shape


smooth_l1 = (
    register("smooth_l1")
    .describe(
        "``(sigma * x)**2 / 2`` below ``1 / sigma**2``, and linear beyond. Takes x and sigma."
    )
    .set_enable_scalar(True)
    .set_shape_function(_smooth_l1_shape)
    .set_dtype_function(floating)
    .set_function(ANYWHERE, _smooth_l1, Inplace.IN_OUT)
    .set_gradient(ANYWHERE, _smooth_l1_back, Inplace.OUT_IN, needs=Needs.INPUTS)
)
