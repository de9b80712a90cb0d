"""Checks an engine's arguments, and fills in the rest from the environment."""

from __future__ import annotations

import enum
import operator
import os
import sys
from typing import TYPE_CHECKING, Any, Literal, SupportsIndex, TypedDict, cast, get_args

import attrs

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..ctx import Context, ResourceRequest

Mode = Literal["threaded", "serial", "shuffle"]


class FnProperty(enum.Enum):
    """Says which workers or which GPU stream should run an op."""

    __module__ = "depengine"

    NORMAL = enum.auto()
    PRIORITIZED = enum.auto()
    COPY_TO_GPU = enum.auto()
    COPY_FROM_GPU = enum.auto()


class PushOptions(TypedDict, total=False):
    reads: Any
    writes: Any
    overwrites: Any
    ctx: Context | str | None
    priority: int
    prop: FnProperty
    name: str | None
    requests: ResourceRequest | Iterable[ResourceRequest]
    is_train: bool
    need_grad: bool
    no_skip: bool


def integer(value: SupportsIndex, argument: str, at_least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be an integer, not {value!r}")
    number = operator.index(value)
    if number < at_least:
        raise ValueError(f"{argument} must be at least {at_least}, not {number}")
    return number


def check_client(client: Any) -> None:
    is_client = isinstance(client, getattr(sys.modules.get("distributed"), "Client", ()))
    if not is_client or client.asynchronous:
        raise TypeError(f"cluster must be a blocking distributed.Client, not {client!r}")
    if client.status != "running":
        raise ValueError(f"cluster: the client is {client.status}")


def usable_cpus() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _workers(workers: int | None) -> int:
    if workers is not None:
        return integer(workers, "workers", 1)
    text = os.environ.get("DEPENGINE_WORKERS", "").strip()
    if not text:
        return usable_cpus()
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"DEPENGINE_WORKERS must be a whole number from 1 up, not {text!r}")
    return int(text)


def _mode(mode: str | None) -> Mode:
    source = "mode"
    if mode is None:
        source = "DEPENGINE_MODE"
        mode = os.environ.get(source, "").strip() or "threaded"
    name = str(mode).strip().lower()
    if name not in get_args(Mode):
        raise ValueError(f"{source} must be 'threaded', 'serial' or 'shuffle', not {mode!r}")
    return cast("Mode", name)


def _max_pending(value: int | None) -> int | None:
    return None if value is None else integer(value, "max_pending", 1)


def _blas_threads(value: int | None) -> int | None:
    return None if value is None else integer(value, "blas_threads", 1)


def _gpu_streams(value: int) -> int:
    return integer(value, "gpu_streams", 1)


def _check(value: bool | None) -> bool:
    if value is not None:
        return bool(value)
    text = os.environ.get("DEPENGINE_CHECK", "").strip()
    if text.lower() not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ValueError(f"DEPENGINE_CHECK must be 1 or 0, not {text!r}")
    return text.lower() in ("1", "true", "yes", "on")


def _seed(value: int | None) -> int:
    return int.from_bytes(os.urandom(8)) if value is None else integer(value, "seed", 0)


@attrs.frozen(kw_only=True)
class Settings:
    workers: int = attrs.field(converter=_workers)
    mode: Mode = attrs.field(converter=_mode)
    max_pending: int | None = attrs.field(converter=_max_pending)
    blas_threads: int | None = attrs.field(converter=_blas_threads)
    gpu_streams: int = attrs.field(converter=_gpu_streams)
    seed: int = attrs.field(converter=_seed)
    check: bool = attrs.field(converter=_check)
