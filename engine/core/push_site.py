"""Finds an op's *push site*, which is the line of the user's code that pushed it."""

from __future__ import annotations

from typing import Any

from ..runtime.cpython import code_of_frame, innermost_frame, last_instruction
from ..runtime.warn import is_ours
from .spec import OpSpec
from .thread_state import ThreadState


def note_push_site(spec: OpSpec, thread: ThreadState) -> None:
    """Store in `spec` the position of the innermost frame that is outside this library."""
    frame: Any = innermost_frame()
    if frame is None:
        return
    code = code_of_frame(frame)
    if code is not thread.user_code:
        while frame.f_back is not None and (is_ours(frame) or _submits_for_caller(frame)):
            frame = frame.f_back
        code = thread.user_code = frame.f_code
    spec.code, spec.lasti = code, last_instruction(frame)


def _submits_for_caller(frame: Any) -> bool:
    """Whether this is ``Executor.map`` or ``run_in_executor``, whose caller is the useful site."""
    module, function = frame.f_globals.get("__name__"), frame.f_code.co_qualname
    if module == "concurrent.futures._base":
        return bool(function.startswith("Executor.map"))
    return bool(module == "asyncio.base_events" and function.endswith(".run_in_executor"))
