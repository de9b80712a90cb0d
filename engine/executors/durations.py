"""Remembers which ops are too short to gain from a second worker.

Ops with the same name and push site share a score, which short runs raise and long runs lower.
Unrelated ops may happen to share a score too. A wrong score costs only time.
"""

from __future__ import annotations

import sysconfig

from ..core.spec import OpSpec
from ..runtime.cpython import identity

# With shorter ops, two workers lose more time than they gain in passing the GIL, or on
# free-threaded Python the engine's lock.
_SHORT_NS = 2_000 if sysconfig.get_config_var("Py_GIL_DISABLED") else 11_000
_NS_PER_POINT = 32_000  # An op seems up to this much longer if it has to wait for the GIL.
_SLOTS = 1024
_SHORT_FROM, _BEST = 32, 48


class Durations:
    """A small hash table of scores. Every method needs the lock."""

    def __init__(self) -> None:
        self._scores = bytearray([_SHORT_FROM - 8]) * _SLOTS
        self._untimed = bytearray(_SLOTS)  # Each counts the ops since its slot's last timed one.

    def is_short(self, spec: OpSpec) -> bool:
        return self._scores[_slot_of(spec)] >= _SHORT_FROM

    def needs_timing(self, spec: OpSpec) -> bool:
        """Whether to time this op. The clock is slow to read, so few very short ops are timed."""
        slot = _slot_of(spec)
        if self._scores[slot] == _BEST and self._untimed[slot] < 10:
            self._untimed[slot] += 1
            return False
        self._untimed[slot] = 0
        return True

    def record(self, spec: OpSpec, ns: int, was_alone: bool) -> None:
        """Update the score of an op that took `ns` nanoseconds.

        If `was_alone` is false, another thread pushed while the op ran. That thread may have kept
        the GIL for a long time, so a long run then lowers the score only a little.
        """
        slot = _slot_of(spec)
        score = self._scores[slot]
        if ns < _SHORT_NS:
            self._scores[slot] = min(score + 2, _BEST)
        else:
            self._scores[slot] = max(score - 1 - (ns // _NS_PER_POINT if was_alone else 0), 0)


def _slot_of(spec: OpSpec) -> int:
    return ((identity(spec.name) + identity(spec.code) >> 4) + spec.lasti) & (_SLOTS - 1)
