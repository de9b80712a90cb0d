"""Runs ops in parallel, with the result of running them in order."""

from .ctx import (
    Context,
    DeviceError,
    DeviceType,
    DevMask,
    EngineError,
    Resource,
    ResourceRequest,
    RunContext,
    SyncedGPUAuxStream,
    cpu,
    cpu_pinned,
    current_context,
    empty,
    gpu,
    num_gpus,
)
from .engine import (
    COMPILED,
    DeadlockError,
    DependencyError,
    Engine,
    FnProperty,
    Op,
    OpContext,
    Var,
)

__all__ = [
    "COMPILED",
    # When an op runs
    "Engine",
    "FnProperty",
    "Op",
    "OpContext",
    "Var",
    # Where an op runs
    "Context",
    "DevMask",
    "DeviceType",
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
    # Errors
    "DeadlockError",
    "DependencyError",
    "DeviceError",
    "EngineError",
]
