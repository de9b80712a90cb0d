"""Makes spans from the events that begin and end them, by the Trace Event Format's rules."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from operator import attrgetter
from typing import NamedTuple

from .fields import Event, text_of, time_of
from .model import Spans, Trace
from .tracks import Tracks

NAMELESS = "span(s) without a name or a duration"
_SAME_TIME_US = 2


class Boundary(NamedTuple):
    time: float
    begins: bool
    name: str | None
    category: str
    process: str


class Pairs:
    def __init__(self, trace: Trace, tracks: Tracks) -> None:
        self._trace, self._tracks = trace, tracks
        self._by_track: defaultdict[int, list[Boundary]] = defaultdict(list)
        self._by_id: defaultdict[object, list[Boundary]] = defaultdict(list)

    def add(self, event: Event) -> None:
        phase, name = event["ph"], event.get("name")
        boundary = Boundary(
            time_of(event["ts"]),
            phase in "BbS",
            None if name is None else text_of(name),
            text_of(event.get("cat") or ""),
            text_of(event.get("pid")),
        )
        if phase in "BE":
            self._by_track[self._tracks.of(event)].append(boundary)
        else:
            self._by_id[phase in "SF", boundary.category, _identity(event)].append(boundary)

    def finish(self) -> None:
        spans, left_out = self._trace.spans, self._trace.left_out
        for track, boundaries in self._by_track.items():
            for begin, name, length in _pair(boundaries, left_out, is_async=False):
                spans.add_span(track, begin.time, length, name, begin.category)
        found = [
            span
            for boundaries in self._by_id.values()
            for span in _pair(boundaries, left_out, is_async=True)
        ]
        for begin, name, length in _without_copies(found, spans):
            track = self._tracks.number(begin.process, "async")
            spans.add_span(track, begin.time, length, name, begin.category)


Span = tuple[Boundary, str, float]  # These are its beginning, its name and its length.


def _identity(event: Event) -> tuple[str, str | None, str]:
    """Return an async event's scope, its process if the id is local to that process, and its id."""
    scope, ids = text_of(event.get("scope") or ""), event.get("id2")
    if ids is None:
        return scope, None, text_of(event.get("id"))
    if "local" in ids:
        return scope, text_of(event.get("pid")), text_of(ids["local"])
    return scope, None, text_of(ids["global"])


def _pair(boundaries: list[Boundary], left_out: Counter[str], is_async: bool) -> Iterator[Span]:
    """Match each end with the latest open span of its name, preferring a span of its own process.

    An end without a name closes a span of any name. So does an end on a thread, if no open span
    has its name.
    """
    boundaries.sort(key=attrgetter("time"))
    stacks: defaultdict[object, list[int]] = defaultdict(list)
    still_open: set[int] = set()
    for index, (time, begins, name, _, process) in enumerate(boundaries):
        keys: tuple[object, ...] = (name, None)
        if is_async:
            keys = ((name, process), name, (None, process), None)[: 4 if begins else 2]
        if begins:
            still_open.add(index)
            for key in keys:
                stacks[key].append(index)
            continue
        for key in keys:
            stack = stacks[key]
            while stack and stack[-1] not in still_open:
                stack.pop()
            if stack:
                still_open.remove(stack[-1])
                begin = boundaries[stack.pop()]
                if begin.name is None:
                    left_out[NAMELESS] += 1
                else:
                    yield begin, begin.name, time - begin.time
                break
        else:
            left_out["end(s) of a span that never began"] += 1
    left_out["span(s) that never ended"] += len(still_open)


def _without_copies(found: list[Span], spans: Spans) -> Iterator[Span]:
    """Leave out each async span that has the name, category and time of a span on a thread."""
    wanted = {(name, begin.category) for begin, name, _ in found}
    names, categories = list(spans.labels), list(spans.categories)
    originals: defaultdict[object, deque[tuple[float, float]]] = defaultdict(deque)
    columns = zip(spans.start, spans.length, spans.label, spans.category, strict=True)
    for start, length, label, category in sorted(columns) if found else ():
        if (key := (names[label], categories[category])) in wanted:
            originals[key].append((start, start + length))
    for span in sorted(found, key=lambda span: (span[0].time, span[2])):
        begin, name, length = span
        start, end, queue = begin.time, begin.time + length, originals[name, begin.category]
        # MXNet writes each operator in both forms, and reads the clock anew for each.
        is_loose = begin.category == "operator"
        while queue and queue[0][1 if is_loose else 0] < start - _SAME_TIME_US:
            queue.popleft()
        if queue and (
            queue[0][0] <= end + _SAME_TIME_US
            if is_loose
            else max(abs(queue[0][0] - start), abs(queue[0][1] - end)) <= _SAME_TIME_US
        ):
            queue.popleft()
        else:
            yield span
