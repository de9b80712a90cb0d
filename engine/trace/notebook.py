"""What ``with engine.trace(path) as trace:`` gives, which a notebook shows as the report.

The page comes from running ``depengine trace report``. The engine then depends only on that public
command, and the memory for the analysis is not left in the notebook's process.
"""

from __future__ import annotations

import html
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

# A notebook stores each report in its own file, and the browser parses it on every load.
MOST_EVENTS_SHOWN = 100_000
MOST_BYTES_SHOWN = 10_000_000

# Without allow-same-origin, the report's script cannot reach the notebook's page or its server.
_FRAME = (
    '<iframe sandbox="allow-scripts" title="depengine trace report" '
    'style="width:100%;height:720px;border:0;resize:vertical" srcdoc="{}"></iframe>'
)


class _NoReportError(Exception):
    """There is no report to show. The message says why, and is shown in the report's place."""


class Trace:
    """The result of a ``with engine.trace(path)`` block. A notebook shows it as the report."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._is_open = True
        self._events = 0
        self._version: tuple[int, ...] | None = None  # This identifies the file as it was written.
        self._frame: str | None = None

    @property
    def path(self) -> Path:
        """The absolute path of the file."""
        return self._path

    def __repr__(self) -> str:
        return f"<Trace {str(self._path)!r}{', still recording' if self._is_open else ''}>"

    def _repr_html_(self) -> str:
        try:
            if self._frame is None:
                self._frame = _FRAME.format(html.escape(self._page()))
        except (_NoReportError, OSError) as error:
            text = f"No report of {self._path}: {error}".encode(errors="replace").decode()
            return f"<pre>{html.escape(text)}</pre>"
        return self._frame

    def _end(self, events: int, is_written: bool) -> None:
        self._is_open, self._events = False, events
        self._version = _version_of(self._path) if is_written else None

    def _page(self) -> str:
        if self._is_open:
            raise _NoReportError("it is still being recorded. Show it after its `with` block.")
        if self._version is None:
            raise _NoReportError("the file could not be written.")
        if self._version != _version_of(self._path):
            raise _NoReportError("the file has been changed or removed since it was recorded.")
        if self._events > MOST_EVENTS_SHOWN:
            raise self._too_large(f"{MOST_EVENTS_SHOWN:,} events")
        with tempfile.TemporaryDirectory() as folder:
            page = Path(folder, "report.html")
            _write_report(self._path, page)
            if page.stat().st_size > MOST_BYTES_SHOWN:
                raise self._too_large(f"{MOST_BYTES_SHOWN / 1e6:g} MB")
            return page.read_text("utf-8")

    def _too_large(self, limit: str) -> _NoReportError:
        return _NoReportError(
            f"a notebook shows at most {limit}. To get the report as a file, run\n"
            f"depengine trace report {shlex.quote(str(self._path))} -o report.html"
        )


def _version_of(path: Path) -> tuple[int, ...] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _write_report(trace: Path, page: Path) -> None:
    result = subprocess.run(
        [sys.executable, "-P", "-m", "depengine", "trace", "report", trace, "-o", page],
        # A notebook may have found this package through a change to `sys.path`.
        env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, map(str, sys.path)))},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        check=False,
    )
    if result.returncode:
        raise _NoReportError(result.stderr.strip() or f"exit status {result.returncode}")
