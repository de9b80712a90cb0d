"""Turns a file into a `Trace`, or says why it is none."""

from __future__ import annotations

import gzip
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .events import Collector
from .model import Trace, TraceError

NEWEST_VERSION = 1
MOST_BYTES = 2**30

Progress = Callable[[float], object]  # takes the share that is done
_EVENT = object()


def read_trace(path: Path, progress: Progress = lambda share: None) -> Trace:
    text = _read_text(path)
    collector, expected, seen = Collector(), text.count('"ph"'), 0

    def take(found: dict[str, Any]) -> object:
        """Events are consumed as they are parsed, since all at once would not fit in memory."""
        nonlocal seen
        if type(found.get("ph")) is str and ("ts" in found or "pid" in found or "name" in found):
            collector.add(found)
            seen += 1
            if not seen & 0x3FFF:
                progress(seen / expected)
            return _EVENT
        if found.get("format") == "depengine" and "version" in found:
            _check_version(found["version"])
            collector.trace.header = found
        return found

    try:
        document = json.loads(text, object_hook=take)
    except json.JSONDecodeError as error:
        raise TraceError(_explain(error)) from None
    except (RecursionError, ValueError):
        raise TraceError("it is not a trace: its JSON is too deep, or has a huge number") from None
    events = document.get("traceEvents") if isinstance(document, dict) else document
    if not isinstance(events, list) or (any(events) and _EVENT not in events):
        raise TraceError("it is JSON, but not a trace: it has no list of trace events")
    collector.trace.left_out["entries that are no events"] += sum(
        1 for entry in events if entry is not _EVENT and entry != {}
    )
    if isinstance(document, dict) and collector.trace.header is not None:
        collector.trace.dropped = document.get("dropped", {})
    if collector.trace.header is not None:
        _check_facts(collector.trace.header, collector.trace.dropped)
    elif len(collector.trace.ops):
        raise TraceError(
            "it has depengine's events, but has lost the otherData that belongs to them"
        )
    return collector.finish()


def _read_text(path: Path) -> str:
    too_large = TraceError(
        f"it is larger than the limit of {MOST_BYTES / 2**30:g} GiB uncompressed"
    )
    try:
        with path.open("rb") as file:
            is_zipped = file.peek(2)[:2] == b"\x1f\x8b"
            if not is_zipped and path.stat().st_size > MOST_BYTES:
                raise too_large
            data = (gzip.open(file) if is_zipped else file).read(MOST_BYTES + 1)  # noqa: SIM115
        if len(data) > MOST_BYTES:
            raise too_large
        text = data.decode(json.detect_encoding(data))
    except EOFError:
        raise TraceError("it is truncated: its compressed data ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise TraceError(f"its compressed data is damaged: {error}") from None
    except UnicodeDecodeError as error:
        cut = error.end == len(error.object)
        raise TraceError(
            "it is truncated" if cut else "it is not a trace: it is not UTF-8 text"
        ) from None
    del data
    text = text.strip()
    if not text:
        raise TraceError("it is empty")
    if text[0] == "[" and text[-1] in "},":  # the format lets a writer leave its array open
        return text.removesuffix(",") + "]"
    return text


def _check_version(version: object) -> None:
    if not isinstance(version, (int, float)) or version < 1:
        raise TraceError(f"it is damaged: its format version is {version!r}")
    if version not in range(1, NEWEST_VERSION + 1):
        raise TraceError(
            f"it has format version {version!r}, and this depengine reads up to version "
            f"{NEWEST_VERSION}; upgrade depengine"
        )


def _check_facts(header: dict[str, Any], dropped: Any) -> None:
    try:
        numbers = [header.get(key, 0) for key in ("cpus", "length", "unreported_failures")]
        for engine in header.get("engines", []):
            numbers += [engine["workers"], engine.get("blas_threads") or 0]
        is_sound = all(0 <= number < 2**53 for number in [*numbers, *dropped.values()])
    except (AttributeError, KeyError, TypeError):
        is_sound = False
    if not is_sound:
        raise TraceError("it is damaged: its otherData or dropped is not as depengine writes them")


def _explain(error: json.JSONDecodeError) -> str:
    if not error.doc.startswith(("{", "[")):
        return "it is not a trace: it is not a JSON object or array"
    rest = error.doc[error.pos : error.pos + 20]
    is_at_end = len(rest) < 20 and not set(rest[:-1]) & set(",}]") and rest not in ("}", "]")
    if is_at_end or error.msg.startswith("Unterminated"):
        return f"it is truncated: its JSON breaks off in line {error.lineno}"
    return f"it is not valid JSON: {error.msg} in line {error.lineno}, column {error.colno}"
