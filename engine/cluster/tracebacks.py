"""Turns a traceback into a flat list and back, since pickling a deep one would recurse too far."""

from __future__ import annotations

from traceback import walk_tb
from types import TracebackType
from typing import Any

from tblib import Traceback

Frames = list[dict[str, Any]]  # Each is a traceback of one frame, in tblib's format.


def frames_of(error: BaseException) -> Frames:
    traceback = vars(BaseException)["__traceback__"].__get__(error)  # A subclass may override it.
    return [
        {
            "tb_frame": {
                "f_globals": {"__name__": str(frame.f_globals.get("__name__"))},
                "f_code": {
                    "co_filename": frame.f_code.co_filename,
                    "co_name": frame.f_code.co_name,
                },
                "f_lineno": line or 0,
            },
            "tb_lineno": line or 0,
            "tb_next": None,
        }
        for frame, line in walk_tb(traceback)
    ]


def traceback_of(frames: Frames) -> TracebackType | None:
    inner = None
    for frame in reversed(frames):
        outer = Traceback.from_dict(frame).as_traceback()
        outer.tb_next, inner = inner, outer
    return inner
