"""The time that each name took, and the time for which each track was busy."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

import numpy
from numpy import asarray, concatenate

from .model import Numbering, Trace
from .text import listed

# PyTorch's profiler puts these around the whole recording and around each step.
_PROFILERS_OWN = re.compile(r"PyTorch Profiler( \(\d+\))?|ProfilerStep#\d+")


class Row(NamedTuple):
    name: str
    count: int  # type: ignore[assignment]
    total_us: float
    min_us: float
    max_us: float
    mean_us: float
    where: str | None  # This is None in our own traces.


def rows_of(trace: Trace) -> list[Row]:
    """Return a row for each name of a span, or of an op that ran."""
    ops, spans, names = trace.ops, trace.spans, Numbering()
    kinds, kind_of = ops.kinds(), asarray(ops.label)
    ran = asarray([kind.ran for kind in kinds], bool)[kind_of]
    of_kind = asarray([names[kind.name] for kind in kinds], int)
    of_span = asarray([names[name] for name in spans.labels], int)
    named = concatenate([of_kind[kind_of[ran]], of_span[asarray(spans.label)]])
    lengths = concatenate([asarray(ops.length)[ran], spans.length])
    counts = numpy.bincount(named, minlength=len(names))
    totals = numpy.bincount(named, lengths, len(names))
    least, most = numpy.full(len(names), numpy.inf), numpy.zeros(len(names))
    numpy.minimum.at(least, named, lengths)
    numpy.maximum.at(most, named, lengths)
    columns = (array.tolist() for array in (counts, totals, least, most))
    places = _places(trace) if trace.header is None else {}
    return [
        Row(
            name,
            count,
            round(total, 3),
            round(low, 3),
            round(high, 3),
            total / count,
            places.get(name),
        )
        for name, count, total, low, high in zip(names, *columns, strict=True)
        if count
    ]


def covered_time(trace: Trace) -> numpy.typing.NDArray[Any]:
    """For each track, how long some span was open, other than a profiler's own."""
    spans = trace.spans
    is_work = asarray([not _is_profilers_own(trace, name) for name in spans.labels], bool)
    order = numpy.argsort(spans.start)
    covered, reached = [0.0] * len(trace.tracks), [-numpy.inf] * len(trace.tracks)
    for index in order[is_work[asarray(spans.label)[order]]].data:
        track, start, length = spans.track[index], spans.start[index], spans.length[index]
        if start + length > reached[track]:
            # Times since 1970 are too large to give a short length back by subtraction.
            covered[track] += length - max(reached[track] - start, 0)
            reached[track] = start + length
    return asarray(covered)


def _is_profilers_own(trace: Trace, name: str) -> bool:
    return trace.header is None and _PROFILERS_OWN.fullmatch(name) is not None


def _places(trace: Trace) -> dict[str, str]:
    """List the categories of each name's spans. A span without a category gives its track."""
    spans = trace.spans
    categories = list(spans.categories)
    found: list[set[str]] = [set() for _ in spans.labels]
    for label, category, track in set(zip(spans.label, spans.category, spans.track, strict=True)):
        found[label].add(categories[category] or trace.track_names[track])
    return {
        name: "profiler, not work" if _is_profilers_own(trace, name) else listed(sorted(places))
        for name, places in zip(spans.labels, found, strict=True)
    }
