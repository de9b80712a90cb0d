"""Reads a file into a `Trace`, or raises a `TraceError` that says what is wrong with it."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from .decoding import Progress, blocks_of
from .events import Collector
from .fields import with_integers
from .lines import take_lines
from .model import Trace, TraceError
from .parsing import Parser

NEWEST_VERSION = 1

# The format has these places for events besides `traceEvents`.
_OTHER_EVENTS = {
    "samples": "stack sample(s)",
    "systemTraceEvents": "system trace event(s)",
    "powerTraceAsString": "power sample(s)",
}


def read_trace(path: Path, progress: Progress = lambda share: None) -> Trace:
    collector = Collector()
    with path.open("rb") as file:
        parser = Parser(blocks_of(file, progress))
        first = parser.peek()
        if first == "[":
            has_events = _read_events(parser, collector, may_stay_open=True)
        elif first == "{":
            has_events = _read_object(parser, collector)
        else:
            raise TraceError(
                "it is not a trace: it is not a JSON object or array" if first else "it is empty"
            )
        parser.finish()
    if not has_events:
        raise TraceError("it is JSON, but not a trace: it has no list of trace events")
    return collector.finish()


def _read_object(parser: Parser, collector: Collector) -> bool:
    trace, has_events, dropped = collector.trace, False, {}
    for key in parser.keys():  # noqa: SIM118
        if key == "traceEvents" and parser.peek() == "[":
            has_events |= _read_events(parser, collector, may_stay_open=False)
            continue
        value = parser.value()
        if key == "otherData" and isinstance(value, dict) and value.get("format") == "depengine":
            _check_version(value.get("version"))
            trace.header = value
        elif key == "dropped":
            dropped = value
        elif key in _OTHER_EVENTS and value:
            entries = value.splitlines() if isinstance(value, str) else value
            trace.left_out[_OTHER_EVENTS[key]] += len(entries) if isinstance(entries, list) else 1
    if trace.header is not None:
        try:
            trace.header, trace.dropped = with_integers([trace.header, dropped])
        except RecursionError:
            raise TraceError("it is damaged: its otherData or dropped is too deep") from None
        _check_facts(trace.header, trace.dropped)
    return has_events


def _read_events(parser: Parser, collector: Collector, may_stay_open: bool) -> bool:
    """Read a list of events. Return False if the list has entries, but none is an event."""
    events = others = 0
    for batch in parser.batches(partial(take_lines, collector), may_stay_open):
        found = [entry for entry in batch if type(entry) is dict and type(entry.get("ph")) is str]
        collector.add(found)
        events += len(found)
        if len(found) < len(batch):
            others += len(batch) - len(found) - batch.count({})  # Some writers end with {}.
    collector.trace.left_out["entries that are no events"] += others
    return bool(events or not others or len(collector.trace.ops))


def _check_version(version: object) -> None:
    if not isinstance(version, (int, float)) or not version >= 1:
        shown = f"{version!r:.40}" if isinstance(version, (str, int, float)) else "no number"
        raise TraceError(f"it is damaged: its format version is {shown}")
    if version not in range(1, NEWEST_VERSION + 1):
        raise TraceError(
            f"it has format version {version!r}, and this depengine reads up to version "
            f"{NEWEST_VERSION}; upgrade depengine"
        )


def _check_facts(header: dict[str, Any], dropped: Any) -> None:
    try:
        counts = [header.get("cpus", 0), header.get("unreported_failures", 0), *dropped.values()]
        for engine in header["engines"]:
            engine["blas_threads"] = engine.get("blas_threads") or 0
            counts += [engine["workers"], engine["blas_threads"]]
        is_sound = (
            type(header["engines"]) is list
            and all(type(engine.get("mode", "")) is str for engine in header["engines"])
            and all(type(kind) is str for kind in header.get("written", {}).values())
            and all(type(count) is int for count in counts)
            and all(0 <= number < 2**53 for number in [*counts, header.get("length", 0)])
        )
    except (AttributeError, KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise TraceError("it is damaged: its otherData or dropped is not as depengine writes them")
