"""What is kept of an op. It holds none of the user's data. Times are ``perf_counter_ns``, or 0."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any, NamedTuple

from ..arrays.footprint import Footprint

if TYPE_CHECKING:
    from types import CodeType

    from ...ctx.context import Context
    from ..core.lock import ThreadState
    from ..core.node import VarNode
    from ..core.seams import Lane


class Record:
    name: str
    code: CodeType | None
    lasti: int
    ctx: Context | None
    lane: Lane | None
    priority: int
    seq: int
    pushed: int
    pusher: ThreadState
    parent: Record | None  # the op that pushed it
    is_async: bool

    def set_up(self) -> None:
        self.state = "unfinished"
        self.error: str | None = None
        self.ready = self.started = self.ended = self.finished = 0
        self.cpu = -1
        self.runner: ThreadState | None = None
        self.place: str | None = None  # if its work was not done by that thread
        self.reads: tuple[VarNode, ...] = ()
        self.writes: tuple[VarNode, ...] = ()
        self.areas: tuple[Area, ...] = ()
        self.is_fence = self.for_all = self.for_write = False


class Life(weakref.ref[Any]):
    """Of what owns some memory. Whatever is at that address afterwards is unrelated."""

    key: int
    ended = 0


class Area(Footprint):
    """Memory that an op used."""

    argument: str
    writes: bool
    life: Life | None


class Wait(NamedTuple):
    began: int
    ended: int
    thread: ThreadState
    inside: Record | None
    seq: int | None  # of the op or fence that it saw done
    name: str


class Note(NamedTuple):
    """A span, mark or counter of the user's."""

    kind: str
    name: str
    began: int
    ended: int
    value: float
    thread: ThreadState
