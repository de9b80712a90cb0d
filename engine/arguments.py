"""A task's arguments: declared as targets at the call, and made ready when it runs."""

from __future__ import annotations

import copy
import operator
from typing import Any

import numpy

from .arrays.claims import Claim, claim_ndarray, claim_object
from .arrays.contents import claim_whole, is_changed_by_use, is_value, items_of
from .core.node import OpNode
from .core.outcome import Outcome
from .marks import Mark
from .targets import Role, Var

_NDARRAY = numpy.ndarray
_MOST_DEPTH = 16  # of containers in containers


class Argument:
    """What a task does to whatever is passed for one parameter."""

    def __init__(self, name: str, mark: Mark | None) -> None:
        self.name = name
        self.is_marked = mark is not None
        self.reads = mark is not Mark.Out
        self.writes = mark is Mark.InOut or mark is Mark.Out
        self._role = Role(name, self.reads, self.writes)

    def declare(self, op: OpNode, value: Any, within: tuple[int, ...]) -> Any:
        """Returns what to pass: `value`, or a copy of a container that the caller may reuse."""
        if type(value) is _NDARRAY:
            self._claim(op, claim_ndarray(value), self.writes)
        elif is_value(value):
            if self.writes and not within and isinstance(value, numpy.generic):
                raise TypeError(f"{self.name}: a NumPy scalar cannot be written; pass a[i:i + 1]")
        elif isinstance(value, Outcome):
            return self._declare_op(op, value)
        elif type(value) is Var or hasattr(value, "__depengine_var__"):
            self._role.declare(op, [value])
        elif (items := items_of(value)) is not None:
            return self._declare_container(op, value, items, within)
        else:
            writes = self.writes or (not self.is_marked and is_changed_by_use(value))
            self._claim(op, claim_whole(value), writes)
        return value

    def _claim(self, op: OpNode, claim: Claim, writes: bool) -> None:
        claim.argument, claim.reads, claim.writes = self.name, self.reads, writes
        if op.claims is None:
            op.claims = []
        op.claims.append(claim)

    def _declare_op(self, op: OpNode, handle: Outcome) -> Any:
        if self.writes:
            raise TypeError(
                f"{self.name}: an Op can only be read; pass its result() to change that"
            )
        producer: OpNode = handle._node
        if producer.scheduler is not op.scheduler and producer.state == "done":
            return self.declare(op, handle._value, ())
        self._role.declare(op, [handle])
        if op.claims is None:
            op.claims = []
        op.claims.append(handle)
        return handle

    def _declare_container(
        self, op: OpNode, container: Any, items: list[Any], within: tuple[int, ...]
    ) -> Any:
        if id(container) in within:
            return container
        if len(within) == _MOST_DEPTH:
            raise ValueError(f"{self.name}: containers are nested more than {_MOST_DEPTH} deep")
        is_live = self.writes
        if not isinstance(container, tuple):
            claim = claim_object(container)
            self._claim(op, claim, self.writes)
            regions: Any = op.scheduler.resolver
            is_live = is_live or bool(op.scheduler.lock.peek(regions.writers_of, claim))
            if not is_live:
                items = items_of(container) or []  # a writer may have finished since the first look
        within = (*within, id(container))
        declared = [self.declare(op, item, within) for item in items]
        if is_live or all(map(is_value, items)):
            return container
        return _rebuild(container, declared)

    def prepare(self, value: Any, depth: int) -> Any:
        """Replace Ops by their results, and arrays that are only read by read-only views."""
        if self.writes:
            return value
        if isinstance(value, Outcome):
            node = value._node
            value = value._value if node.launched or node.done else value.result()  # type: ignore[attr-defined]
        if isinstance(value, _NDARRAY):
            view = value.view()
            view.setflags(write=False)
            return view
        if is_value(value) or depth == _MOST_DEPTH or not (items := items_of(value)):
            return value
        prepared = [item if item is value else self.prepare(item, depth + 1) for item in items]
        if all(map(operator.is_, prepared, items)):
            return value
        return _rebuild(value, prepared)


def _rebuild(container: Any, items: list[Any]) -> Any:
    if isinstance(container, tuple):
        return getattr(container, "_make", type(container))(items)
    rebuilt = copy.copy(container)
    if isinstance(container, dict):
        for key, item in zip(container, items, strict=True):
            rebuilt[key] = item
    else:
        rebuilt[:] = items
    return rebuilt
