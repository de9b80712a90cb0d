"""What each op asks of the interpreter. Compiled, that goes straight to its C API."""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

import gc
import sys
import threading
from contextvars import copy_context
from types import FunctionType
from typing import TYPE_CHECKING, Any
from weakref import getweakrefcount

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context, ContextVar
    from types import CodeType, FrameType

# A compiled function has a type of its own.
COMPILED: bool = type(lambda: None) is not FunctionType
INTERPRETED = not COMPILED  # The interpreted build also asserts the core's rules.
_IN_C = COMPILED  # Compiled, this copy is a C variable.
# Whether no other thread can run between two statements of compiled code that call nothing.
IS_ATOMIC: bool = HAS_GIL_BUILD if COMPILED else False

# The engine's own calls go less deep than these. The first includes an inline op or a callback.
_FRAMES_FOR_OPS, _FRAMES_FOR_LOCK = 64, 20

_local = threading.local()


def code_of_function(function: Callable[..., Any]) -> CodeType:
    return function_code(function) if _IN_C else function.__code__


def name_of_function(function: Callable[..., Any]) -> str:
    return function_name(function) if _IN_C else function.__name__


def has_weak_references(thing: object) -> bool:
    """The class of `thing` must declare ``__weakref__`` in its .pxd file."""
    return weak_list(thing) if _IN_C else getweakrefcount(thing) > 0


def value_of(variable: ContextVar[Any]) -> Any:
    """`variable` must have a default."""
    return context_value(variable) if _IN_C else variable.get()


def thread_locals() -> dict[str, Any]:
    """A dict that lives as long as this thread. Other extensions may use it too."""
    return thread_state_dict() if _IN_C else _local.__dict__


def flags_of_code(code: CodeType) -> int:
    return code_flags(code) if _IN_C else code.co_flags


def innermost_frame() -> FrameType | None:
    """None when called straight from C, as an atexit hook or a thread's target may be."""
    return current_frame() if _IN_C else sys._getframe(1)


def code_of_frame(frame: FrameType) -> CodeType:
    return frame_code(frame) if _IN_C else frame.f_code


def last_instruction(frame: FrameType) -> int:
    return frame_lasti(frame) if _IN_C else frame.f_lasti


def copy_of_current_context() -> Context:
    return PyContext_CopyCurrent() if _IN_C else copy_context()


def copy_of_context(context: Context) -> Context:
    return PyContext_Copy(context) if _IN_C else context.copy()


def address_of_array(array: Any) -> int:
    """The address of a NumPy array's first item."""
    address: int = ndarray_address(array) if _IN_C else array.__array_interface__["data"][0]
    return address


def simple_owner_of_array(array: Any, ndarray: type) -> object:
    """The plain array that owns this one's memory, or None if finding that takes a search."""
    return ndarray_owner(array, ndarray) if _IN_C else None


def run_in(context: Context, fn: Callable[..., Any], first: object, rest: tuple[Any, ...]) -> Any:
    if not _IN_C:
        return context.run(fn, first, *rest)
    PyContext_Enter(context)
    try:
        return fn(first, *rest) if rest else fn(first)
    finally:
        PyContext_Exit(context)


def call_in(context: Context, fn: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    if not _IN_C:
        return context.run(fn, *args)
    PyContext_Enter(context)
    try:
        return fn(*args)
    finally:
        PyContext_Exit(context)


def spin_until_set(flag: bytearray, ns: int) -> None:
    """Stay awake, without the GIL, until `flag[0]` is set or `ns` pass."""
    if _IN_C:
        spin(flag, ns)


def run_signal_handlers() -> None:
    """The interpreter runs them between statements, but compiled code has to ask."""
    if _IN_C:
        PyErr_CheckSignals()


def require_stack() -> int:
    """Make a RecursionError come now, before a call from the user has changed anything."""
    return 0 if _IN_C and has_frames_left(_FRAMES_FOR_OPS) else _descend(_FRAMES_FOR_OPS)


def require_stack_for_lock() -> int:
    """As `require_stack`, but for so little that the steps of a call which passed that pass too."""
    return 0 if _IN_C and has_frames_left(_FRAMES_FOR_LOCK) else _descend(_FRAMES_FOR_LOCK)


def _descend(frames: int) -> int:
    if _IN_C:
        raise RecursionError("maximum recursion depth exceeded while calling the engine")
    return _descend(frames - 1) if frames else 0


def memory_barrier() -> None:
    """Keep a later read of a C field from passing an earlier write, where there is no GIL."""
    if _IN_C:
        full_fence()


def pause_collector() -> bool:
    """Keep finalisers out of compiled code, and return whether to call `resume_collector`.

    Only Python 3.11 needs this, as it may collect at any allocation. No other thread sees the
    pause, since compiled code keeps the GIL.
    """
    return disable_collector() if _IN_C else False


def resume_collector() -> None:
    PyGC_Enable()


def pause_collector_for(fn: object) -> bool:
    """Keep finalisers out of a call of `fn`, and return whether to call `end_collector_pause`.

    From Python 3.12 only an interpreted `fn` needs this. Other threads may see the pause.
    """
    if _IN_C and may_collect_in(fn):
        add_long_pause()
        return True
    return False


def end_collector_pause() -> None:
    remove_long_pause()


def is_collector_enabled() -> bool:
    """What the program has chosen, though another thread may have paused the collector."""
    return is_enabled_outside_pauses() if _IN_C else gc.isenabled()


def make_immortal(thing: object) -> None:
    """Stop counting the references to a new object, on free-threaded Python.

    Compiled code may read a field twice as it takes a reference. If another thread assigns the
    field in between, one object is counted and another is used. Only immortal values survive that.
    """
    if _IN_C:
        set_immortal(thing)


def gc_untrack(thing: object) -> None:
    """Spare the collector an object that a pending op keeps alive anyway.

    Call `gc_track` before the op lets go of the object. An untracked list may be freed as it is.
    """
    if _IN_C and thing is not None:
        PyObject_GC_UnTrack(thing)


def gc_track(thing: object) -> None:
    if _IN_C and thing is not None and not PyObject_GC_IsTracked(thing):
        PyObject_GC_Track(thing)
