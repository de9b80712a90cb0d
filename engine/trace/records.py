"""The records of a trace in progress, which hold none of the user's data.

Times come from ``perf_counter_ns``. A time of 0 means that the event has not happened.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays.footprint import Footprint

if TYPE_CHECKING:
    from ..core.access import AccessMode, VarNode
    from ..core.interfaces import Executor
    from ..core.spec import OpSpec
    from ..core.thread_state import ThreadState
    from .slices import Owner


class Record:
    name: str
    spec: OpSpec  # Ops from one line share a spec, so its name may be another op's.
    executor: Executor | None
    seq: int
    pushed: int
    pusher: ThreadState
    parent: Record | None  # This is the op that pushed the recorded op.
    launch: Any = None  # This is the job of a compiled graph's launch, until the launch finishes.
    steps: Any = None  # This is the `StepLog` of a finished launch.

    def __init__(self) -> None:
        self.set_up()

    def set_up(self) -> None:
        self.state = "unfinished"
        self.error: str | None = None
        self.ready = self.started = self.ended = self.finished = 0
        self.cpu = -1
        self.held = self.samples = 0  # The op held the GIL in `held` of its `samples`.
        self.is_sampled = False
        self.runner: ThreadState | None = None
        self.place: str | None = None  # This names where the work ran, if not on `runner`.
        self.reads: tuple[VarNode, ...] = ()
        self.writes: tuple[VarNode, ...] = ()
        self.accesses: tuple[MemoryAccess, ...] = ()
        self.is_fence = self.for_all = self.waits_for_readers = False


class Lifetime(weakref.ref[Any]):
    """A weak reference to the owner of some memory, which tells a reused address from the old."""

    key: int
    owner: Owner | None
    ended = 0


class MemoryAccess(Footprint):
    """Memory that an op used."""

    argument: str
    holder_type: type
    mode: AccessMode
    lifetime: Lifetime | None


class Wait(NamedTuple):
    began: int
    ended: int
    thread: ThreadState
    inside: Record | None
    seq: int | None  # This is the awaited op's or fence's place in push order, if it finished.
    name: str


class Note(NamedTuple):
    """A span, mark or counter of the user's."""

    kind: str
    name: str
    began: int
    ended: int
    value: float
    thread: ThreadState
