"""What each op asks of the interpreter. Compiled, that goes straight to its C API."""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

import sys
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context
    from types import CodeType, FrameType

_IN_C = not __file__.endswith((".py", ".pyc"))


def code_of_function(function: Callable[..., Any]) -> CodeType:
    return function_code(function) if _IN_C else function.__code__


def name_of_function(function: Callable[..., Any]) -> str:
    return function_name(function) if _IN_C else function.__name__


def innermost_frame() -> FrameType | None:
    """None when called straight from C, as an atexit hook or a thread's target may be."""
    return current_frame() if _IN_C else sys._getframe(1)


def code_of_frame(frame: FrameType) -> CodeType:
    return frame_code(frame) if _IN_C else frame.f_code


def last_instruction(frame: FrameType) -> int:
    return frame_lasti(frame) if _IN_C else frame.f_lasti


def copy_of_current_context() -> Context:
    return PyContext_CopyCurrent() if _IN_C else copy_context()


def copy_of(context: Any) -> Context:
    return PyContext_Copy(context) if _IN_C else context.copy()  # type: ignore[no-any-return]


def are_twins(context: Context, other: Context) -> bool:
    """Whether both are known to hold the same mapping. ``==`` would run the user's code."""
    return have_same_sole_referent(context, other) if _IN_C else False


def run_in(context: Context, fn: Callable[..., Any], first: object, rest: tuple[Any, ...]) -> Any:
    if not _IN_C:
        return context.run(fn, first, *rest)
    PyContext_Enter(context)
    try:
        return fn(first, *rest) if rest else fn(first)
    finally:
        PyContext_Exit(context)


def spin_until_set(flag: bytearray, ns: int, grace: int) -> None:
    """Stay awake, without the GIL, until `flag[0]` is set or `ns` pass, and then `grace` more."""
    if _IN_C:
        spin(flag, ns, grace)


def run_signal_handlers() -> None:
    """The interpreter does this between statements, but compiled code does not."""
    if _IN_C:
        PyErr_CheckSignals()
