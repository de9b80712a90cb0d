"""Products and quotients for backward passes, in which zero times anything is zero.

An element that is masked out thus has a zero gradient, even where another factor is infinite.
"""

from __future__ import annotations

from typing import Any

import numpy

from ..nans import may_have_nan
from .shared import Array, widened


def times(xp: Any, a: Array, b: Array) -> Array:
    with numpy.errstate(invalid="ignore"):
        product = widened(a) * b
    return xp.where((a == 0) | (b == 0), 0, product) if may_have_nan(xp, product) else product


def over(xp: Any, a: Array, b: Array) -> Array:
    with numpy.errstate(invalid="ignore"):
        quotient = widened(a) / b
    if not may_have_nan(xp, quotient):
        return quotient
    return xp.where((a == 0) | (abs(b) == numpy.inf), 0, quotient)


def matrix_times(xp: Any, a: Array, b: Array) -> Array:
    """Return ``a @ b``. A GPU skips the rule for zeros, which would slow every call there."""
    a, b = widened(a), widened(b)
    with numpy.errstate(invalid="ignore"):
        product = a @ b
    return _without_zero_terms(a, b) if xp is numpy and may_have_nan(xp, product) else product


def _without_zero_terms(a: Array, b: Array) -> Array:
    """Multiply the finite elements, and find the other terms by multiplying masks."""
    product = numpy.where(numpy.isfinite(a), a, 0) @ numpy.where(numpy.isfinite(b), b, 0)

    def has_infinite_term(a: Array, b: Array) -> Array:
        return _boolean_matmul(a == numpy.inf, b > 0) | _boolean_matmul(a > 0, b == numpy.inf)

    a, b = a * 1.0, b * 1.0  # Unsigned numbers cannot be negated.
    rises = has_infinite_term(a, b) | has_infinite_term(-a, -b)
    falls = has_infinite_term(a, -b) | has_infinite_term(-a, b)
    is_nan = (
        _boolean_matmul(numpy.isnan(a), b != 0)
        | _boolean_matmul(a != 0, numpy.isnan(b))
        | (rises & falls)
    )
    return numpy.select([is_nan, rises, falls], [numpy.nan, numpy.inf, -numpy.inf], product)


def _boolean_matmul(a: Array, b: Array) -> Array:
    """Multiply two boolean matrices. They are converted to floats so that BLAS does the work."""
    return a.astype("f4") @ b.astype("f4") > 0
