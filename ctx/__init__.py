"""Where an op runs: contexts, streams and resources."""

from .context import Context, DeviceType, DevMask, cpu, cpu_pinned, current_context, gpu
from .cuda.aux_stream import SyncedGPUAuxStream
from .cuda.devices import num_gpus
from .errors import DeviceError, EngineError
from .memory import empty
from .resources import Resource, ResourceRequest
from .run_context import RunContext

__all__ = [
    "Context",
    "DevMask",
    "DeviceError",
    "DeviceType",
    "EngineError",
    "Resource",
    "ResourceRequest",
    "RunContext",
    "SyncedGPUAuxStream",
    "cpu",
    "cpu_pinned",
    "current_context",
    "empty",
    "gpu",
    "num_gpus",
]
