"""Marks consecutive pushes as a run that one worker may take back to back."""

from __future__ import annotations

from .node import BulkSlot, OpNode


class Bulk:
    """One ``with engine.bulk(size):`` block. It leaves hints for executors, and adds no edges."""

    def __init__(self, size: int, opened_in: OpNode | None) -> None:
        self.size = size
        self.opened_in = opened_in  # Ops that run inline on the same thread are not in the block.
        self._last: OpNode | None = None
        self._length = 0

    def new_slot(self) -> BulkSlot:
        return BulkSlot(self._join)

    def _join(self, op: OpNode) -> None:
        last, slot = self._last, op.bulk
        if last is None or self._length == self.size or not _belong_together(last, op):
            self._length = 0
        elif last.bulk is not None and slot is not None:
            slot.run = last.bulk.run
            if not last.phase.is_retired:
                last.bulk.next = op
        self._last = op
        self._length += 1


def _belong_together(last: OpNode, op: OpNode) -> bool:
    if last.spec.needs_completion or op.spec.needs_completion or last.executor is not op.executor:
        return False
    # A Context's == is interpreted code, in which Ctrl-C could split the push.
    first, second = last.spec.ctx, op.spec.ctx
    assert first is not None and second is not None
    return first.device_type is second.device_type and first.device_id == second.device_id
