"""Calls into the interpreter that every op makes. The compiled build uses the C API for them."""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

import gc
import sys
import threading
from contextvars import copy_context
from types import FunctionType
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import getweakrefcount

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context, ContextVar
    from types import CodeType, FrameType

    T = TypeVar("T")

# A compiled function has a type of its own.
COMPILED: bool = type(lambda: None) is not FunctionType
INTERPRETED = not COMPILED  # The interpreted build also asserts the core's rules.
# This is true if no other thread can run between two compiled statements that call nothing.
IS_ATOMIC: bool = HAS_GIL_BUILD if COMPILED else False

# The engine's own calls need fewer frames than these. The first number also leaves room for an
# inline op or a callback.
_FRAMES_FOR_OPS, _FRAMES_FOR_LOCK = 64, 20

_local = threading.local()


def code_of_function(function: Callable[..., Any]) -> CodeType:
    return function_code(function) if COMPILED else function.__code__


def name_of_function(function: Callable[..., Any]) -> str:
    return function_name(function) if COMPILED else function.__name__


def has_weak_references(thing: object) -> bool:
    """Whether `thing` has weak references. Its class's .pxd must declare ``__weakref__``."""
    return weak_list(thing) if COMPILED else getweakrefcount(thing) > 0


def class_defines(cls: type, name: str) -> bool:
    """Whether `cls` or a base defines `name`. Unlike `hasattr`, this never asks a metaclass."""
    if COMPILED:
        return type_has(cls, name)  # type: ignore[no-any-return]
    for base in cls.__mro__:  # noqa: SIM110, as a C function cannot hold a generator.
        if name in vars(base):
            return True
    return False


def value_of(variable: ContextVar[T]) -> T:
    """Return the value of `variable`, which must have a default."""
    return context_value(variable) if COMPILED else variable.get()


def thread_locals() -> dict[str, Any]:
    """Return a dict that lives as long as this thread. Other extensions may use it too."""
    return thread_state_dict() if COMPILED else _local.__dict__


def flags_of_code(code: CodeType) -> int:
    return code_flags(code) if COMPILED else code.co_flags


def innermost_frame() -> FrameType | None:
    """Return the innermost Python frame.

    Return None if there is none, as when an atexit hook or a thread's target is compiled.
    """
    return current_frame() if COMPILED else sys._getframe(1)


def code_of_frame(frame: FrameType) -> CodeType:
    return frame_code(frame) if COMPILED else frame.f_code


def last_instruction(frame: FrameType) -> int:
    return frame_lasti(frame) if COMPILED else frame.f_lasti


def copy_of_current_context() -> Context:
    return PyContext_CopyCurrent() if COMPILED else copy_context()


def copy_of_context(context: Context) -> Context:
    return PyContext_Copy(context) if COMPILED else context.copy()


def identity(thing: object) -> int:
    return address_of(thing) if COMPILED else id(thing)


def thread_number() -> int:
    """Return a number that is unique to this thread for ever. Only compiled code may ask."""
    number: int = thread_state_id()
    return number


def run_in(context: Context, fn: Callable[..., Any], first: object, rest: tuple[Any, ...]) -> Any:
    if INTERPRETED:
        return context.run(fn, first, *rest)
    PyContext_Enter(context)
    try:
        return call_with_first(fn, first, rest)
    finally:
        PyContext_Exit(context)


def call_in(context: Context, fn: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if INTERPRETED:
        return context.run(fn, *args)
    PyContext_Enter(context)
    try:
        return fn(*args)
    finally:
        PyContext_Exit(context)


def enter_context(context: Context) -> None:
    """Enter `context`. Only compiled code can do this, and it must call `exit_context` later."""
    PyContext_Enter(context)


def exit_context(context: Context) -> None:
    PyContext_Exit(context)


def call_unpacking(fn: Callable[..., Any], args: list[Any]) -> Any:
    """Return ``fn(*args)``. The list is not copied, so `fn` must have no way to reach it."""
    return call_with_list(fn, args) if COMPILED else fn(*args)


def run_signal_handlers() -> None:
    """Run pending signal handlers. Compiled code, unlike interpreted code, has to ask for that."""
    if COMPILED:
        PyErr_CheckSignals()


def require_stack() -> int:
    """Raise RecursionError if little stack is left, before the user's call changes anything."""
    return 0 if COMPILED and has_frames_left(_FRAMES_FOR_OPS) else _descend(_FRAMES_FOR_OPS)


def require_stack_for_lock() -> int:
    """Do the same as `require_stack`, but ask for fewer frames.

    A call that has passed `require_stack` therefore passes this check in its inner steps too.
    """
    return 0 if COMPILED and has_frames_left(_FRAMES_FOR_LOCK) else _descend(_FRAMES_FOR_LOCK)


def _descend(frames: int) -> int:
    if COMPILED:
        raise RecursionError("maximum recursion depth exceeded while calling the engine")
    return _descend(frames - 1) if frames else 0


def memory_barrier() -> None:
    """Keep a later read of a C field from passing an earlier write, where there is no GIL."""
    if COMPILED:
        full_fence()


def pause_collector() -> bool:
    """Keep finalisers out of compiled code, and return whether to call `resume_collector`.

    Only Python 3.11 needs this, as it may collect at any allocation. No other thread sees the
    pause, since compiled code keeps the GIL.
    """
    return disable_collector() if COMPILED else False


def resume_collector() -> None:
    PyGC_Enable()


def pause_collector_for(fn: object) -> bool:
    """Keep finalisers out of a call of `fn`, and return whether to call `end_collector_pause`.

    From Python 3.12 only an interpreted `fn` needs this. Other threads may see the pause.
    """
    if COMPILED and may_collect_in(fn):
        add_long_pause()
        return True
    return False


def end_collector_pause() -> None:
    remove_long_pause()


def is_collector_enabled() -> bool:
    """Whether the program has the collector enabled, ignoring any pause by the engine."""
    return is_enabled_outside_pauses() if COMPILED else gc.isenabled()


def make_immortal(thing: object) -> None:
    """Stop counting the references to a new object, on free-threaded Python.

    Compiled code may read a field twice as it takes a reference. If another thread assigns the
    field in between, one object is counted and another is used. Only immortal values survive that.
    """
    if COMPILED:
        set_immortal(thing)


def gc_untrack(thing: object) -> None:
    """Hide an object from the collector, while a pending op keeps it alive anyway.

    Call `gc_track` before the op lets go of the object. Only a list may be freed while untracked.
    """
    if COMPILED and thing is not None:
        PyObject_GC_UnTrack(thing)


def gc_track(thing: object) -> None:
    if COMPILED and thing is not None and not PyObject_GC_IsTracked(thing):
        PyObject_GC_Track(thing)
