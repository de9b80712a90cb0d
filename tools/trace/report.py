"""``depengine trace report``: one page that needs nothing else."""

from __future__ import annotations

import html
import json
from importlib.resources import files
from string import Template
from typing import Any

import numpy

from .analysis import Analysis
from .model import HAZARDS, Slices
from .text import printable


def _shown(value: Any) -> Any:
    """A control character in a name could hide or reverse the text around it."""
    if isinstance(value, dict):
        return {key: _shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shown, value))
    return printable(value) if isinstance(value, str) else value


def render(analysis: Analysis, summary: dict[str, Any], title: str) -> str:
    trace, began = analysis.trace, analysis.began
    ops, edges = trace.ops, trace.edges

    def times(values: Any, zero: float = 0.0) -> list[float]:
        """What is unknown becomes -1."""
        return numpy.nan_to_num(numpy.subtract(values, zero).round(3), nan=-1).tolist()  # type: ignore[no-any-return]

    def columns(slices: Slices) -> dict[str, Any]:
        return {
            "track": slices.track.tolist(),
            "start": times(slices.start, began),
            "length": times(slices.length),
            "label": slices.label.tolist(),
            "labels": [{"name": name} for name in _shown(list(slices.labels))],
        }

    data = {
        "summary": _shown({**summary, "critical_path": None}),
        "tracks": _shown(trace.track_names),
        "spans": columns(trace.spans),
        "waits": columns(trace.wait_slices),
        "marks": columns(trace.marks),
        "ops": {
            **columns(ops),
            "labels": [_shown(kind._asdict()) for kind in analysis.kinds],
            "push": times(ops.push, began),
            "ready": times(ops.ready, began),
            "cpu": times(ops.cpu),
            "errors": _shown(ops.errors),
        },
        "edges": {
            "source": edges.source.tolist(),
            "target": edges.target.tolist(),
            "reason": edges.reason.tolist(),
            "reasons": [
                f"{HAZARDS[hazard]} on {printable(name)}" for hazard, name in edges.reasons
            ],
        },
        "critical": [link.op for link in analysis.critical_path],
    }

    def asset(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    return Template(asset("report.html")).substitute(
        title=html.escape(printable(title)),
        style=asset("report.css"),
        script=asset("timeline.js") + asset("report.js"),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
