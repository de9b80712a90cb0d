"""NumPy's rules for shapes and dtypes, as the built-in operators need them."""

from __future__ import annotations

from typing import Any

import numpy

from ..buffer import Shape
from ..env import Env

Array = Any  # This is a NumPy or CuPy array.
DType = numpy.dtype[Any]


def floating(dtype: DType, env: Env) -> DType:
    return numpy.exp.resolve_dtypes((dtype, None))[-1]


def widened(x: Array) -> Array:
    """Convert float16 to float32, since a float16 sum stops growing at 2,048 times its terms."""
    return x.astype("f4") if x.dtype.type is numpy.float16 else x


def broadcast(a: Shape, b: Shape, env: Env) -> Shape:
    if a == b:
        return a
    try:
        return numpy.broadcast_shapes(a, b)
    except ValueError:
        raise ValueError(f"the shapes {a} and {b} do not broadcast") from None


def unbroadcast(grad: Array, shape: Shape) -> Array:
    """Sum over the axes along which an input of this shape was repeated."""
    extra = grad.ndim - len(shape)
    axes = [
        axis for axis, size in enumerate(grad.shape) if axis < extra or size != shape[axis - extra]
    ]
    return widened(grad).sum(tuple(axes)).reshape(shape) if axes else grad
