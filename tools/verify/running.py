"""Runs the script in a subprocess, with the same input and environment every time."""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import IO, TYPE_CHECKING

from ...engine.verify.log import SERIAL
from .records import Run

if TYPE_CHECKING:
    from collections.abc import Callable
    from pathlib import Path

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 2
_STDERR_BYTES, _STDERR_LINES = 8192, 12
# With these, glibc gives zeros to libraries that do not allocate through NumPy.
_ZEROED_MALLOC = "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0"


class Runner:
    def __init__(self, command: list[str], folder: Path, timeout: float | None) -> None:
        self._command, self._folder, self._timeout = command, folder, timeout
        self._runs, self._serial_seconds = 0, 0.0
        self._input = folder / "stdin"
        self._input.touch()
        self._has_all_input = sys.stdin is None or os.isatty(0)  # Nobody would see a prompt.
        self._environment = environment = dict(os.environ)
        environment.pop("DEPENGINE_TRACE", None)
        environment.setdefault("GLIBC_TUNABLES", _ZEROED_MALLOC)
        if not environment.get("PYTHONHASHSEED", "").isdecimal():
            environment["PYTHONHASHSEED"] = "0"

    def run(self, seed: int, on_progress: Callable[[int], None]) -> Run:
        self._runs += 1
        run, errors = Run(self._folder / f"{self._runs}.log", seed), self._folder / "stderr"
        run.path.touch()
        timeout = self._timeout
        if timeout is None and seed != SERIAL:
            timeout = 60 + 20 * self._serial_seconds
        patience = 1 + 2 * self._serial_seconds
        python = [sys.executable, "-P", "-m", f"{__package__}.child"]
        command = [*python, str(run.path), str(seed), str(patience), *self._command]
        start, is_over = time.monotonic(), threading.Event()
        with errors.open("wb") as stderr:
            child = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=stderr,
                env=self._environment,
                start_new_session=True,  # This lets `_stop` end its child processes too.
            )
        feeder = threading.Thread(target=self._feed, args=(child.stdin, is_over), daemon=True)
        try:
            feeder.start()
            while child.poll() is None and not run.problem:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_POLL_SECONDS)
                run.read_more()
                on_progress(run.count_ops())
                run.seconds = time.monotonic() - start
                if timeout is not None and run.seconds > timeout and child.poll() is None:
                    run.problem = f"did not end within {timeout:.3g} s"
        finally:
            is_over.set()
            _stop(child)
        feeder.join(_GRACE_SECONDS)
        run.read_more()
        if seed == SERIAL:
            self._serial_seconds = max(self._serial_seconds, run.seconds)
        if (status := child.returncode) and not run.problem:
            run.problem = f"exited with status {status}"
            if status < 0:
                run.problem = f"was ended by signal {-status}"
            run.stderr = _last_lines(errors)
        return run

    def _feed(self, pipe: IO[bytes], is_over: threading.Event) -> None:
        """Give the script the input that earlier runs got, and then whatever else arrives."""
        with suppress(OSError), pipe, self._input.open("r+b", 0) as saved:
            while not is_over.is_set():
                data = saved.read(65536)
                if not data and self._has_all_input:
                    return
                if not data and select.select([0], [], [], _POLL_SECONDS)[0]:
                    saved.write(data := os.read(0, 65536))
                    self._has_all_input = not data
                pipe.write(data)
                pipe.flush()


def _stop(child: subprocess.Popen[bytes]) -> None:
    """Give a script that is still running the chance to clean up, as after Ctrl-C."""
    if child.poll() is not None:
        return
    try:
        with suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(child.pid, signal.SIGINT)
            child.wait(_GRACE_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def _last_lines(path: Path) -> list[str]:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _STDERR_BYTES))
        return file.read().decode(errors="replace").splitlines()[-_STDERR_LINES:]
