"""Calls of a task that take several ops: reductions, and calls that return several Ops.

A reduction is two ops. The *part* runs the user's function on private arrays. The second op
combines those with the targets, and the caller gets its Op. With ``returns=2``, two more ops each
pick one item of the result.
"""

from __future__ import annotations

import copy
import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import HOST, Context, gpu
from ...ctx.cuda.devices import gpu_of
from ..arrays.contents import is_op, leaves_of, replace_leaves
from ..arrays.parts import claim_whole
from ..arrays.region_set import claims_of_op
from ..arrays.regions import consumed_by
from ..core.access import READ, WRITE
from ..core.lock import this_thread
from .current import CURRENT
from .definition import TaskDefinition, submit
from .parameters import Selections
from .private_arrays import Blank
from .slots import ring_for
from .wrappers import ComputePart, ReduceAtOnce, Unpack, combine, pick

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.node import OpNode
    from ..push import Pusher
    from .binding import CallBinding


class _Plan:
    """The bindings that stand in for one binding of the task."""

    def __init__(self, definition: TaskDefinition, binding: CallBinding) -> None:
        count = definition.selections.returns
        if count > 1:
            binding = binding.with_function(Unpack(binding, definition.name, count))
        marks = [argument.mark for argument in binding.arguments]
        self.places = [at for at, mark in enumerate(marks) if isinstance(mark, numpy.ufunc)]
        self.part = binding.with_function(ComputePart(binding, self.places))
        self.whole = binding
        if self.places:
            self.whole = binding.with_function(ReduceAtOnce(binding, self.places))


def call_composite(
    definition: TaskDefinition, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    binding, values = definition.bind_call(args, keywords)
    plans: dict[object, Any] = definition.bindings
    plan = plans.get(binding) or plans.setdefault(binding, _Plan(definition, binding))
    if plan.places and (reduction := _Reduction(definition, plan, values)).can_be_split():
        handle = reduction.push()
    else:
        handle = definition.push(plan.whole, values)
    count = definition.selections.returns
    return handle if count == 1 else tuple(_pick(definition, handle, at) for at in range(count))


def _pick(definition: TaskDefinition, handle: Any, index: int) -> Any:
    picker = _helper(pick, definition, sys.intern(f"{definition.name}[{index}]"))
    picker.ctx = handle._node.spec.ctx
    return picker.call((handle, index), {})


def _helper(fn: Callable[..., Any], definition: TaskDefinition, name: str) -> TaskDefinition:
    """Define a task of the engine's own that serves a call of the user's."""
    helper = copy.copy(_model(fn, definition.local))
    helper.name, helper.priority = name, definition.priority
    return helper


@cache
def _model(fn: Callable[..., Any], is_local: bool) -> TaskDefinition:
    model = TaskDefinition(fn, Selections((), (), (), {}, 1, False))
    model.local = is_local
    return model


class _Reduction:
    """One call that is pushed as two ops."""

    def __init__(self, definition: TaskDefinition, plan: _Plan, values: tuple[Any, ...]) -> None:
        self._definition, self._binding, self._values = definition, plan.part, list(values)
        self._places = plan.places
        given = [values[place] for place in plan.places]
        self._results = [leaf for leaf in leaves_of(given, False) if is_op(leaf)]
        self._targets: list[Any] = []
        self._names: dict[int, str] = {}  # This has each target's parameter, by the target's id.

    def can_be_split(self) -> bool:
        """The shape of a pending result is not known."""
        is_known = all(result._has_value for result in self._results)
        return is_known and not this_thread().is_in_task()

    def push(self) -> Any:
        for place in self._places:
            self._replace_by_blank(place)
        pusher, first = CURRENT.get(), next(iter(self._targets), None)
        device = gpu_of(first)
        capture = None if pusher._find_sink is None else pusher._find_sink(pusher._scheduler)
        ring = ring_for(pusher, id(claim_whole(first).anchor()), capture)
        slot = ring.take_slot()

        part = self._new_part(pusher, None if device is None else gpu(device))
        part.add_use(slot, READ)
        writes = _Writes(part)
        op = self._new_combination(pusher, submit(pusher, part), device)
        writes.add_to(pusher, op)
        op.add_use(slot, WRITE)
        ring.latest = op
        handle = submit(pusher, op)
        handle._source = part
        return handle

    def _replace_by_blank(self, place: int) -> None:
        argument, value, known = (
            self._binding.arguments[place],
            self._values[place],
            len(self._targets),
        )
        if self._results:
            value = replace_leaves(value, lambda leaf: leaf._value if is_op(leaf) else leaf, {})
        self._values[place] = Blank(value, argument.name, argument.mark, self._targets)
        self._names |= {id(target): argument.name for target in self._targets[known:]}

    def _new_part(self, pusher: Pusher, ctx: Context | None) -> OpNode:
        definition = copy.copy(self._definition)
        definition.name = sys.intern(f"{definition.name} (part)")
        definition.ctx = definition.ctx or ctx
        return definition.new_op(pusher, self._binding, tuple(self._values))

    def _new_combination(self, pusher: Pusher, part: object, device: int | None) -> OpNode:
        definition = _helper(combine, self._definition, self._definition.name)
        definition.no_skip = self._definition.no_skip
        definition.ctx = HOST if device is None else gpu(device)
        binding, values = definition.bind_call((part, *self._targets, *self._results), {})
        op = definition.new_op(pusher, binding, values)
        for claim in claims_of_op(op):
            claim.argument = self._names.get(id(claim.holder), claim.argument)
        return op


class _Writes:
    """What a part writes. The second op declares it too, since a failure shows only there."""

    def __init__(self, part: OpNode) -> None:
        """Call this before the push, as a finished op forgets its targets."""
        self._uses = [(use.var, use.mode) for use in part.all_uses() if use.mode.writes]
        self._claims = [claim for claim in claims_of_op(part) if claim.mode.writes]
        self._changed = [(handle, mode) for handle, mode in consumed_by(part) if mode.writes]
        self._kept = [kept for kept in part.kept or () if not is_op(kept)]

    def add_to(self, pusher: Pusher, op: OpNode) -> None:
        for var, mode in self._uses:
            op.add_use(var, mode)
        for claim in self._claims:
            pusher._regions.add_claim(op, claim.repeat(claim.holder), claim.argument, claim.mode)
        for handle, mode in self._changed:
            op.keep(handle)
            pusher._regions.consume(op, handle, mode)
        for kept in self._kept:
            op.keep(kept)
