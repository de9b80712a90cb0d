"""Keeps a bar on the terminal's last line, below whatever the program prints."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

if TYPE_CHECKING:
    from collections.abc import Iterable

_ERASE = "\r\x1b[2K"


def is_terminal(stream: Any) -> bool:
    try:
        return bool(stream.isatty()) and os.environ.get("TERM") not in ("dumb", "unknown")
    except (AttributeError, ValueError):
        return False


class LastLine:
    """The terminal's last line, which one bar at a time owns.

    Other bars show only their last state. A bar fills the line, so output that bypasses
    `sys.stdout` and `sys.stderr` wraps to the next line.
    """

    def __init__(self) -> None:
        # These are never freed, since `print` on another thread holds no reference to its stream.
        self._proxies: dict[int, _Proxy] = {}
        self.reset()

    def reset(self) -> None:
        self._lock = threading.RLock()
        self._owner: object = None
        self._terminal: TextIO | None = None
        self._is_drawn = False
        self._is_mid_line = False  # The program has printed part of a line, which must stay.

    def draw(self, owner: object, text: str, columns: int) -> None:
        with self._lock:
            if self._owner is None:
                self._take(owner)
            if self._owner is owner and not self._is_mid_line:
                # A full line of spaces wraps only if the cursor's line already has text. The bar
                # then goes below that text, and does not erase it.
                start = "\r" if self._is_drawn else " " * columns + "\r"
                self._is_drawn = True
                _send(self._terminal, start + text)

    def release(self, owner: object, text: str) -> None:
        """Write `text` as an ordinary line, and give up the last line if `owner` has it."""
        with self._lock:
            try:
                self.write(sys.stderr, "\n" * self._is_mid_line + text + "\n")
            except (AttributeError, OSError, ValueError):
                pass  # A terminal that has gone must not change how the wait ends.
            finally:
                if self._owner is owner:
                    self._give_back()

    def write(self, stream: TextIO, text: str) -> int:
        with self._lock:
            if self._owner is None or not text:
                return stream.write(text)
            if self._is_drawn:
                self._is_drawn = False
                _send(self._terminal, _ERASE)
            written = stream.write(text)
            self._is_mid_line = not text.endswith("\n")
            stream.flush()
            return written

    def _take(self, owner: object) -> None:
        self._owner, self._terminal = owner, _unwrapped(sys.stderr)
        for name in ("stdout", "stderr"):
            stream = _unwrapped(getattr(sys, name))
            if is_terminal(stream):
                _send(stream, "")
                setattr(sys, name, self._proxies.setdefault(id(stream), _Proxy(stream)))

    def _give_back(self) -> None:
        self._owner, self._is_drawn, self._is_mid_line = None, False, False
        for name in ("stdout", "stderr"):
            setattr(sys, name, _unwrapped(getattr(sys, name)))


class _Proxy:
    """Stands in for a stream, and passes its text on unchanged once the bar is out of the way."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        return LAST_LINE.write(self._stream, text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _unwrapped(stream: Any) -> Any:
    return stream._stream if isinstance(stream, _Proxy) else stream


def _send(stream: TextIO | None, text: str) -> None:
    if stream is not None:
        with suppress(OSError, ValueError):
            stream.write(text)
            stream.flush()


LAST_LINE = LastLine()
# A forked child must not inherit the lock while a thread of the parent holds it.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=LAST_LINE.reset)
