"""What an op leaves to whoever holds its handle."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from types import TracebackType

    from .node import OpNode


class Outcome:
    """The base of `Op`. The node holds it only until the op is done."""

    def _attach(self, node: OpNode) -> None:
        self._node = node
        self._value: Any = None
        self._error: BaseException | None = None
        self._traceback: TracebackType | None = None
