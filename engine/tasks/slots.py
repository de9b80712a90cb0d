"""Limits how many private arrays exist, by making each reduction wait for an earlier one.

A *ring* has a few variables, called slots, which reductions take in turn. The op that makes a
private array reads its slot, and the op that combines and frees that array writes it. Each caller
has two rings, so that a target which is held up does not hold up the reductions into another.
"""

from __future__ import annotations

import threading
from itertools import cycle
from typing import Any
from weakref import WeakKeyDictionary

from ..core.access import VarNode, new_internal_var
from ..core.node import OpNode
from ..core.thread_state import this_thread

_SLOTS_PER_WORKER = 2


class Ring:
    def __init__(self, scheduler: object, size: int) -> None:
        slots = [new_internal_var(scheduler, "room for a private array") for _ in range(size)]
        for slot in slots:
            slot.is_on_host = True  # A GPU op holds its slot until its work has finished.
        self._slots = cycle(slots)
        self.owner_id = 0  # This identifies the memory that the latest reduction went into.
        self.latest: OpNode | None = None

    def take_slot(self) -> VarNode:
        return next(self._slots)

    def is_idle(self) -> bool:
        return self.latest is None or self.latest.phase.is_done


class _Rings(threading.local):
    """For each engine, the rings of this thread and those of its latest op or capture.

    An op that waits for its own reductions must not share slots with reductions that wait for it.
    """

    def __init__(self) -> None:
        self.by_engine: WeakKeyDictionary[Any, dict[bool, tuple[object, list[Ring]]]]
        self.by_engine = WeakKeyDictionary()


_rings = _Rings()


def ring_for(engine: Any, owner_id: int, capture: object) -> Ring:
    """Choose a ring of the caller, which is the host's thread, an op or a capture.

    `owner_id` identifies the memory that the reduction goes into.
    """
    caller = capture or this_thread().op
    known = _rings.by_engine.get(engine)
    if known is None:
        known = _rings.by_engine[engine] = {}
    is_host = caller is None
    if is_host not in known or known[is_host][0] is not caller:
        size = _SLOTS_PER_WORKER * engine._settings.workers
        known[is_host] = caller, [Ring(engine._scheduler, size) for _ in range(2)]
    rings = known[is_host][1]
    latest, other = rings
    if latest.owner_id != owner_id and (other.owner_id == owner_id or other.is_idle()):
        rings.reverse()
    chosen = rings[0]
    chosen.owner_id = owner_id
    return chosen
