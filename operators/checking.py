"""Compares an operator's gradient with finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from ..ctx import current_context
from ..engine import Engine
from . import builtin
from .backward import push_backward
from .options import OpReq
from .tape import Output, record
from .tensor import Tensor, filled, tensor

_EARLIER = 1.0  # Each gradient holds this value before the backward pass.
_STEP = 1e-6
_TOLERANCE = 1e-4


def check_gradient(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Raise `AssertionError` unless the gradient of ``op(*args, **kwargs)`` is right at that point.

    The gradient for each floating-point tensor or array in `args` is compared with finite
    differences in float64, which costs two calls of `op` for each element. It is checked in three
    ways: written, added to an earlier gradient, and computed in place. A random operator makes the
    same draws in every call. Raises `TypeError` if no argument is floating-point.
    """
    places = {i: arg.ctx for i, arg in enumerate(args) if isinstance(arg, Tensor)}
    values = {
        i: numpy.array(a) for i, a in enumerate(args) if isinstance(a, (Tensor, numpy.ndarray))
    }
    floats = {
        i: value.astype(float, order="C") for i, value in values.items() if value.dtype.kind == "f"
    }
    if not floats:
        raise TypeError("check_gradient needs a floating-point tensor or array among its arguments")
    values.update(floats)

    with Engine(mode="serial") as engine:

        def run(req: OpReq | None = None) -> tuple[dict[int, Tensor], Tensor]:
            """Return the inputs and a sum of the outputs, weighted so that errors cannot cancel."""
            leaves = {i: tensor(v, places.get(i, current_context())) for i, v in values.items()}
            for position in () if req is None else floats:
                leaves[position].attach_grad("add" if req is OpReq.ADD else "write")
                leaves[position].grad += _EARLIER
            engine.seed(0)
            rng = numpy.random.default_rng(0)
            with record():
                inputs = leaves
                if req is OpReq.WRITE_INPLACE:  # A leaf's gradient never is in place, so copy.
                    inputs = {i: leaf.to(leaf.ctx) for i, leaf in leaves.items()}
                outputs = op(*[inputs.get(i, arg) for i, arg in enumerate(args)], **kwargs)
                outputs = outputs if isinstance(outputs, (tuple, list)) else [outputs]
                parts = [builtin.sum(y * tensor(rng.normal(size=y.shape), y.ctx)) for y in outputs]
                return leaves, sum(parts[1:], parts[0])

        def gradients(req: OpReq) -> dict[int, Any]:
            leaves, total = run(req)
            if isinstance(total._origin, Output):
                # `op` may close over other tensors, whose gradients must not change.
                own = [leaf._origin for leaf in leaves.values()]
                push_backward(engine, total._origin, filled(total._buffer, 1), True, only=own)
            else:
                total.backward()  # This raises the error that explains why there is no gradient.
            earlier = _EARLIER if req is OpReq.ADD else 0
            return {i: numpy.asarray(leaves[i].grad) - earlier for i in floats}

        found = {req: gradients(req) for req in (OpReq.WRITE, OpReq.ADD, OpReq.WRITE_INPLACE)}
        for position, value in floats.items():
            expected = numpy.empty_like(value)
            for index in numpy.ndindex(value.shape):
                centre, sides = value[index], []
                for shifted in (centre + _STEP, centre - _STEP):
                    value[index] = shifted
                    sides.append(float(run()[1]))
                value[index], expected[index] = centre, (sides[0] - sides[1]) / (2 * _STEP)
            for req, grads in found.items():
                numpy.testing.assert_allclose(
                    grads[position],
                    expected,
                    rtol=_TOLERANCE,
                    atol=_TOLERANCE / 100,
                    equal_nan=False,
                    err_msg=f"the gradient of {op!r} for argument {position}, with {req}",
                )
