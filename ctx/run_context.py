"""What a running op knows about its device."""

from __future__ import annotations

from typing import Any

import attrs
import numpy

from .aux_stream import SyncedGPUAuxStream
from .context import Context


@attrs.frozen
class RunContext:
    """Where an op is running. On a CPU context the streams are None."""

    ctx: Context
    stream: Any = None
    aux_stream: Any = None
    is_bulk: bool = False

    @property
    def xp(self) -> Any:
        """The array module of this device."""
        return numpy

    def get_ctx(self) -> Context:
        """The same as `ctx`."""
        return self.ctx

    def get_stream(self) -> Any:
        """The same as `stream`."""
        return self.stream

    def get_gpu_aux_stream(self) -> SyncedGPUAuxStream:
        """A context manager for work that may overlap the op's own stream."""
        return SyncedGPUAuxStream()
