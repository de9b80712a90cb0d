"""What a running op knows about its device."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import attrs
import numpy

from .context import Context, DeviceType
from .cuda.aux_stream import SyncedGPUAuxStream
from .cuda.devices import load_cupy

if TYPE_CHECKING:
    from .cuda.allocator import GpuCall


@attrs.frozen
class RunContext:
    """Where an op is running."""

    ctx: Context
    is_bulk: bool = False
    _call: GpuCall | None = attrs.field(default=None, repr=False)

    @property
    def stream(self) -> Any:
        """The op's CuPy stream, or None on a CPU context."""
        return self._call and self._call.pair.stream

    @property
    def aux_stream(self) -> Any:
        """The stream behind `get_gpu_aux_stream`, or None on a CPU context."""
        return self._call and self._call.pair.aux_stream

    @property
    def xp(self) -> Any:
        """The array module of this device: NumPy or CuPy."""
        return load_cupy() if self.ctx.device_type is DeviceType.GPU else numpy

    def get_ctx(self) -> Context:
        """The same as `ctx`."""
        return self.ctx

    def get_stream(self) -> Any:
        """The same as `stream`."""
        return self.stream

    def get_gpu_aux_stream(self) -> SyncedGPUAuxStream:
        """A context manager for work that may overlap the op's own stream."""
        return SyncedGPUAuxStream(self._call)
