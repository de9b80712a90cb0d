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
    """Where an op is running: its context and, on a GPU, its streams."""

    ctx: Context
    is_bulk: bool = False
    _call: GpuCall | None = attrs.field(default=None, repr=False)

    @property
    def stream(self) -> Any:
        """The op's CuPy stream, or None on a CPU context."""
        return self._call and self._call.pair.stream

    @property
    def aux_stream(self) -> Any:
        """The CuPy stream that `get_gpu_aux_stream` uses, or None on a CPU context."""
        return self._call and self._call.pair.aux_stream

    @property
    def xp(self) -> Any:
        """The array module of this device: NumPy or CuPy."""
        return load_cupy() if self.ctx.device_type is DeviceType.GPU else numpy

    def get_ctx(self) -> Context:
        """Return `ctx`."""
        return self.ctx

    def get_stream(self) -> Any:
        """Return `stream`."""
        return self.stream

    def get_gpu_aux_stream(self) -> SyncedGPUAuxStream:
        """Return a context manager for work that may run beside the work on the op's stream."""
        return SyncedGPUAuxStream(self._call)
