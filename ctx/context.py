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
    """Names a device on which ops run and arrays live, such as ``cpu(0)`` or ``gpu(1)``.

    ``with context:`` makes it the default for this thread or async task. Making a context does not
    check that the device exists. An unknown `device_type` or a negative `device_id` raises
    `ValueError`, and a `device_id` that is not an integer raises `TypeError`.
    """

    device_type: DeviceType = attrs.field(converter=_device_type)
    device_id: int = attrs.field(default=0, converter=_device_id)

    @classmethod
    def cpu(cls, device_id: int = 0) -> Context:
        """Return a context for the host."""
        return cls(DeviceType.CPU, device_id)

    @classmethod
    def gpu(cls, device_id: int = 0) -> Context:
        """Return the context of the CUDA device with this number."""
        return cls(DeviceType.GPU, device_id)

    @classmethod
    def parse(cls, text: str) -> Context:
        """Return the context that `text` names, such as ``cpu``, ``gpu(0)`` or ``cuda:0``.

        The kinds are ``cpu``, ``cpu_pinned``, and ``gpu`` or ``cuda``, in any letter case. The
        number may be left out for device 0. Other text raises `ValueError`, and anything but a
        string raises `TypeError`.
        """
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
        """Return `device_type`."""
        return self.device_type

    def get_device_id(self) -> int:
        """Return `device_id`."""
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
# This set stays empty until some `with context:` block is entered. Until then, pushes need not
# read ENTERED, which is slow to read while it is unset.
ENTERED_ANY: set[bool] = set()
HOST = Context(DeviceType.CPU)


def cpu(device_id: int = 0) -> Context:
    """Return a context for the host."""
    return HOST if type(device_id) is int and not device_id else Context.cpu(device_id)


def gpu(device_id: int = 0) -> Context:
    """Return the context of the CUDA device with this number. The device need not exist."""
    return Context.gpu(device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Return a context for the host whose arrays are page-locked, for fast transfers to a GPU."""
    return Context(DeviceType.CPU_PINNED, device_id)


def current_context() -> Context:
    """Return the context of this thread's or async task's innermost ``with``, or ``cpu(0)``."""
    entered = ENTERED.get()
    return HOST if entered is None else entered.context


def as_context(ctx: Context | str | None) -> Context:
    """Return the context that a user's ``ctx=`` argument names. None means the current one."""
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
