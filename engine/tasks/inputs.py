"""Makes a task's arguments ready when it runs, and checks them when it returns."""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy

from ...ctx.errors import EngineError
from ..arrays.attributes import attributes_of, set_attributes
from ..arrays.claims import claim_ndarray
from ..arrays.contents import Seen, is_container, is_op, items_of, replace_leaves
from ..arrays.kinds import is_changed_by_use, is_value, kind_of
from ..arrays.libraries import may_be_sorted_by_reading
from ..arrays.parts import claims_of
from ..runtime.free_lists import use_free_lists
from ..runtime.ndarrays import allow_writes, is_writable, read_only_view
from .arguments import Argument, WithOps

_NDARRAY = numpy.ndarray


class Inputs:
    """Tracks the views and copies that one run of a task gets in place of its arguments."""

    values: tuple[Any, ...]
    prepared: list[Any]
    views: list[Any] | None = None  # These stand for writable arrays inside Ops and containers.
    seen: Seen | None = None
    written: tuple[str, ...] | None = None  # These written parameters have containers in `seen`.
    copies: list[Any] | None = None  # These are the copies that field marks ask for.

    def prepare(self, arguments: list[Argument], values: tuple[Any, ...]) -> list[Any]:
        """Replace Ops by their results, and arrays that are only read by read-only views."""
        prepared: list[Any] = [None] * len(values)
        for index in range(len(values)):
            argument, value = arguments[index], values[index]
            if type(value) is _NDARRAY:
                value = read_only_view(value) if argument.is_protected else value
            elif argument.mode.writes:
                if is_op(value):
                    value = self._prepare_leaf(argument, value)
                elif type(value) is WithOps:
                    value = self._prepare_other(argument, value[0])
                    self.written = (*(self.written or ()), argument.name)
            elif not is_value(value):
                value = self._prepare_other(argument, value)
            prepared[index] = value
        self.values, self.prepared = values, prepared
        return prepared

    def pass_as_is(self, container: Any) -> None:
        """Let the task have this very container, and allow it to change the container."""
        self.seen = self.seen or {}
        self.seen[id(container)] = container, None, "", container

    def _prepare_other(self, argument: Argument, value: Any) -> Any:
        value = self._prepare_leaf(argument, value)
        if not is_container(value):
            return value
        self.seen = self.seen or {}
        prepare = partial(self._prepare_item, argument)
        return replace_leaves(value, prepare, self.seen, None, argument.name)

    def _prepare_item(self, argument: Argument, value: Any) -> Any:
        """Wrap `_prepare_leaf`, since Cython cannot pass a C method as a value."""
        return self._prepare_leaf(argument, value)

    def _prepare_leaf(self, argument: Argument, value: Any) -> Any:
        if is_op(value):
            phase = value._node.phase
            is_known = phase.is_launched or phase.is_done
            value = accept_result(argument, value._value if is_known else value.result())
        if not (argument.is_protected and issubclass(type(value), _NDARRAY)):
            return value
        if not is_writable(value):
            return value  # It may be a singleton, such as `numpy.ma.masked`.
        view = read_only_view(value)
        if type(value) is not _NDARRAY:
            set_attributes(view, attributes_of(value))
        self._add_view(view)
        return view

    def _add_view(self, view: Any) -> None:
        self.views = self.views or []
        self.views.append(view)

    def finish(self, result: Any) -> None:
        """Make the read-only views writable again, along with any views of them in `result`.

        Raise if the task has changed a copy, since that change would be lost.
        """
        may_hold_views = result is not None and not is_value(result)
        for index in range(len(self.values)):
            value, view = self.values[index], self.prepared[index]
            if view is not value and type(value) is _NDARRAY and is_writable(value):
                allow_writes(view)
                if may_hold_views:
                    self._add_view(view)
        if self.views is not None:
            for view in self.views:
                allow_writes(view)
            if may_hold_views:
                _unprotect_views_in(result, self.views)
        if self.seen is not None:
            _check_unchanged(self.seen, self.written or ())
        if self.copies is not None:
            for copy in self.copies:
                copy.check()


def new_inputs() -> Inputs:
    return Inputs.__new__(Inputs)


def accept_result(argument: Argument, result: Any) -> Any:
    """Return what to pass for an Op that has this result.

    Other tasks may be reading the result too, so it is copied or refused if reading changes it.
    """
    if argument.is_marked or is_value(result):
        return result
    if is_changed_by_use(result):
        raise EngineError(
            f"{argument.name}: using a {type(result).__name__} changes it, but the task only reads "
            "the Op that returned it; mark the parameter de.InOut, or pass its result()"
        )
    is_unsafe = kind_of(result).is_sparse and may_be_sorted_by_reading(result, False)
    return result.copy() if is_unsafe else result


def _unprotect_views_in(result: Any, views: list[Any]) -> None:
    if type(result) is _NDARRAY and is_writable(result):
        return
    locked = [
        claim
        for claim in claims_of(result)
        if issubclass(type(claim.holder), _NDARRAY) and not is_writable(claim.holder)
    ]
    owners = {id(claim_ndarray(view).anchor()) for view in (views if locked else ())}
    for claim in locked:
        # NumPy itself makes a view read-only if its items overlap, as after a broadcast.
        if id(claim.anchor()) in owners and claim.holder.nbytes <= claim.layout.span:
            allow_writes(claim.holder)


def _check_unchanged(seen: Seen, written: tuple[str, ...]) -> None:
    """Raise if the task has changed a container that it only reads, or of which it has a copy."""
    for container, items, name, _ in seen.values():
        if items is None or issubclass(type(container), tuple):
            continue
        now = items_of(container)
        if len(now) != len(items) or not all(map(operator.is_, now, items)):
            raise EngineError(
                f"the task changed {name}, which it only reads; mark it de.InOut"
                if name not in written
                else f"the task added, removed or replaced an item of {name}, but that held Ops, "
                "so the task has a copy of it; change the items in place, or pass their results"
            )


use_free_lists(Inputs)
