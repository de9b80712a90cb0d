"""Compares an operator's gradient with finite differences."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy

from ..ctx import current_context
from ..engine import Engine
from . import builtin
from .tape import record
from .tensor import Tensor, tensor

_STEP = 1e-6
_TOLERANCE = 1e-4


def check_gradient(op: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
    """Raise `AssertionError` unless the gradient of ``op(*args, **kwargs)`` is right at that point.

    It is checked in float64 for each floating-point tensor or array in `args`, at the cost of two
    calls for each element. Random operators draw the same numbers each time.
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

        def run(with_grad: bool) -> tuple[dict[int, Tensor], Tensor]:
            """The outputs are weighted at random, or errors might cancel in their sum."""
            inputs = {i: tensor(v, places.get(i, current_context())) for i, v in values.items()}
            for position in floats if with_grad else ():
                inputs[position].attach_grad()
            engine.seed(0)
            rng = numpy.random.default_rng(0)
            with record():
                outputs = op(*[inputs.get(i, arg) for i, arg in enumerate(args)], **kwargs)
                outputs = outputs if isinstance(outputs, (tuple, list)) else [outputs]
                parts = [builtin.sum(y * tensor(rng.normal(size=y.shape), y.ctx)) for y in outputs]
                return inputs, sum(parts[1:], parts[0])

        inputs, total = run(with_grad=True)
        total.backward()
        for position, value in floats.items():
            expected = numpy.empty_like(value)
            for index in numpy.ndindex(value.shape):
                centre, sides = value[index], []
                for shifted in (centre + _STEP, centre - _STEP):
                    value[index] = shifted
                    sides.append(float(run(with_grad=False)[1]))
                value[index], expected[index] = centre, (sides[0] - sides[1]) / (2 * _STEP)
            numpy.testing.assert_allclose(
                numpy.asarray(inputs[position].grad),
                expected,
                rtol=_TOLERANCE,
                atol=_TOLERANCE / 100,
                equal_nan=False,
                err_msg=f"the gradient of {op!r} for argument {position}",
            )
