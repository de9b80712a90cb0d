"""Names for the places where an op can run."""

from __future__ import annotations

import enum
import operator
import re
from contextvars import ContextVar
from typing import NamedTuple

import attrs


class DeviceType(enum.IntEnum):
    """The kind of a `Context`."""

    CPU = 1
    GPU = 2
    CPU_PINNED = 3


class DevMask(enum.IntFlag):
    """The kind of processor behind a `Context`. Combine them with ``|``."""

    CPU = 1
    GPU = 2


_SPELLING = re.compile(
    r"\s* (cpu_pinned|cpu|gpu|cuda) \s* (?: \( \s* (\d+) \s* \) | : \s* (\d+) )? \s*",
    re.VERBOSE,
)


def _device_type(value: DeviceType | int) -> DeviceType:
    try:
        return DeviceType(value)
    except ValueError:
        raise ValueError(
            f"device_type must be a DeviceType, not {value!r}; for text, use Context.parse"
        ) from None


def _device_id(value: int) -> int:
    if not hasattr(value, "__index__"):
        raise TypeError(f"device_id must be an integer, not {value!r}")
    if value < 0:
        raise ValueError(f"device_id must be at least 0, not {value}")
    return operator.index(value)


@attrs.frozen(order=True, repr=False)
class Context:
    """A device. ``with context:`` makes it the default for this thread or task."""

    device_type: DeviceType = attrs.field(converter=_device_type)
    device_id: int = attrs.field(default=0, converter=_device_id)

    @classmethod
    def cpu(cls, device_id: int = 0) -> Context:
        """The host."""
        return cls(DeviceType.CPU, device_id)

    @classmethod
    def gpu(cls, device_id: int = 0) -> Context:
        """A CUDA device."""
        return cls(DeviceType.GPU, device_id)

    @classmethod
    def parse(cls, text: str) -> Context:
        """Read ``gpu(0)``, ``gpu:0``, ``cuda:0`` or a bare ``gpu``, in any letter case."""
        if not isinstance(text, str):
            raise TypeError(f"text must be a string such as 'gpu:0', not {text!r}")
        match = _SPELLING.fullmatch(text.lower())
        if match is None:
            raise ValueError(
                f"{text!r} is not a context; write 'cpu', 'cpu_pinned', 'gpu', 'gpu:1' or 'gpu(1)'"
            )
        kind = "gpu" if match[1] == "cuda" else match[1]
        return cls(DeviceType[kind.upper()], int(match[2] or match[3] or 0))

    @property
    def dev_mask(self) -> DevMask:
        """The processor that runs this context's ops."""
        return DevMask.GPU if self.device_type is DeviceType.GPU else DevMask.CPU

    def get_device_type(self) -> DeviceType:
        """The same as `device_type`."""
        return self.device_type

    def get_device_id(self) -> int:
        """The same as `device_id`."""
        return self.device_id

    def __repr__(self) -> str:
        return f"{self.device_type.name.lower()}({self.device_id})"

    def __enter__(self) -> Context:
        ENTERED_ANY.add(True)
        ENTERED.set(Entered(self, ENTERED.get()))
        return self

    def __exit__(self, *exc_info: object) -> None:
        entered = ENTERED.get()
        ENTERED.set(entered and entered.outer)


class Entered(NamedTuple):
    """A stack of ``with`` blocks. A Context is frozen and shared, so it cannot keep a token."""

    context: Context
    outer: Entered | None


ENTERED: ContextVar[Entered | None] = ContextVar("depengine.context", default=None)
# A context variable that is unset is slow to read, so pushes skip that while this is empty.
ENTERED_ANY: set[bool] = set()
HOST = Context(DeviceType.CPU)


def cpu(device_id: int = 0) -> Context:
    """The host."""
    return HOST if type(device_id) is int and not device_id else Context.cpu(device_id)


def gpu(device_id: int = 0) -> Context:
    """A CUDA device."""
    return Context.gpu(device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """The host, with page-locked memory for fast transfers."""
    return Context(DeviceType.CPU_PINNED, device_id)


def current_context() -> Context:
    """The innermost ``with context:`` of this thread or task, else ``cpu(0)``."""
    entered = ENTERED.get()
    return HOST if entered is None else entered.context


def as_context(ctx: Context | str | None) -> Context:
    """What a user's ``ctx=`` argument means."""
    if ctx is None:
        return current_context()
    if isinstance(ctx, Context):
        return ctx
    if not isinstance(ctx, str):
        raise TypeError(f"ctx must be a Context or a string such as 'gpu:0', not {ctx!r}")
    try:
        return Context.parse(ctx)
    except ValueError as error:
        raise ValueError(f"ctx: {error}") from None
