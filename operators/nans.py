"""Lets a gradient skip the repair of NaNs when it has none."""

from __future__ import annotations

from typing import Any

import numpy


def may_have_nan(xp: Any, x: Any) -> bool:
    """Say whether `x` may contain NaN. On a GPU it always may, as looking would stall the host."""
    return xp is not numpy or bool(numpy.isnan(x).any())
