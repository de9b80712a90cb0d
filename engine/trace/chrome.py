"""Writes a recording as Chrome trace-event JSON. docs/trace-format.md describes the file."""

from __future__ import annotations

import gzip
import json
import os
import secrets
import sysconfig
from collections import Counter
from functools import cache
from itertools import count, islice
from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import HOST
from ..core.spec import site_of
from ..settings import usable_cpus
from .arguments import written_kinds
from .gil_meter import GilMeter
from .hazards import Hazards
from .records import Note, Record, Wait
from .steps import with_steps
from .tracks import Tracks

if TYPE_CHECKING:
    from collections.abc import Iterator
    from pathlib import Path

    from ..core.thread_state import ThreadState
    from .recorder import EventLimit, Recorder

FORMAT_VERSION = 1
MOST_BYTES = 10**9  # This keeps the file below the largest size that the trace tool opens.
MOST_ARROWS = 250_000  # An op's own event lists all its predecessors regardless.
_MOST_ARROWS_TO_OP = 256
_COUNTER_POINTS = 10_000
_SHORTEST_NS = 10  # No slice is written shorter, so that an arrow can end inside any slice.
_HOST_NAME = str(HOST)


def write_trace(
    path: Path,
    began: int,
    limit: EventLimit,
    meter: GilMeter | None,
    recorders: list[Recorder],
    notes: list[Note],
) -> None:
    partial = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        zipped = path.suffix.lower() == ".gz"
        with gzip.open(partial, "wt", 1) if zipped else partial.open("w") as file:
            file.writelines(_Writer(began, limit, meter, recorders, notes).text())
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


class _Writer:
    def __init__(
        self,
        began: int,
        limit: EventLimit,
        meter: GilMeter | None,
        recorders: list[Recorder],
        notes: list[Note],
    ) -> None:
        self._recorders, self._thread_names = recorders, limit.threads
        self._meter = meter
        self._zero, self._now = began, perf_counter_ns()
        self._quote, self._site = cache(json.dumps), cache(site_of)
        self._tracks = Tracks()
        self._dropped = Counter(events=limit.dropped)
        engines = [with_steps(list(one.records), list(one.waits)) for one in recorders]
        self._records = [records for records, _ in engines]
        self._waits = [waits for _, waits in engines]
        self._notes = list(notes)
        self._ops = [op for records in self._records for op in records if not op.is_fence]
        self._ids = {op: ident for ident, op in enumerate(self._ops)}
        self._extents = [self._extent(op) for op in self._ops]
        self._placed: dict[
            int, int
        ] = {}  # This maps the `id()` of an op, wait or span to its track.
        self._arrows: list[tuple[int, int]] = []

    def text(self) -> Iterator[str]:
        recorders = self._recorders
        self._place_slices()
        header = {
            "format": "depengine",
            "version": FORMAT_VERSION,
            "length": (self._now - self._zero) / 1000,
            "cpus": usable_cpus(),
            "engines": [recorder.facts for recorder in recorders],
            "unreported_failures": sum(recorder.lost_failures for recorder in recorders),
            "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
            "written": written_kinds(self._ops),
        }
        if self._meter is not None and (times := self._meter.outside_ops()):
            self._meter.pool(self._ops)
            header["gil"] = {self._thread(thread): pair for thread, pair in times.items()}
        yield f'{{"otherData":{json.dumps(header)},"traceEvents":[\n'
        yield '{"ph":"M","pid":1,"name":"process_name","args":{"name":"depengine"}}'
        size = 0
        for event in self._events():
            size += len(event) + 2
            if size > MOST_BYTES:
                self._dropped["events"] += 1
            else:
                yield f",\n{event}"
        yield f'\n],"dropped":{json.dumps(+self._dropped)}}}\n'

    def _events(self) -> Iterator[str]:
        for track, name in enumerate(self._tracks.distinct_names(), 1):
            args = f'{{"name":{self._quote(name)}}}'
            yield f'{{"ph":"M","pid":1,"tid":{track},"name":"thread_name","args":{args}}}'
        numbers = count(1)
        for engine, records in enumerate(self._records):
            hazards = Hazards(numbers)
            for record in records:
                ident = self._ids.get(record)
                edges = hazards.add(record, ident)
                if ident is not None:
                    yield self._op(record, ident, engine, edges)
            for_all = {record.seq for record in records if record.for_all}
            for wait in self._waits[engine]:
                yield self._wait(
                    wait, engine, "all" if wait.seq in for_all else hazards.ids_behind(wait.seq)
                )
            self._dropped["predecessor_lists"] += hazards.incomplete
            hazards.close()
        yield from map(self._note, self._notes)
        yield from self._pending_counter()
        yield from self._arrow_events()

    def _extent(self, op: Record) -> tuple[int, int]:
        end = op.ended or self._now
        start = op.started or end
        return start, max(end, start + _SHORTEST_NS)

    def _thread(self, thread: ThreadState) -> int:
        return self._tracks.track(thread, self._thread_names.get(thread, "thread"))

    def _place_slices(self) -> None:
        slices: list[tuple[int, int, Any]] = [
            (start, end, op) for (start, end), op in zip(self._extents, self._ops, strict=True)
        ]
        slices += [(wait.began, wait.ended, wait) for waits in self._waits for wait in waits]
        slices += [(note.began, note.ended, note) for note in self._notes if note.kind == "span"]
        # Every track must exist before the tracks' names are written.
        threads = [op.pusher for op in self._ops] + [note.thread for note in self._notes]
        for thread in dict.fromkeys(threads):
            self._thread(thread)
        slices.sort(key=_longest_first)
        for start, end, item in slices:
            self._placed[id(item)] = self._place(item, start, end)

    def _place(self, item: Record | Wait | Note, start: int, end: int) -> int:
        tracks = self._tracks
        if not isinstance(item, Record):
            return tracks.nested(self._thread(item.thread), start, end)
        if item.runner is None:
            return tracks.apart("not run", start, end)
        if item.place is not None:
            return tracks.nested(tracks.track(item.place, item.place), start, end)
        if _lane(item) in ("async", "trio"):
            return tracks.apart("async", start, end)
        return tracks.nested(self._thread(item.runner), start, end)

    def _time(self, nanoseconds: int) -> str:
        return _microseconds(nanoseconds - self._zero)

    def _slice(self, item: Any, category: str, start: int, end: int, args: str) -> str:
        return (
            f'{{"ph":"X","pid":1,"tid":{self._placed[id(item)]},"cat":"{category}",'
            f'"name":{self._quote(item.name)},"ts":{self._time(start)},'
            f'"dur":{_microseconds(end - start)},"args":{{{args}}}}}'
        )

    def _ctx(self, op: Record) -> str:
        return _HOST_NAME if op.spec.ctx is HOST else str(op.spec.ctx)

    def _whose(self, thread: ThreadState, op: Record | None) -> str:
        return f'"thread":{self._thread(thread)}' if op is None else f'"parent":{self._ids[op]}'

    def _op(self, op: Record, ident: int, engine: int, edges: list[Any]) -> str:
        quote, lane = self._quote, _lane(op)
        args = (
            f'"id":{ident},"engine":{engine},"state":"{op.state}","ctx":"{self._ctx(op)}",'
            f'"lane":{quote(lane)},'
            f'"site":{quote(self._site(op.spec.code, op.spec.lasti))},'
            f'{self._whose(op.pusher, op.parent)},"push":{self._time(op.pushed)}'
        )
        if op.started and not op.ready:  # Nothing watches the steps of a launch become ready.
            times = [op.pushed] + [self._ops[edge[0]].ended for edge in edges]
            op.ready = min(max(times), op.started)
        if op.ready:
            args += f',"ready":{self._time(op.ready)}'
        if op.finished and op.cpu >= 0 and lane in ("worker", "prioritized"):
            args += f',"cpu":{_microseconds(op.cpu)}'
            held = -1 if self._meter is None else self._meter.held_by(op)
            if held >= 0:
                args += f',"gil":{_microseconds(held)}'
        if op.runner is None:
            args += ',"ran":false'
        if op.spec.priority:
            args += f',"priority":{op.spec.priority}'
        if op.error is not None:
            args += f',"error":{json.dumps(op.error)}'
        after = ",".join([f'[{a},"{hazard}",{quote(name)},{n}]' for a, hazard, name, n in edges])
        sources = {edge[0] for edge in edges}
        room = min(MOST_ARROWS - len(self._arrows), _MOST_ARROWS_TO_OP)
        self._arrows += [(source, ident) for source in islice(sources, room)]
        self._dropped["arrows"] += max(len(sources) - room, 0)
        start, end = self._extents[ident]
        return self._slice(op, "op", start, end, f'{args},"after":[{after}]')

    def _wait(self, wait: Wait, engine: int, awaited: object) -> str:
        args = (
            f'"engine":{engine},{self._whose(wait.thread, wait.inside)},"for":{json.dumps(awaited)}'
        )
        return self._slice(wait, "wait", wait.began, wait.ended, args)

    def _note(self, note: Note) -> str:
        if note.kind == "span":
            return self._slice(note, "span", note.began, note.ended, "")
        common = f'"pid":1,"name":{self._quote(note.name)},"ts":{self._time(note.began)}'
        if note.kind == "mark":
            return f'{{"ph":"i","s":"t","cat":"mark","tid":{self._thread(note.thread)},{common}}}'
        return f'{{"ph":"C",{common},"args":{{"value":{note.value!r}}}}}'

    def _pending_counter(self) -> Iterator[str]:
        pushes = numpy.sort([op.pushed for op in self._ops])
        ends = numpy.sort([op.finished or self._now for op in self._ops])
        times = numpy.sort(numpy.concatenate([pushes, ends]))
        times = times[:: -1 - len(times) // _COUNTER_POINTS][::-1]
        counts = pushes.searchsorted(times, "right") - ends.searchsorted(times, "right")
        for time, value in zip(times.tolist(), counts.tolist(), strict=True):
            yield (
                f'{{"ph":"C","pid":1,"name":"pending ops","ts":{self._time(time)},'
                f'"args":{{"value":{value}}}}}'
            )

    def _arrow_events(self) -> Iterator[str]:
        for number, ends in enumerate(self._arrows):
            for phase, ident in zip(('"s"', '"f","bp":"e"'), ends, strict=True):
                inside = self._time(self._extents[ident][0] + _SHORTEST_NS // 2)
                yield (
                    f'{{"ph":{phase},"pid":1,"tid":{self._placed[id(self._ops[ident])]},'
                    f'"cat":"edge","name":"after","id":{number},"ts":{inside}}}'
                )


def _longest_first(entry: tuple[int, int, Any]) -> tuple[int, int]:
    return entry[0], -entry[1]


def _microseconds(nanoseconds: int) -> str:
    """Format with integers, since formatting a float would dominate the cost of an event."""
    size = abs(nanoseconds)
    return f"{'-' if nanoseconds < 0 else ''}{size // 1000}.{size % 1000:03}"


def _lane(op: Record) -> str:
    assert op.executor is not None
    return op.place or ("async" if op.spec.needs_completion else op.executor.describe())
