"""Sorts Chrome trace events into a `Trace`, whichever program wrote them and in whatever order."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Callable
from math import isfinite

import numpy

from .fields import MALFORMED, Event, index_of, text_of, time_of
from .model import Trace, Wait
from .ops import OpCollector
from .pairing import NAMELESS, Pairs
from .tracks import Tracks

_FLOWS = "flow event(s)"
_UNUSED = {
    **dict.fromkeys("NOD", "object event(s)"),
    **dict.fromkeys("vV", "memory dump(s)"),
    **dict.fromkeys("()", "context event(s)"),
    "P": "stack sample(s)",
    "c": "clock sync event(s)",
}


class Collector:
    def __init__(self) -> None:
        self.trace = Trace()
        self._tracks = Tracks(self.trace.tracks)
        self.ops = OpCollector(self.trace, self._tracks)
        self.arrows = 0  # depengine's own flow events only repeat the ops' predecessors.
        self._pairs = Pairs(self.trace, self._tracks)
        self._op_events: list[Event] = []
        self._has_odd_ops = False
        self._series: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self._handlers: dict[str, Callable[[Event], None]] = {
            "X": self._add_slice,
            "C": self._add_counter,
            "M": self._tracks.add_metadata,
            **dict.fromkeys("BEbeSF", self._pairs.add),
            **dict.fromkeys("iIRnTp", self._add_mark),
            **dict.fromkeys("stf", self._add_flow),
        }

    def add(self, events: list[Event]) -> None:
        for event in events:
            try:
                self._handlers.get(event["ph"], self._leave_out)(event)
            except MALFORMED:
                self.trace.left_out["malformed event(s)"] += 1
        if self._op_events:
            self.ops.add_events(self._op_events)
            self._op_events.clear()

    def finish(self) -> Trace:
        trace = self.trace
        if trace.header is None:
            trace.left_out[_FLOWS] += self.arrows
        else:
            self.ops.is_damaged |= self._has_odd_ops
        self.ops.finish()
        self._pairs.finish()
        self._finish_counters()
        trace.track_names = self._tracks.names(with_process=trace.header is None)
        return trace

    def _add_slice(self, event: Event) -> None:
        category, args = event.get("cat"), event.get("args")
        is_ours = type(args) is dict and "engine" in args
        if category == "op":
            if is_ours and "after" in event["args"]:
                self._op_events.append(event)
                return
            self._has_odd_ops = True
        name, length = event.get("name"), event.get("dur")
        if name is None or length is None or (length := time_of(length)) < 0:
            self.trace.left_out[NAMELESS] += 1
            return
        track, start, name = self._tracks.of(event), time_of(event["ts"]), text_of(name)
        if category == "wait" and is_ours and "for" in event["args"]:
            self._add_wait(start, start + length, event["args"])
            self.trace.wait_slices.add(track, start, length, name)
        else:
            self.trace.spans.add_span(track, start, length, name, text_of(category or ""))

    def _add_wait(self, start: float, end: float, args: Event) -> None:
        awaited = None if args["for"] == "all" else list(map(index_of, args["for"]))
        wait = Wait(start, end, self.ops.actor(args), index_of(args["engine"]), awaited)
        self.trace.waits.append(wait)

    def _add_mark(self, event: Event) -> None:
        time, name, phase = time_of(event["ts"]), text_of(event["name"]), event["ph"]
        if phase in "Tp" and "step" in (args := event.get("args") or {}):
            name += f": {text_of(args['step'])}"
        thread = "async" if phase in "nTp" else event.get("tid")
        self.trace.marks.add(self._tracks.number(event.get("pid"), thread), time, 0, name)

    def _add_counter(self, event: Event) -> None:
        time, name, process = time_of(event["ts"]), text_of(event["name"]), event.get("pid")
        counter = f"{name}[{text_of(event['id'])}]" if "id" in event else name
        if not event["args"]:
            raise ValueError("it has no values")
        for key, value in event["args"].items():
            try:
                is_number = isfinite(value := float(value))
            except MALFORMED:
                is_number = False
            if is_number:
                series = counter if key in ("value", name) else f"{counter}: {key}"
                self._series[text_of(process), series].extend((time, value))
            else:
                self.trace.left_out["counter value(s) that are no finite numbers"] += 1

    def _add_flow(self, event: Event) -> None:
        if event.get("cat") == "edge":
            self.arrows += 1
        else:
            self.trace.left_out[_FLOWS] += 1

    def _leave_out(self, event: Event) -> None:
        self.trace.left_out[_UNUSED.get(event["ph"], "event(s) of an unknown type")] += 1

    def _finish_counters(self) -> None:
        """Sort each counter by time. If several processes have counters, name the process too."""
        processes = self._tracks.process_names({process for process, _ in self._series})
        for (process, series), numbers in self._series.items():
            points = numpy.reshape(numbers, (-1, 2))
            times, values = points[points[:, 0].argsort(kind="stable")].T
            name = f"{processes[process]}: {series}" if len(processes) > 1 else series
            self.trace.counters[name] = array("d", times.tobytes()), array("d", values.tobytes())
