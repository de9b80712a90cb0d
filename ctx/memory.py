"""Allocates arrays on any context."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy

from .context import Context, DeviceType, as_context
from .devices import Device

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import DTypeLike


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, ctx: Context | str | None = None
) -> Any:
    """An uninitialised array: CuPy's on a GPU, else NumPy's, page-locked for ``cpu_pinned``."""
    context = as_context(ctx)
    if context.device_type is DeviceType.CPU:
        return numpy.empty(shape, dtype)
    device = Device(context)
    with device.selected:
        if context.device_type is DeviceType.GPU:
            return device.cupy.empty(shape, dtype)
        import cupyx

        return cupyx.empty_pinned(shape, dtype)
