"""A task's arguments: declared as targets at the call, and made ready when it runs."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy

from ...ctx.errors import EngineError
from ..arrays.claims import claim_ndarray, claim_object
from ..arrays.contents import Seen as Seen
from ..arrays.contents import (
    claim_whole,
    has_var,
    is_changed_by_use,
    is_container,
    is_value,
    items_of,
    replace_leaves,
)
from ..arrays.regions import Regions
from ..core.access import OVERWRITE, READ, WRITE
from ..core.node import OpNode, Outcome
from ..core.targets import Declaration, Var
from ..core.waits import wait_for_op
from ..params import Param
from ..replay.capture import open_capture
from ..runtime.ndarrays import read_only_view
from .marks import Mark

_NDARRAY = numpy.ndarray


class Argument:
    """What a task does to whatever is passed for one parameter."""

    def __init__(self, name: str, mark: Mark | None) -> None:
        self.name = name
        self.mark = mark
        self.is_marked = mark is not None
        self.mode = OVERWRITE if mark is Mark.Out else WRITE if mark is Mark.InOut else READ
        self._declaration = Declaration(name, self.mode)

    def declare(self, regions: Regions, op: OpNode, value: Any) -> Any:
        """Return what to pass: `value`, or a copy of a container that the caller may reuse."""
        if type(value) is _NDARRAY:
            regions.add_claim(op, claim_ndarray(value), self.name, self.mode)
            return value
        return self._declare_other(regions, op, value)

    def _declare_other(self, regions: Regions, op: OpNode, value: Any) -> Any:
        if is_value(value):
            if self.mode.writes and isinstance(value, numpy.generic):
                raise TypeError(f"{self.name}: a NumPy scalar cannot be written; pass a[i:i + 1]")
            return value
        if type(value) is Param:
            if self.mode.writes:
                raise TypeError(f"{self.name}: a parameter cannot be written")
            return value
        value = self._declare_leaf(regions, op, value)
        if not is_container(value):
            return value
        enter = partial(self._declare_container, regions, op)
        return replace_leaves(value, partial(self._declare_leaf, regions, op), {}, enter)

    def _declare_leaf(self, regions: Regions, op: OpNode, value: Any) -> Any:
        if type(value) is _NDARRAY:
            regions.add_claim(op, claim_ndarray(value), self.name, self.mode)
        elif isinstance(value, Outcome):
            return self._declare_op(regions, op, value)
        elif is_value(value) or is_container(value):
            pass  # The walk declares a container.
        elif type(value) is Param:
            raise value.misuse_error()
        elif type(value) is Var or has_var(value):
            self._declaration.add_one(op, regions, value)
        else:
            mode = WRITE if not self.is_marked and is_changed_by_use(value) else self.mode
            regions.add_claim(op, claim_whole(value), self.name, mode)
        return value

    def _declare_op(self, regions: Regions, op: OpNode, handle: Outcome) -> Any:
        if self.mode.writes:
            raise TypeError(
                f"{self.name}: an Op can only be read; pass its result() to change that"
            )
        followed: set[int] = set()  # Another engine's result may be an Op in turn, or lead back.
        while handle._node.spec.owner is not op.spec.owner and handle._node.phase.state == "done":
            if not isinstance(handle._value, Outcome):
                return self._declare_leaf(regions, op, handle._value)
            if id(handle) in followed:
                break
            followed.add(id(handle))
            handle = handle._value
        self._declaration.add_one(op, regions, handle)
        regions.consume(op, handle)
        return handle

    def _declare_container(
        self, regions: Regions, op: OpNode, container: Any
    ) -> tuple[list[Any], bool]:
        """Return the items to declare, and whether the task gets a copy of the container."""
        if has_var(container):
            self._declaration.add_one(op, regions, container)
            return [], False
        is_live = self.mode.writes
        if not isinstance(container, tuple):
            claim = claim_object(container)
            regions.add_claim(op, claim, self.name, self.mode)
            writers = regions.scheduler.lock.read(regions.writers_of, claim)
            if (capture := open_capture(regions.scheduler)) is None:
                is_live = is_live or bool(writers)
            else:
                for writer in writers:  # Otherwise the graph's copy would depend on timing.
                    wait_for_op(writer, None)
                is_live = capture.note_container(container, self.mode.writes, self.name) or is_live
        items = items_of(container)
        return items, not is_live and len(items) == len(container)

    def prepare(self, value: Any, seen: Seen) -> Any:
        """Replace Ops by their results, and arrays that are only read by read-only views."""
        if self.mode.writes:
            return value
        if type(value) is _NDARRAY:
            return read_only_view(value)
        return value if is_value(value) else self._prepare_other(value, seen)

    def _prepare_other(self, value: Any, seen: Seen) -> Any:
        value = self._prepare_leaf(value)
        if type(value) is _NDARRAY or is_value(value) or not is_container(value):
            return value
        return replace_leaves(value, self._prepare_leaf, seen, None, self.name)

    def _prepare_leaf(self, value: Any) -> Any:
        if isinstance(value, Outcome):
            value = self._result_of(value)
        return read_only_view(value) if issubclass(type(value), _NDARRAY) else value

    def _result_of(self, handle: Any) -> Any:
        phase = handle._node.phase
        return self.check_result(
            handle._value if phase.is_launched or phase.is_done else handle.result()
        )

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
