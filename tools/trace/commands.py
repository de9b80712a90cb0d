"""The ``depengine trace`` commands. Each function returns the command's exit status."""

from __future__ import annotations

import gc
import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import Progress

from .analysis import Analysis
from .model import TraceError
from .reading import read_trace
from .report import render
from .running import run_script
from .summary import print_summary, summarise
from .text import printable


def run(script: Path, arguments: list[str], output: Path) -> int:
    status, is_written = run_script(script, arguments, output)
    if not is_written:
        _warn("no trace was written: the script made no engine, or was killed")
        return status
    analysis, figures = _analyse(output)
    print(f"\nTrace written to {printable(str(output))}\n")
    print_summary(figures, Console())
    if lost := (analysis.trace.header or {}).get("unreported_failures"):
        _warn(f"{lost} failure(s) were never reported; end the script with de.wait()")
    return status or int(bool(lost))


def summary(file: Path, sort: str, as_json: bool) -> int:
    _, figures = _analyse(file, sort)
    if as_json:
        print(json.dumps(figures, indent=1))
    else:
        print_summary(figures, Console())
    return 0


def report(file: Path, output: Path) -> int:
    if output.exists() and output.samefile(file):
        raise OSError(0, "the report would replace the trace", str(output))
    output.write_text(render(*_analyse(file), title=file.name), "utf-8")
    return 0


def reporting_errors(command: Callable[..., int], **arguments: Any) -> int:
    try:
        return command(**arguments)
    except TraceError as error:
        cause = str(error)
    except MemoryError:
        cause = "there is not enough memory for this trace"
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    print(printable(f"depengine: {cause}"), file=sys.stderr)
    return 2


@contextmanager
def _without_gc() -> Iterator[None]:
    """Pause the collector, which is slow on the millions of short-lived objects of a parse."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_without_gc()
def _analyse(file: Path, sort: str = "total") -> tuple[Analysis, dict[str, Any]]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        step = progress.add_task("Reading", total=1)
        try:
            trace = read_trace(file, lambda share: progress.update(step, completed=0.7 * share))
            progress.update(step, description="Analysing", completed=0.7)
            analysis = Analysis(trace)
            progress.update(step, completed=0.9)
            figures = summarise(analysis, sort)
        except TraceError as error:
            raise TraceError(f"{file}: {error}") from None
    for warning in figures["warnings"]:
        _warn(warning)
    return analysis, figures


def _warn(text: str) -> None:
    print(f"depengine: warning: {text}", file=sys.stderr)
