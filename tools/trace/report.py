"""``depengine trace report``: writes one self-contained HTML page."""

from __future__ import annotations

import html
import json
from collections import defaultdict
from importlib.resources import files
from string import Template
from typing import Any

import numpy
from numpy import asarray

from .analysis import Analysis
from .causes import Causes, holding_edges, skip_causes
from .findings import find
from .model import HAZARDS, Slices, Spans, Trace
from .text import printable

# The page runs these as one script, in this order.
_SCRIPTS = (
    "report_elements.js",
    "report_trace.js",
    "report_rows.js",
    "report_painter.js",
    "report_timeline.js",
    "report_details.js",
    "report_selection.js",
    "report_input.js",
    "report_summary.js",
    "report.js",
)


def render(analysis: Analysis, summary: dict[str, Any], title: str) -> str:
    trace, began = analysis.trace, analysis.began
    data = {
        "summary": _shown({**summary, "critical_path": None, "findings": None}),
        "findings": [
            {
                "text": printable(finding.text),
                # Code keeps its line breaks.
                "remedy": "\n".join(map(printable, (finding.remedy or "").split("\n"))),
                "ops": finding.ops,
            }
            for finding in find(analysis)
        ],
        "tracks": _shown(trace.track_names),
        "ops": _ops(trace, began),
        "spans": _spans(trace.spans, began),
        "waits": _named(trace.wait_slices, began),
        "marks": _named(trace.marks, began),
        "counters": [
            {"name": printable(name), "times": _times(times, began), "values": values.tolist()}
            for name, (times, values) in trace.counters.items()
        ],
        "edges": _edges(trace),
        "skips": _skips(trace),
        "critical": analysis.path.ops.tolist(),
    }
    return Template(_asset("report.html")).substitute(
        title=html.escape(printable(title)),
        style=_asset("report.css"),
        script="\n".join(map(_asset, _SCRIPTS)),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _asset(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8")


def _shown(value: Any) -> Any:
    """Escape control characters at any depth, since they could hide or reverse nearby text."""
    if isinstance(value, dict):
        return {_shown(key): _shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_shown, value))
    return printable(value) if isinstance(value, str) else value


def _times(values: Any, zero: float = 0.0) -> Any:
    """Return the times since `zero` as a list, with -1 for a time that is unknown."""
    return numpy.nan_to_num(numpy.subtract(values, zero).round(3), nan=-1).tolist()


def _columns(slices: Slices, began: float, label: Any, labels: list[Any]) -> dict[str, Any]:
    return {
        "track": slices.track.tolist(),
        "start": _times(slices.start, began),
        "length": _times(slices.length),
        "label": label.tolist(),
        "labels": _shown(labels),
    }


def _named(slices: Slices, began: float) -> dict[str, Any]:
    return _columns(slices, began, slices.label, [{"name": name} for name in slices.labels])


def _spans(spans: Spans, began: float) -> dict[str, Any]:
    """Return the spans' columns, with a label for each distinct pair of name and category."""
    names, categories = list(spans.labels), list(spans.categories)
    keys = asarray(spans.label) * len(categories) + asarray(spans.category)
    used, label = numpy.unique(keys, return_inverse=True)
    pairs = (divmod(key, len(categories)) for key in used.tolist())
    labels = [{"name": names[name], "category": categories[category]} for name, category in pairs]
    return _columns(spans, began, label, labels)


def _ops(trace: Trace, began: float) -> dict[str, Any]:
    """Return the ops' columns. `held` is an op's id minus that of the op that held it up, or 0."""
    ops = trace.ops
    return {
        **_columns(ops, began, ops.label, [kind._asdict() for kind in ops.kinds()]),
        "push": _times(ops.push, began),
        "ready": _times(ops.ready, began),
        "cpu": _times(ops.cpu),
        "gil": _times(ops.gil),
        "held": numpy.append(_distances(trace), 0)[holding_edges(trace)].tolist(),
        "errors": _shown(ops.errors),
    }


def _distances(trace: Trace) -> Any:
    """Return each edge's target minus its source, which takes fewer digits than the source."""
    return numpy.subtract(trace.edges.target, trace.edges.source)


def _edges(trace: Trace) -> dict[str, Any]:
    """The edges into op n are those from `first[n]` up to `first[n + 1]`."""
    edges, target = trace.edges, asarray(trace.edges.target)
    order = target.argsort(kind="stable")
    return {
        "first": target[order].searchsorted(numpy.arange(len(trace.ops) + 1)).tolist(),
        "distance": _distances(trace)[order].tolist(),
        "reason": asarray(edges.reason)[order].tolist(),
        "reasons": [f"{HAZARDS[hazard]} on {printable(name)}" for hazard, name in edges.reasons],
    }


def _skips(trace: Trace) -> list[dict[str, Any]]:
    groups: defaultdict[Causes, list[int]] = defaultdict(list)
    for op, causes in skip_causes(trace).items():
        groups[causes].append(op)
    return [{"causes": causes, "ops": ops} for causes, ops in groups.items()]
