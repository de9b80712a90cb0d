"""Declares a task's arguments as the targets of its op."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy

from ..arrays.changes import declare_change
from ..arrays.claims import Claim, claim_ndarray
from ..arrays.contents import is_container, is_op, items_of, leaves_of, replace_leaves, size_of
from ..arrays.kinds import has_var, is_value
from ..arrays.parts import Visit, Walk
from ..arrays.regions import Regions
from ..core.access import OVERWRITE, READ, WRITE
from ..core.node import OpNode, Outcome
from ..core.targets import Declaration, Var
from ..core.waits import wait_for_op
from ..params import Param
from ..runtime.ndarrays import holds_objects
from .marks import Mark
from .parameters import Use

_NDARRAY = numpy.ndarray


class Argument:
    """Says what a task does to the value that is passed for one parameter."""

    def __init__(self, name: str, mark: Use, protect: bool) -> None:
        self.name = name
        self.mark = mark
        self.is_marked = mark is not None
        self.mode = OVERWRITE if mark is Mark.Out else READ if mark in (None, Mark.In) else WRITE
        self.is_protected = protect and not self.mode.writes  # Its arrays arrive read-only.
        self.declaration = Declaration(name, self.mode)

    def declare_simple(self, regions: Regions, op: OpNode, value: Any) -> bool:
        """Declare a plain array or a value, and return False for anything else."""
        if type(value) is _NDARRAY:
            if holds_objects(value):
                return False
            regions.add_claim(op, claim_ndarray(value), self.name, self.mode)
            return True
        return self._accept_value(value)

    def _accept_value(self, value: Any) -> bool:
        if type(value) is Param:
            if self.mode.writes:
                raise TypeError(f"{self.name}: a parameter cannot be written")
            return True
        if not is_value(value):
            return False
        if self.mode.writes and isinstance(value, numpy.generic):
            raise TypeError(f"{self.name}: a NumPy scalar cannot be written; pass a[i:i + 1]")
        return True


class WithOps(tuple[Any]):
    """Wraps the copy of a written container that has Ops among its items."""


class Declarer(Walk):
    """Declares the arguments of one call that are neither plain arrays nor values."""

    _regions: Regions
    _op: OpNode
    _capture: Any
    shared: list[Any] | None = None  # The call both reads and writes these containers.
    _has_changed_op = False

    def declare(self, argument: Argument, value: Any) -> Any:
        """Declare one argument, and return what the op should keep for it.

        That is `value`, or a copy if `value` is a container that the caller may go on to change.
        Declare the arguments that are written before those that are read.
        """
        if argument.declare_simple(self._regions, self._op, value):
            return value
        if not is_container(value):
            value = self._declare_leaf(argument, value)
        if is_container(value):
            self._has_changed_op = False
            enter = partial(self._declare_container, argument)
            value = replace_leaves(value, partial(self._declare_item, argument), {}, enter)
            if self._has_changed_op:
                return WithOps((replace_leaves(value, _same, {}, _copy_if_it_may_hold_ops),))
        return value

    def is_being_written(self, thing: object) -> bool:
        return bool(self._regions.whole_writers_of(thing))

    def add_variable(self, target: object, visit: Visit) -> None:
        Declaration(visit.name, visit.mode).add_one(self._op, self._regions, target)

    def add_claim(self, claim: Claim) -> None:
        self._regions.add_claim(self._op, claim, claim.argument, claim.mode)
        if self._capture is not None and claim.mode.writes:
            self._capture.written.add(id(claim.holder))

    def _declare_item(self, argument: Argument, value: Any) -> Any:
        """Wrap `_declare_leaf`, since Cython cannot pass a C method as a value."""
        return self._declare_leaf(argument, value)

    def _declare_leaf(self, argument: Argument, value: Any) -> Any:
        if type(value) is _NDARRAY and not holds_objects(value):
            self._regions.add_claim(self._op, claim_ndarray(value), argument.name, argument.mode)
        elif is_op(value):
            return self._declare_op(argument, value)
        elif is_value(value) or is_container(value):
            pass  # `replace_leaves` enters a container.
        elif type(value) is Param:
            raise value.misuse_error()
        elif type(value) is Var or has_var(value):
            argument.declaration.add_one(self._op, self._regions, value)
        else:
            self.add(value, argument.name, argument.mode, argument.is_marked)
        return value

    def _declare_op(self, argument: Argument, handle: Outcome) -> Any:
        op = self._op
        followed: set[int] = set()  # Another engine's result may be an Op too, even in a cycle.
        while handle._node.spec.owner is not op.spec.owner and handle._node.phase.state == "done":
            if not isinstance(handle._value, Outcome):
                return self._declare_leaf(argument, handle._value)
            if id(handle) in followed:
                break
            followed.add(id(handle))
            handle = handle._value
        if argument.mode.writes:
            self._declare_change(argument, handle)
        else:
            argument.declaration.add_one(op, self._regions, handle)
            self._regions.consume(op, handle, READ)
        return handle

    def _declare_change(self, argument: Argument, handle: Outcome) -> None:
        if handle._node.spec.owner is not self._op.spec.owner:
            raise ValueError(f"{argument.name}: {handle!r} belongs to another engine")
        self._has_changed_op = True
        consumers = None if self._capture is None else self._capture.consumers
        if declare_change(self._regions, self._op, handle, argument.mode, consumers):
            for leaf in leaves_of(handle._value, True):
                if is_container(leaf) and not has_var(leaf):
                    self.add(leaf, argument.name, argument.mode, True)
                elif not is_op(leaf):
                    self._declare_leaf(argument, leaf)

    def _declare_container(self, argument: Argument, container: Any) -> tuple[list[Any], bool]:
        """Return the items to declare, and whether the task gets a copy of the container."""
        if has_var(container):
            argument.declaration.add_one(self._op, self._regions, container)
            return [], False
        is_live = argument.mode.writes
        if type(container) is not tuple:
            self.add(container, argument.name, argument.mode, argument.is_marked)
        if not issubclass(type(container), tuple):
            is_live = self._will_change(container, argument)
        items = items_of(container)
        if argument.mode.writes:
            return items[: size_of(container)], False  # A dict's keys stay, even if they are Ops.
        if self.writes(container) and not _holds_op(items):
            self.shared = self.shared or []
            self.shared.append(container)
            return items, False
        return items, not is_live and len(items) >= size_of(container)

    def _will_change(self, container: Any, argument: Argument) -> bool:
        """Say whether another task may change the container before this task starts."""
        if self._capture is None:
            return self.is_being_written(container)
        wait_for_writers(self._regions, container)
        return self._capture.note_container(container, argument.mode.writes, argument.name)  # type: ignore[no-any-return]


def new_declarer(regions: Regions, op: OpNode, capture: Any) -> Declarer:
    declarer = Declarer.__new__(Declarer)
    declarer.set_up()
    declarer._regions, declarer._op, declarer._capture = regions, op, capture
    return declarer


def _same(value: Any) -> Any:
    return value


def _copy_if_it_may_hold_ops(container: Any) -> tuple[list[Any], bool]:
    """A container stays itself if it is empty, is too long to scan or has a variable."""
    items = [] if has_var(container) else items_of(container)
    return items, len(items) >= max(size_of(container), 1)


def _holds_op(items: list[Any]) -> bool:
    for item in items:  # noqa: SIM110, as this compiles to a plain loop.
        if is_op(item):
            return True
    return False


def wait_for_writers(regions: Regions, thing: object) -> None:
    """Wait for the pending ops that write `thing` as a whole.

    A capture calls this before it copies `thing`, or the copy would depend on timing.
    """
    for writer in regions.whole_writers_of(thing):
        wait_for_op(writer, None)
