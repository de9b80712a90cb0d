"""A task's arguments: declared as targets at the call, and made ready when it runs."""

from __future__ import annotations

import operator
from typing import Any

import numpy

from ..ctx.errors import EngineError
from .arrays.claims import Claim, claim_ndarray, claim_object
from .arrays.contents import claim_whole, is_changed_by_use, is_value, items_of, rebuild
from .capture import open_capture
from .core.node import OpNode
from .core.outcome import Outcome
from .core.waits import wait_for_op
from .marks import Mark
from .targets import Role, Var

_NDARRAY = numpy.ndarray

# By the id of each container met so far: what stands in for it, its items and its parameter.
Seen = dict[int, tuple[Any, list[Any], str]]


class Argument:
    """What a task does to whatever is passed for one parameter."""

    def __init__(self, name: str, mark: Mark | None) -> None:
        self.name = name
        self.mark = mark
        self.is_marked = mark is not None
        self.reads = mark is not Mark.Out
        self.writes = mark is Mark.InOut or mark is Mark.Out
        self._role = Role(name, self.reads, self.writes)

    def declare(self, op: OpNode, value: Any, seen: Seen | None) -> Any:
        """Returns what to pass: `value`, or a copy of a container that the caller may reuse."""
        if type(value) is _NDARRAY:
            self._claim(op, claim_ndarray(value), self.writes)
        elif is_value(value):
            if self.writes and seen is None and isinstance(value, numpy.generic):
                raise TypeError(f"{self.name}: a NumPy scalar cannot be written; pass a[i:i + 1]")
        elif isinstance(value, Outcome):
            return self._declare_op(op, value)
        elif type(value) is Var or hasattr(type(value), "__depengine_var__"):
            self._role.declare(op, [value])
        elif isinstance(value, (list, tuple, dict)):
            return self._declare_container(op, value, {} if seen is None else seen)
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
            return self.declare(op, handle._value, None)
        self._role.declare(op, [handle])
        if op.claims is None:
            op.claims = []
        op.claims.append(handle)
        return handle

    def _declare_container(self, op: OpNode, container: Any, seen: Seen) -> Any:
        if id(container) in seen:
            return seen[id(container)][0]
        seen[id(container)] = container, [], self.name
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
        items = items_of(container) or []
        declared = [self.declare(op, item, seen) for item in items]
        if is_live or len(items) != len(container):
            return container
        seen[id(container)] = rebuild(container, declared), [], self.name
        return seen[id(container)][0]

    def prepare(self, value: Any, seen: Seen) -> Any:
        """Replace Ops by their results, and arrays that are only read by read-only views."""
        if self.writes:
            return value
        if isinstance(value, Outcome):
            value = self._result_of(value)
        if isinstance(value, _NDARRAY):
            view = value.view()
            view.setflags(write=False)
            return view
        if not isinstance(value, (list, tuple, dict)):
            return value
        if id(value) not in seen:
            items = items_of(value) or []
            seen[id(value)] = value, items, self.name
            prepared = [self.prepare(item, seen) for item in items]
            if not all(map(operator.is_, prepared, items)):
                seen[id(value)] = rebuild(value, prepared), prepared, self.name
        return seen[id(value)][0]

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
    for container, items, name in seen.values():
        now = items_of(container) or []
        if isinstance(container, tuple):
            continue
        if len(now) != len(items) or not all(map(operator.is_, now, items)):
            raise EngineError(f"the task changed {name}, which it only reads; mark it de.InOut")
