"""Puts depengine's own ops into a `Trace`, many at a time, and checks that they make sense."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from itertools import chain
from math import nan
from operator import itemgetter
from typing import Any, NamedTuple

import numpy
from numpy import asarray

from .fields import MALFORMED, MOST_TIME, Event, index_of, text_of, with_integers
from .model import HAZARDS, Kind, Trace, TraceError
from .tracks import Tracks

_STATES = ("done", "failed", "skipped", "cancelled", "unfinished")


class Traits(NamedTuple):
    """What an op's event says besides its id, pusher, times and predecessors."""

    track: int
    label: int
    priority: int
    error: str | None


class Batch(NamedTuple):
    """Many ops, in columns. The last three columns have an entry for each edge, not each op."""

    ids: array[int]
    traits: Sequence[Traits]
    pushers: array[int]
    times: dict[str, array[float]]  # Its keys are the columns of `Ops`.
    edge_counts: list[int]
    sources: array[int]
    variables: Any
    reasons: Any


class OpCollector:
    def __init__(self, trace: Trace, tracks: Tracks) -> None:
        self._trace, self._tracks = trace, tracks
        self._ids = array("i")
        # Damage is reported at the end, because the header may turn out to name a newer version.
        self.is_damaged = False

    def add_events(self, events: list[Event]) -> None:
        try:
            try:
                batch = self._batch(events)
            except TypeError:
                batch = self._batch(with_integers(events))
            self.add(batch)
        except (*MALFORMED, RecursionError):
            self.is_damaged = True

    def add(self, batch: Batch) -> None:
        ops, edges = self._trace.ops, self._trace.edges
        tracks, labels, priorities, errors = zip(*batch.traits, strict=True)
        self._ids.extend(batch.ids)
        ops.track.fromlist(list(tracks))
        ops.label.fromlist(list(labels))
        ops.priority.fromlist(list(priorities))
        ops.pusher.extend(batch.pushers)
        for name, times in batch.times.items():
            getattr(ops, name).extend(times)
        if errors.count(None) < len(errors):
            pairs = zip(batch.ids, errors, strict=True)
            ops.errors.update((ident, error) for ident, error in pairs if error is not None)
        edges.source.extend(batch.sources)
        edges.target.frombytes(asarray(batch.ids).repeat(batch.edge_counts).tobytes())
        edges.variable.frombytes(batch.variables.tobytes())
        edges.reason.frombytes(batch.reasons.tobytes())

    def traits(self, event: Event) -> Traits:
        args = event["args"]
        kind = (event["name"], args["site"], args["lane"], args["ctx"], args["state"])
        priority = args.get("priority", 0)
        if type(priority) is not int or not -(2**63) <= priority < 2**63:
            raise ValueError("it is no priority")
        return Traits(
            self._tracks.of(event),
            self._trace.ops.labels[*kind, args.get("ran", True), args["engine"]],
            priority,
            text_of(args["error"]) if "error" in args else None,
        )

    def actor(self, args: Event) -> int:
        """Return the op or thread that pushed or waited, numbered like `Wait.actor`."""
        if "parent" in args:
            return index_of(args["parent"])
        return -1 - self._tracks.number(1, args["thread"])

    def reasons(self, pairs: Iterable[tuple[str, str]]) -> array[int]:
        return array("i", list(map(self._trace.edges.reasons.__getitem__, pairs)))

    def _batch(self, events: list[Event]) -> Batch:
        args = [event["args"] for event in events]
        afters = [one["after"] for one in args]
        edges = list(chain.from_iterable(afters))
        if set(map(type, afters)) != {list} or set(map(len, edges)) - {4}:
            raise ValueError("these are no edges")
        times = {
            "start": [event["ts"] for event in events],
            "length": [event["dur"] for event in events],
            "push": [one["push"] for one in args],
            **{key: [one.get(key, nan) for one in args] for key in ("ready", "cpu", "gil")},
        }
        return Batch(
            array("i", [one["id"] for one in args]),
            list(map(self.traits, events)),
            array("q", list(map(self.actor, args))),
            {name: array("d", column) for name, column in times.items()},
            list(map(len, afters)),
            array("i", [edge[0] for edge in edges]),
            array("i", [edge[3] for edge in edges]),
            self.reasons(map(itemgetter(1, 2), edges)),
        )

    def finish(self) -> None:
        trace, ops = self._trace, self._trace.ops
        if trace.header is None and (len(ops) or trace.waits):
            raise TraceError(
                "it has depengine's events, but has lost the otherData that belongs to them"
            )
        if self.is_damaged or not (self._put_in_order() and self._are_sound()):
            raise TraceError("it is damaged: some of its ops are missing or malformed")
        ran = asarray([kind.ran for kind in ops.kinds()], bool)
        asarray(ops.length)[~ran[asarray(ops.label)]] = 0

    def _put_in_order(self) -> bool:
        """Sort the ops by id, and return whether the ids count up from 0 without a gap."""
        ids, places = asarray(self._ids), numpy.arange(len(self._ids))
        if numpy.array_equal(ids, places):
            return True
        order = ids.argsort()
        for column in vars(self._trace.ops).values():
            if isinstance(column, array):
                asarray(column)[:] = asarray(column)[order]
        return numpy.array_equal(ids[order], places)

    def _are_sound(self) -> bool:
        trace, ops, count = self._trace, self._trace.ops, len(self._ids)
        engines = len((trace.header or {}).get("engines", ()))
        source, target = asarray(trace.edges.source), asarray(trace.edges.target)
        lengths = map(asarray, (ops.length, ops.cpu, ops.gil))
        return bool(
            all((numpy.abs(times) < MOST_TIME).all() for times in (ops.start, ops.length, ops.push))
            and not (numpy.abs(ops.ready) >= MOST_TIME).any()
            and not any(((times < 0) | (times >= MOST_TIME)).any() for times in lengths)
            and ((source >= 0) & (source < target)).all()
            and (asarray(trace.edges.variable) >= 0).all()
            and (asarray(ops.pusher) < numpy.arange(count)).all()
            and all(_is_sound(kind, engines) for kind in ops.kinds())
            and all(hazard in HAZARDS and type(name) is str for hazard, name in trace.edges.reasons)
            and all(op < count for wait in trace.waits for op in wait.awaited or ())
            and all(wait.actor < count and wait.engine < engines for wait in trace.waits)
        )


def _is_sound(kind: Kind, engines: int) -> bool:
    site = "" if kind.site is None else kind.site
    return (
        all(type(text) is str for text in (kind.name, site, kind.lane, kind.ctx))
        and kind.state in _STATES
        and type(kind.ran) is bool
        and type(kind.engine) is int
        and 0 <= kind.engine < engines
    )
