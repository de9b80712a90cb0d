"""What is kept of an op. It holds none of the user's data. Times are ``perf_counter_ns``, or 0."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays.footprint import Footprint

if TYPE_CHECKING:
    from ..core.access import AccessMode, VarNode
    from ..core.interfaces import Executor
    from ..core.lock import ThreadState
    from ..core.spec import OpSpec
    from .slices import Owner


class Record:
    name: str
    spec: OpSpec  # This may be a like op's, with another name.
    executor: Executor | None
    seq: int
    pushed: int
    pusher: ThreadState
    parent: Record | None  # This op pushed it.
    launch: Any = None  # A launch has its job until it finishes, and then perhaps a `StepLog`.
    steps: Any = None

    def __init__(self) -> None:
        self.set_up()

    def set_up(self) -> None:
        self.state = "unfinished"
        self.error: str | None = None
        self.ready = self.started = self.ended = self.finished = 0
        self.cpu = -1
        self.held = self.samples = 0  # It held the GIL in that many of this many samples.
        self.is_sampled = False
        self.runner: ThreadState | None = None
        self.place: str | None = None  # This is set if that thread did not do the work.
        self.reads: tuple[VarNode, ...] = ()
        self.writes: tuple[VarNode, ...] = ()
        self.accesses: tuple[MemoryAccess, ...] = ()
        self.is_fence = self.for_all = self.waits_for_readers = False


class Lifetime(weakref.ref[Any]):
    """The lifetime of what owns some memory. Whatever is at that address later is unrelated."""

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
    seq: int | None  # The wait saw the op or fence at this place done.
    name: str


class Note(NamedTuple):
    """A span, mark or counter of the user's."""

    kind: str
    name: str
    began: int
    ended: int
    value: float
    thread: ThreadState
