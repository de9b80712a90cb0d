"""Registers an elementwise operator in one call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from ..ctx import DevMask
from .entry import SimpleOpRegEntry
from .nans import may_have_nan
from .options import Inplace, Needs, OpReq, assign
from .registry import register, unregister
from .spec import count_parameters

ANYWHERE = DevMask.CPU | DevMask.GPU


def define(
    name: str, fn: Callable[..., Any], grad: Callable[..., Any] | None = None
) -> SimpleOpRegEntry:
    """Register an elementwise operator for all devices, and return its entry.

    ``fn(*inputs)`` is a pure function of one or two arrays, which returns an array.
    ``grad(out_grad, *inputs)`` returns a gradient for each input. The new entry replaces any simple
    operator of that name. Raises `TypeError` if `fn` takes another number of arrays.
    """
    arity = fn.nin if isinstance(fn, numpy.ufunc) else count_parameters(fn)
    if arity not in (1, 2):
        raise TypeError(f"{name}: fn must take one or two arrays, not {arity}")

    def fill(out: Any, req: OpReq, value: Any) -> None:
        if not numpy.can_cast(
            numpy.result_type(getattr(value, "dtype", value)), out.dtype, "same_kind"
        ):
            raise TypeError(f"{name}: its result does not fit its input's dtype, {out.dtype}")
        assign(out, req, value)

    def unary(x: Any, env: Any, out: Any, req: OpReq, run_ctx: Any) -> None:
        fill(out, req, fn(x))

    def binary(a: Any, b: Any, env: Any, out: Any, req: OpReq, run_ctx: Any) -> None:
        fill(out, req, fn(a, b))

    def gradients(xp: Any, g: Any, *inputs: Any) -> list[Any]:
        assert grad is not None
        parts = grad(g, *inputs)
        parts = tuple(parts) if isinstance(parts, (tuple, list)) else (parts,)
        if len(parts) != arity:
            raise ValueError(f"{name}: grad must return {arity} array(s), not {len(parts)}")
        # An input without a gradient may get None.
        return [part if part is None else _without_masked_nans(xp, g, part) for part in parts]

    def unary_back(g: Any, x: Any, env: Any, dx: Any, req: OpReq, run_ctx: Any) -> None:
        assign(dx, req, *gradients(run_ctx.xp, g, x))

    def binary_back(
        g: Any, a: Any, b: Any, env: Any, da: Any, db: Any, req_a: OpReq, req_b: OpReq, run_ctx: Any
    ) -> None:
        parts = gradients(run_ctx.xp, g, a, b)
        for out, req, part in zip((da, db), (req_a, req_b), parts, strict=True):
            assign(out, req, part)

    register(name)  # This checks the name.
    unregister(name)  # Code that holds the old entry keeps it unchanged.
    entry = register(name)
    if arity == 1:
        entry.set_function(ANYWHERE, unary, Inplace.IN_OUT)
    else:
        entry.set_function(ANYWHERE, binary, Inplace.LHS_OUT)
    if grad is not None:
        entry.set_gradient(ANYWHERE, unary_back if arity == 1 else binary_back, needs=Needs.INPUTS)
    return entry.describe(fn.__doc__ or "")


def _without_masked_nans(xp: Any, g: Any, part: Any) -> Any:
    """Replace NaN by zero where `g` is zero, since such a NaN comes from zero times infinity."""
    return xp.where(xp.isnan(part) & (g == 0), 0, part) if may_have_nan(xp, part) else part
