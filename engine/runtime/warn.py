"""Warnings that point at the user's line, however many of the engine's frames lie between."""

from __future__ import annotations

import sys
import warnings
from typing import Any

_PACKAGE = __name__.partition(".")[0]


def warn_caller(message: str) -> None:
    frame: Any = sys._getframe()
    while frame.f_back is not None and is_ours(frame):
        frame = frame.f_back
    warnings.warn_explicit(message, RuntimeWarning, frame.f_code.co_filename, frame.f_lineno or 0)


def warn_at(site: str, message: str) -> None:
    """Warn at `site`, which is a file name, a colon and a line number."""
    file, _, line = site.rpartition(":")
    warnings.warn_explicit(message, RuntimeWarning, file, int(line))


def is_ours(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE
