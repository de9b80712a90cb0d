"""Marks consecutive pushes as a run that one worker may take back to back."""

from __future__ import annotations

from typing import Any

from .node import OpNode


class Run:
    """Up to `size` ops of a bulk. Their lane may note where it has put them."""

    place: Any = None


class Bulk:
    """One ``with engine.bulk(size):`` block. It leaves hints for the lanes and adds no edge."""

    def __init__(self, size: int, opened_in: OpNode | None) -> None:
        self.size = size
        self.opened_in = opened_in  # ops that run inline on the same thread are not in the block
        self._last: OpNode | None = None
        self._length = 0

    def join(self, op: OpNode) -> None:
        """Needs the engine's lock."""
        last = self._last
        if last is None or self._length == self.size or not _belong_together(last, op):
            self._length = 0
            op.bulk_run = Run()
        else:
            op.bulk_run = last.bulk_run
            if not last.retired:
                last.next_in_bulk = op
        self._last = op
        self._length += 1


def _belong_together(last: OpNode, op: OpNode) -> bool:
    if last.is_async or op.is_async or last.lane is not op.lane:
        return False
    # By field, since a Context's == is Python code, where Ctrl-C could split the push.
    assert last.ctx is not None and op.ctx is not None
    return (last.ctx.device_type, last.ctx.device_id) == (op.ctx.device_type, op.ctx.device_id)
