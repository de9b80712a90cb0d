"""Sorts Chrome trace events into a `Trace`, whichever program wrote them and in whatever order."""

from __future__ import annotations

from array import array
from collections import defaultdict
from math import inf, isfinite, nan
from operator import itemgetter
from typing import Any

import numpy

from .model import HAZARDS, Trace, TraceError, Wait

_BAD_EVENT = (KeyError, TypeError, ValueError, OverflowError, AttributeError)
Boundary = tuple[float, bool, str | None]  # a time, whether a span begins there, and its name


class Collector:
    def __init__(self) -> None:
        self.trace = Trace()
        self._tracks: dict[object, int] = {}
        self._names: dict[object, str] = {}
        self._boundaries: defaultdict[int, list[Boundary]] = defaultdict(list)
        self._async_boundaries: defaultdict[Any, list[Boundary]] = defaultdict(list)
        self._points: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        self._ids = array("q")
        self._is_damaged = False

    def add(self, event: dict[str, Any]) -> None:
        phase = event["ph"]
        try:
            if phase == "X":
                self._add_slice(event)
            elif phase in ("B", "E"):
                self._boundaries[self._track(event)].append(_boundary(event, phase == "B"))
            elif phase in ("b", "e", "S", "F"):
                ids = (event.get("pid"), event.get("cat"), event.get("id", event.get("id2")))
                self._async_boundaries[tuple(map(str, ids))].append(_boundary(event, phase in "bS"))
            elif phase in ("i", "I"):
                self.trace.marks.add(self._track(event), _time(event), 0, str(event["name"]))
            elif phase == "C":
                for key, value in event["args"].items():
                    name = str(event["name"]) + ("" if key == "value" else f" {key}")
                    self._points[name].append((_time(event), float(value)))
            elif phase == "M" and event.get("name") == "thread_name":
                self._track(event)  # so that tracks keep the order in which they are named
                key = (str(event.get("pid")), str(event.get("tid")))
                self._names[key] = str(event["args"]["name"])
            elif phase == "M" and event.get("name") == "process_name":
                self._names[str(event.get("pid"))] = str(event["args"]["name"])
        except _BAD_EVENT:
            self.trace.left_out["malformed event(s)"] += 1

    def _track(self, event: dict[str, Any]) -> int:
        return self._track_of(event.get("pid"), event.get("tid"))

    def _track_of(self, process: object, thread: object) -> int:
        track = self._tracks.get((process, thread))
        if track is None:
            track = self._tracks[process, thread] = self.trace.tracks[str(process), str(thread)]
        return track

    def _add_slice(self, event: dict[str, Any]) -> None:
        name, length = event.get("name"), event.get("dur")
        if name is None or length is None or not 0 <= (length := float(length)) < inf:
            self.trace.left_out["span(s) without a name or a duration"] += 1
            return
        track, start, category = self._track(event), _time(event), event.get("cat")
        args = event.get("args")
        if category not in ("op", "wait") or type(args) is not dict or "engine" not in args:
            self.trace.spans.add_span(track, start, length, str(name), str(category or ""))
        elif category == "op" and "after" in args:
            try:
                self._add_op(track, start, length, str(name), args)
            except _BAD_EVENT:
                self._is_damaged = True
        elif category == "wait" and "for" in args:
            awaited = None if args["for"] == "all" else list(map(int, args["for"]))
            wait = Wait(start, start + length, self._actor(args), int(args["engine"]), awaited)
            self.trace.waits.append(wait)
            self.trace.wait_slices.add(track, start, length, str(name))
        else:
            self.trace.spans.add_span(track, start, length, str(name), str(category or ""))

    def _actor(self, args: dict[str, Any]) -> int:
        return int(args["parent"]) if "parent" in args else -1 - self._track_of(1, args["thread"])

    def _add_op(self, track: int, start: float, length: float, name: str, args: Any) -> None:
        ops, edges, ident = self.trace.ops, self.trace.edges, int(args["id"])
        ran, engine = args.get("ran", True), int(args["engine"])
        kind = (name, args["site"], args["lane"], args["ctx"], args["state"], ran, engine)
        ops.add(track, start, length if ran else 0, kind)
        self._ids.append(ident)
        ops.pusher.append(self._actor(args))
        ops.push.append(float(args["push"]))
        ops.ready.append(args.get("ready", nan))
        ops.cpu.append(args.get("cpu", nan))
        ops.gil.append(args.get("gil", nan))
        ops.priority.append(args.get("priority", 0))
        if "error" in args:
            ops.errors[ident] = str(args["error"])
        for source, hazard, variable, number in args["after"]:
            edges.source.append(source)
            edges.target.append(ident)
            edges.variable.append(number)
            edges.reason.append(edges.reasons[hazard, variable])

    def finish(self) -> Trace:
        trace = self.trace
        for track, boundaries in self._boundaries.items():
            for start, length, name in self._pair(boundaries):
                trace.spans.add_span(track, start, length, name, "")
        for series, points in self._points.items():
            times, values = zip(*sorted(points, key=itemgetter(0)), strict=True)
            trace.counters[series] = array("d", times), array("d", values)
        # MXNet writes each span twice, once in each form.
        repeated = set(trace.spans.labels)
        for (process, _, _), boundaries in self._async_boundaries.items():
            for start, length, name in self._pair(boundaries):
                if name not in repeated:
                    trace.spans.add_span(trace.tracks[process, "async"], start, length, name, "")
        for process, thread in trace.tracks:
            name = self._names.get((process, thread), f"thread {thread}")
            prefix = "" if trace.header else f"{self._names.get(process, f'process {process}')}: "
            trace.track_names.append(prefix + name)
        if self._is_damaged or not self._order_ops():
            raise TraceError("it is damaged: some of its ops are missing or malformed")
        return trace

    def _pair(self, boundaries: list[Boundary]) -> list[tuple[float, float, str]]:
        left_out, spans = self.trace.left_out, []
        begun: list[Boundary] = []
        for boundary in sorted(boundaries, key=itemgetter(0)):
            time, begins, name = boundary
            if begins:
                begun.append(boundary)
            elif not begun:
                left_out["end(s) of a span that never began"] += 1
            else:
                recent = range(len(begun) - 1, max(len(begun) - 100, 0) - 1, -1)
                start, _, name = begun.pop(next((i for i in recent if begun[i][2] == name), -1))
                if name is None:
                    left_out["span(s) without a name or a duration"] += 1
                else:
                    spans.append((start, time - start, name))
        left_out["span(s) that never ended"] += len(begun)
        return spans

    def _order_ops(self) -> bool:
        """Put each op at the place of its id. Returns whether they all make sense."""
        trace, count = self.trace, len(self._ids)
        order = numpy.argsort(self._ids)
        if not numpy.array_equal(numpy.asarray(self._ids)[order], numpy.arange(count)):
            return False
        for column in vars(trace.ops).values():
            if isinstance(column, array):
                numpy.asarray(column)[:] = numpy.asarray(column)[order]
        source, target = numpy.asarray(trace.edges.source), numpy.asarray(trace.edges.target)
        return bool(
            ((source >= 0) & (source < target)).all()
            and (numpy.asarray(trace.ops.pusher) < numpy.arange(count)).all()
            and all(hazard in HAZARDS for hazard, _ in trace.edges.reasons)
            and all(0 <= op < count for wait in trace.waits for op in wait.awaited or ())
            and all(wait.actor < count for wait in trace.waits)
        )


def _time(event: dict[str, Any]) -> float:
    time = float(event["ts"])
    if not isfinite(time):
        raise ValueError(time)
    return time


def _boundary(event: dict[str, Any], begins: bool) -> Boundary:
    name = event.get("name")
    return _time(event), begins, None if name is None else str(name)
