"""Shows on stderr which run is under way, and how far it has come."""

from __future__ import annotations

import sys
import time
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

_SECONDS_PER_LINE = 10  # A log that is not a terminal gets a line this often.


@contextmanager
def showing(title: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Show a run's progress, and yield a function to call with the number of ops so far."""
    console = Console(stderr=True)
    if not console.is_terminal:
        print(title, file=sys.stderr, flush=True)
    columns = TextColumn(title), BarColumn(), TextColumn("{task.completed:,} ops")
    with Progress(
        *columns,
        TimeElapsedColumn(),
        console=console,
        transient=True,
        disable=not console.is_terminal,
    ) as progress:
        task, shown = progress.add_task("", total=total), time.monotonic()

        def update(ops: int) -> None:
            nonlocal shown
            progress.update(task, completed=ops)
            if not console.is_terminal and time.monotonic() - shown >= _SECONDS_PER_LINE:
                shown = time.monotonic()
                of_total = f" of {total:,}" if total else ""
                print(f"  {ops:,}{of_total} ops", file=sys.stderr, flush=True)

        yield update
