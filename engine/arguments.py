"""A task's arguments: declared as targets at the call, and made ready when it runs."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy

from ..ctx.errors import EngineError
from .arrays.claims import Claim, claim_ndarray, claim_object
from .arrays.contents import Seen as Seen
from .arrays.contents import (
    claim_whole,
    has_var,
    is_changed_by_use,
    is_container,
    is_value,
    items_of,
    replace_leaves,
)
from .capture import open_capture
from .core.node import OpNode
from .core.outcome import Outcome
from .core.waits import wait_for_op
from .marks import Mark
from .targets import Role, Var

_NDARRAY = numpy.ndarray


class Argument:
    """What a task does to whatever is passed for one parameter."""

    def __init__(self, name: str, mark: Mark | None) -> None:
        self.name = name
        self.mark = mark
        self.is_marked = mark is not None
        self.reads = mark is not Mark.Out
        self.writes = mark is Mark.InOut or mark is Mark.Out
        self._role = Role(name, self.reads, self.writes)

    def declare(self, op: OpNode, value: Any) -> Any:
        """Return what to pass: `value`, or a copy of a container that the caller may reuse."""
        if type(value) is _NDARRAY:
            return self._declare_leaf(op, value)
        if is_value(value):
            if self.writes and isinstance(value, numpy.generic):
                raise TypeError(f"{self.name}: a NumPy scalar cannot be written; pass a[i:i + 1]")
            return value
        value = self._declare_leaf(op, value)
        if not is_container(value):
            return value
        leaf, enter = partial(self._declare_leaf, op), partial(self._declare_container, op)
        return replace_leaves(value, leaf, {}, enter)

    def _declare_leaf(self, op: OpNode, value: Any) -> Any:
        if type(value) is _NDARRAY:
            self._claim(op, claim_ndarray(value), self.writes)
        elif isinstance(value, Outcome):
            return self._declare_op(op, value)
        elif is_value(value) or is_container(value):
            pass  # The walk declares a container.
        elif type(value) is Var or has_var(value):
            self._role.declare(op, [value])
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
        followed: set[int] = set()  # Another engine's result may be an Op in turn, or lead back.
        while handle._node.scheduler is not op.scheduler and handle._node.state == "done":
            if not isinstance(handle._value, Outcome):
                return self._declare_leaf(op, handle._value)
            if id(handle) in followed:
                break
            followed.add(id(handle))
            handle = handle._value
        self._role.declare(op, [handle])
        if op.claims is None:
            op.claims = []
        op.claims.append(handle)
        return handle

    def _declare_container(self, op: OpNode, container: Any) -> tuple[list[Any], bool]:
        """Return the items to declare, and whether the task gets a copy of the container."""
        if has_var(container):
            self._role.declare(op, [container])
            return [], False
        is_live = self.writes
        if not isinstance(container, tuple):
            claim = claim_object(container)
            self._claim(op, claim, self.writes)
            regions: Any = op.scheduler.resolver
            writers = op.scheduler.lock.peek(regions.writers_of, claim)
            if (capture := open_capture(op.scheduler)) is None:
                is_live = is_live or bool(writers)
            else:
                for writer in writers:  # or the graph's copy would depend on timing
                    wait_for_op(writer, None)
                is_live = capture.meet_container(container, self.writes, self.name) or is_live
        items = items_of(container)
        return items, not is_live and len(items) == len(container)

    def prepare(self, value: Any, seen: Seen) -> Any:
        """Replace Ops by their results, and arrays that are only read by read-only views."""
        if self.writes:
            return value
        value = self._prepare_leaf(value)
        if type(value) is _NDARRAY or is_value(value) or not is_container(value):
            return value
        return replace_leaves(value, self._prepare_leaf, seen, None, self.name)

    def _prepare_leaf(self, value: Any) -> Any:
        if isinstance(value, Outcome):
            value = self._result_of(value)
        if issubclass(type(value), _NDARRAY):
            value = value.view()
            value.setflags(False)  # This is `write`, which costs more to pass by keyword.
        return value

    def _result_of(self, handle: Any) -> Any:
        node = handle._node
        return self.check_result(handle._value if node.launched or node.done else handle.result())

    def check_result(self, result: Any) -> Any:
        if not self.is_marked and not is_value(result) and is_changed_by_use(result):
            raise EngineError(
                f"{self.name}: using a {type(result).__name__} changes it, but an Op can only be "
                "read; pass its result()"
            )
        return result


def check_unchanged(seen: Seen) -> None:
    """A change to a container that is only read may have gone to a copy, and would be lost."""
    for container, items, name, _ in seen.values():
        now = items if isinstance(container, tuple) else items_of(container)
        if len(now) != len(items) or not all(map(operator.is_, now, items)):
            raise EngineError(f"the task changed {name}, which it only reads; mark it de.InOut")
