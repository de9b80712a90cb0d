"""Shows a progress bar in a notebook, a terminal or a log."""

from __future__ import annotations

import io
import sys
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rich.console import Console

from .terminal import LAST_LINE, is_terminal

if TYPE_CHECKING:
    from .bar import Bar

_NOTEBOOK_COLUMNS = 90
_HTML = '<pre style="font-family:monospace;white-space:pre;margin:0">{code}</pre>'


class Display:
    """Writes only the last state, as one line of plain text. Subclasses show every state."""

    is_live = False

    def open(self, bar: Bar) -> None:
        """Show the first state."""

    def update(self, bar: Bar) -> None:
        """Replace the state that is being shown."""

    def close(self, bar: Bar) -> None:
        # A stream that is missing, closed or full must not change how the wait ends.
        with suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(f"{bar}\n")
            sys.stderr.flush()


class TerminalDisplay(Display):
    """Keeps the bar on the terminal's last line.

    rich's own live display is not used, because it rewraps what ops print and sends it to stderr.
    """

    is_live = True

    def __init__(self) -> None:
        self._console = Console(file=sys.stderr, force_terminal=True, force_jupyter=False)

    def open(self, bar: Bar) -> None:
        self.update(bar)

    def update(self, bar: Bar) -> None:
        LAST_LINE.draw(self, self._render(bar), self._console.width)

    def close(self, bar: Bar) -> None:
        text = ""
        try:
            text = self._render(bar)
        finally:
            LAST_LINE.release(self, text)

    def _render(self, bar: Bar) -> str:
        with self._console.capture() as capture:
            self._console.print(bar)
        return capture.get().partition("\n")[0]


class NotebookDisplay(Display):
    """Updates one output of the cell, which needs no widgets."""

    is_live = True

    def __init__(self) -> None:
        self._handle: Any = import_module("IPython.display").DisplayHandle()

    def open(self, bar: Bar) -> None:
        self._handle.display(_bundle(bar), raw=True)

    def update(self, bar: Bar) -> None:
        self._handle.update(_bundle(bar), raw=True)

    def close(self, bar: Bar) -> None:
        self.update(bar)


def _bundle(bar: Bar) -> dict[str, str]:
    console = Console(
        file=io.StringIO(),
        width=_NOTEBOOK_COLUMNS,
        record=True,
        color_system="truecolor",
        force_jupyter=False,
    )
    console.print(bar)
    html = console.export_html(code_format=_HTML, inline_styles=True)
    return {"text/plain": str(bar), "text/html": html}


def choose_display() -> Display:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return NotebookDisplay()
    return TerminalDisplay() if is_terminal(sys.stderr) else Display()
