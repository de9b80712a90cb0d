"""``depengine trace summary``: the figures and findings, as JSON or for a terminal."""

from __future__ import annotations

from operator import attrgetter
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .analysis import Analysis
from .findings import find
from .text import duration, printable

_MOST_TRACKS = 24


def summarise(analysis: Analysis, sort: str = "total") -> dict[str, Any]:
    column = attrgetter("count" if sort == "count" else f"{sort}_us")
    rows = sorted(analysis.rows, key=lambda row: (-column(row), row.name))
    has_graph = analysis.trace.header is not None
    graph = {
        "critical_path_us": analysis.critical_time,
        "critical_path": [analysis.name_of(link.op) for link in analysis.critical_path],
        "predicted_wall_us": {str(workers): time for workers, time in analysis.predicted.items()},
        "states": analysis.states(),
    }
    return {
        "ops": [row._asdict() for row in rows],
        "wall_us": analysis.wall,
        "work_us": analysis.work,
        **(graph if has_graph else dict.fromkeys(graph)),
        "tracks": [use._asdict() for use in analysis.uses],
        "findings": [finding._asdict() for finding in find(analysis)],
        "warnings": analysis.trace.warnings(),
    }


def print_summary(summary: dict[str, Any], console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    def table(first: str, *others: str) -> Table:
        numbers = [Column(title, justify="right", no_wrap=True) for title in others]
        return Table(Column(first, overflow="fold"), *numbers, box=None, pad_edge=False)

    if not summary["ops"] and not summary["states"]:
        say("The trace has no ops or spans.")
        return
    ops = table("op", "count", "total", "mean", "min", "max")
    if has_places := any(row["where"] for row in summary["ops"]):
        ops.add_column("where", overflow="fold")
    for row in summary["ops"]:
        times = [duration(row[f"{column}_us"]) for column in ("total", "mean", "min", "max")]
        where = [Text(printable(row["where"] or ""))] if has_places else []
        ops.add_row(Text(printable(row["name"])), f"{row['count']:,}", *times, *where)
    tracks = table("track", "busy", "use")
    for use in summary["tracks"][:_MOST_TRACKS]:
        tracks.add_row(
            Text(printable(use["name"])), duration(use["busy_us"]), f"{use['share']:.0%}"
        )
    if (more := len(summary["tracks"]) - _MOST_TRACKS) > 0:
        tracks.add_row(f"and {more:,} more")
    console.print(ops, "", tracks, "")

    states = [f"{count:,} {state}" for state, count in (summary["states"] or {}).items()]
    say(
        f"Wall time: {duration(summary['wall_us'])}."
        + (f" Ops: {', '.join(states)}." if states else "")
    )
    if predicted := summary["predicted_wall_us"]:
        times = [f"{duration(time)} on {workers}" for workers, time in predicted.items()]
        say(f"Predicted, with a core for each worker: {', '.join(times)}.")
    elif predicted is None:
        say("Another program wrote this trace, so it has no dependencies to analyse.")
    for finding in summary["findings"]:
        console.print()
        say(finding["text"])
