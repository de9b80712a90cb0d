"""One state of the progress bar, as text and as something that rich can draw."""

from __future__ import annotations

from datetime import timedelta

import attrs
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text


@attrs.frozen
class Bar:
    done: int
    left: int
    seconds: float
    is_last: bool = False

    def __str__(self) -> str:
        total = self.done + self.left
        percent = 100 * self.done // total if total else 100
        rate = self.done / self.seconds if self.seconds else 0.0
        if self.is_last:
            time = f"{'stopped after' if self.left else 'took'} {_clock(self.seconds)}"
        else:
            time = f"{_clock(self.left / rate) if rate else '-:--:--'} left"
        speed = f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"
        return f"{percent}%  {self.done:,}/{total:,} ops  {speed} ops/s  {time}"

    def __rich__(self) -> Table:
        row = Table.grid(padding=(0, 1), expand=True)
        row.add_column(ratio=1)
        row.add_column(no_wrap=True, overflow="crop")
        total = self.done + self.left
        row.add_row(ProgressBar(total or 1, self.done if total else 1), Text(str(self)))
        return row


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))
