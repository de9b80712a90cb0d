"""``depengine trace summary``: the figures and findings, as JSON or for a terminal."""

from __future__ import annotations

from collections import Counter
from operator import attrgetter
from typing import Any

import numpy
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from .analysis import Analysis
from .findings import Finding, find
from .text import duration, printable

_MOST_TRACKS = 24
_MOST_FAILURES = 10


def summarise(analysis: Analysis, sort: str = "total") -> dict[str, Any]:
    column = attrgetter("count" if sort == "count" else f"{sort}_us")
    rows = sorted(analysis.rows, key=lambda row: (-column(row), row.name))
    has_graph = analysis.trace.header is not None
    names, name_of = analysis.names
    graph = {
        "critical_path_us": analysis.critical_time,
        "critical_path": [names[name] for name in name_of[analysis.path.ops].tolist()],
        "predicted_wall_us": {str(workers): time for workers, time in analysis.predicted.items()},
        "states": analysis.states(),
        "workers": {"count": analysis.workers(), "busy_share": analysis.worker_share},
        "failures": _failures(analysis),
        "gil": _gil(analysis),
    }
    return {
        "ops": [row._asdict() for row in rows],
        "wall_us": analysis.wall,
        "work_us": analysis.work,
        **(graph if has_graph else dict.fromkeys(graph)),
        "tracks": [use._asdict() for use in analysis.uses],
        "findings": [_without_ops(finding) for finding in find(analysis)],
        "warnings": analysis.trace.warnings(),
    }


def _without_ops(finding: Finding) -> dict[str, Any]:
    return {key: value for key, value in finding._asdict().items() if key != "ops"}


def _failures(analysis: Analysis) -> list[dict[str, Any]]:
    """List the failed ops, with one entry for all that share a name, a line and an error."""
    counts: Counter[tuple[str, str | None, str]] = Counter()
    is_failed = numpy.asarray([kind.state == "failed" for kind in analysis.kinds], bool)
    for op in numpy.flatnonzero(is_failed[analysis.kind_of]).tolist():
        kind = analysis.kinds[analysis.kind_of[op]]
        error = analysis.trace.ops.errors.get(op, "").removeprefix("failed with ")
        counts[kind.name, kind.site, error] += 1
    return [
        {"name": name, "site": site, "error": error, "count": count}
        for (name, site, error), count in counts.items()
    ]


def _gil(analysis: Analysis) -> str:
    if analysis.program is not None and analysis.program.costs.is_measured:
        return "measured"
    return "absent" if (analysis.trace.header or {}).get("free_threaded") is True else "unknown"


def print_summary(summary: dict[str, Any], console: Console) -> None:
    def say(text: str, style: str = "") -> None:
        console.print(Text(printable(text), style), soft_wrap=not console.is_terminal)

    def table(first: str, *others: str) -> Table:
        numbers = [Column(title, justify="right", no_wrap=True) for title in others]
        return Table(Column(first, overflow="fold"), *numbers, box=None, pad_edge=False)

    if not summary["ops"] and not summary["states"]:
        say("The trace has no ops or spans.")
        return
    if failures := summary["failures"]:
        for failure in failures[:_MOST_FAILURES]:
            site = "" if failure["site"] is None else f" (pushed at {failure['site']})"
            often = "" if failure["count"] == 1 else f" {failure['count']:,} times"
            say(f"'{failure['name']}'{site} failed{often}: {failure['error']}", "bold red")
        if more := sum(failure["count"] for failure in failures[_MOST_FAILURES:]):
            say(f"{more:,} more op(s) failed.", "bold red")
        console.print()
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
    if workers := summary["workers"]:
        say(f"{workers['count']:,} worker(s), busy for {workers['busy_share']:.0%} of their time.")
    if predicted := summary["predicted_wall_us"]:
        times = [f"{duration(time)} on {workers}" for workers, time in predicted.items()]
        say(f"Predicted, with a core for each worker: {', '.join(times)} workers.")
        if summary["gil"] == "unknown":
            say("The GIL was not measured, so these predictions assume that no op holds it.")
    elif predicted is None:
        say("Another program wrote this trace, so it has no dependencies to analyse.")
    for finding in summary["findings"]:
        console.print()
        say(finding["text"])
        if finding["remedy"] is not None:
            console.print()
            for line in finding["remedy"].split("\n"):
                console.print(Text(printable(f"    {line}".rstrip()), "cyan"), soft_wrap=True)
