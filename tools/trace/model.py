"""A trace in memory. It is kept in columns, as it may hold millions of slices. Times are in µs."""

from __future__ import annotations

from array import array
from collections import Counter
from typing import Any, NamedTuple

HAZARDS = {"RAW": "read-after-write", "WAR": "write-after-read", "WAW": "write-after-write"}


class TraceError(Exception):
    """Says in one line why a file cannot be used."""


class Numbering(dict[Any, int]):
    """Gives each key the next number when it is first looked up."""

    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self)
        return number


class Kind(NamedTuple):
    """The fields that many ops share, which are stored once for all of them."""

    name: str
    site: str | None
    lane: str
    ctx: str
    state: str
    ran: bool
    engine: int


class Wait(NamedTuple):
    start: float
    end: float
    actor: int  # This is an op's id, or for a thread -1 minus its track.
    engine: int
    awaited: list[int] | None  # None means all ops.


class Slices:
    """Intervals of time on tracks, with an entry in each column for each interval."""

    def __init__(self) -> None:
        self.track = array("q")
        self.start = array("d")
        self.length = array("d")
        self.label = array("q")  # These are numbers from `labels`.
        self.labels = Numbering()

    def add(self, track: int, start: float, length: float, label: object) -> None:
        self.label.append(self.labels[label])
        self.track.append(track)
        self.start.append(start)
        self.length.append(length)

    def __len__(self) -> int:
        return len(self.start)


class Spans(Slices):
    """Slices that are not ops or waits. Each label is the span's name."""

    def __init__(self) -> None:
        super().__init__()
        self.category = array("i")  # These are numbers from `categories`.
        self.categories = Numbering()  # A span without a category has "".

    def add_span(self, track: int, start: float, length: float, name: str, category: str) -> None:
        self.add(track, start, length, name)
        self.category.append(self.categories[category])


class Ops(Slices):
    """The slices of ops. Each label is a `Kind`, and an op's id is its index in the columns."""

    def __init__(self) -> None:
        super().__init__()
        self.pusher = array("q")  # These are numbered like `Wait.actor`.
        self.push = array("d")
        self.ready = array("d")  # This is NaN if the op never was ready.
        self.cpu = array("d")  # This is NaN if it is unknown.
        self.gil = array("d")  # This is the time with the GIL held, or NaN if it is unknown.
        self.priority = array("q")
        self.errors: dict[int, str] = {}

    def kinds(self) -> list[Kind]:
        return [Kind(*label) for label in self.labels]


class Edges:
    def __init__(self) -> None:
        self.source = array("i")
        self.target = array("i")
        self.variable = array("i")  # These are the numbers that the file gives.
        self.reason = array("i")  # These are numbers from `reasons`.
        self.reasons = Numbering()  # Each key is a hazard and a variable's name.


class Trace:
    def __init__(self) -> None:
        self.header: dict[str, Any] | None = None  # Another program's trace has none.
        self.tracks = Numbering()  # Each key is a process's id and a thread's id.
        self.track_names: list[str] = []
        self.spans = Spans()
        self.ops = Ops()
        self.edges = Edges()
        self.waits: list[Wait] = []
        self.wait_slices = Slices()
        self.marks = Slices()
        # Each series has its times and values, in the order of time.
        self.counters: dict[str, tuple[array[float], array[float]]] = {}
        self.left_out: Counter[str] = Counter()
        self.dropped: dict[str, int] = {}

    def warnings(self) -> list[str]:
        warnings = [f"{count:,} {what} left out" for what, count in self.left_out.items() if count]
        effects = {
            "events": "events, so the figures cover only the start of the run",
            "predecessor_lists": "ops' predecessors, so the critical path may be too short",
        }
        for key, effect in effects.items():
            if self.dropped.get(key):
                warnings.append(f"the recording dropped {self.dropped[key]:,} {effect}")
        return warnings
