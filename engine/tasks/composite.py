"""Calls of a task that take several ops: reductions, and calls that return several Ops.

A reduction is two ops. The *part* runs the user's function on private arrays. The second op
combines those with the targets, and the caller gets its Op. With ``returns=2``, two more ops each
pick one item of the result.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import HOST, Context, DeviceType, gpu
from ...ctx.cuda.devices import gpu_of
from ..arrays.contents import is_op
from ..arrays.parts import claim_whole
from ..arrays.region_set import claims_of_op
from ..arrays.regions import consumed_by
from ..core.access import READ, WRITE
from ..core.lock import this_thread
from .current import CURRENT
from .definition import TaskDefinition, submit
from .parameters import Selections
from .private_arrays import Blank, arrays_in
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
            binding = binding.with_function(Unpack(binding, definition.name, count), False)
        marks = [argument.mark for argument in binding.arguments]
        self.places = [at for at, mark in enumerate(marks) if isinstance(mark, numpy.ufunc)]
        self.part = binding.with_function(ComputePart(binding, self.places), False)
        self.local_part = self.part.with_function(self.part.fn, True)
        self.whole = binding
        if self.places:
            self.whole = binding.with_function(ReduceAtOnce(binding, self.places), False)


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
    item = picker.call((handle, index), {})
    item._source = handle._source or handle._node  # So cancelling one item cancels the call.
    return item


def _helper(fn: Callable[..., Any], definition: TaskDefinition, name: str) -> TaskDefinition:
    """Define a task of the engine's own that serves a call of the user's."""
    helper = _model(fn, definition.local).__copy__()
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
        self._definition, self._values = definition, list(values)
        self._targets: list[Any] = []  # These are arrays and Ops.
        self._names: dict[int, str] = {}  # This has each target's parameter, by the target's id.
        for place in plan.places:
            argument, targets = plan.part.arguments[place], arrays_in(values[place])
            self._values[place] = Blank(values[place], argument.name, argument.mark)
            self._targets += targets
            self._names |= {id(target): argument.name for target in targets}
        self._results = [target for target in self._targets if is_op(target)]
        self._binding = plan.local_part if self._results else plan.part

    def can_be_split(self) -> bool:
        """A part cannot be given the shape of a result that each launch of a graph makes anew."""
        if this_thread().is_in_task():
            return False
        scheduler = CURRENT.get()._scheduler
        nodes = [result._node for result in self._results]
        return all(op.spec.owner is scheduler and not op.phase.is_captured for op in nodes)

    def push(self) -> Any:
        pusher, first = CURRENT.get(), next(iter(self._targets), None)
        device = gpu_of_value(first)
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

    def _new_part(self, pusher: Pusher, ctx: Context | None) -> OpNode:
        definition, scheduler = self._definition.__copy__(), pusher._scheduler
        definition.name = sys.intern(f"{definition.name} (part)")
        definition.ctx = definition.ctx or ctx
        part = definition.new_op(pusher, self._binding, tuple(self._values))
        for result in self._results:  # It needs just their shapes, and so follows no change.
            part.add_use(scheduler.lock.read(scheduler.result_var, result._node), READ)
        return part

    def _new_combination(self, pusher: Pusher, part: object, device: int | None) -> OpNode:
        definition = _helper(combine, self._definition, self._definition.name)
        definition.no_skip = self._definition.no_skip
        definition.ctx = HOST if device is None else gpu(device)
        op = definition.new_op(pusher, *definition.bind_call((part, *self._targets), {}))
        for claim in claims_of_op(op):
            claim.argument = self._names.get(id(claim.holder), claim.argument)
        return op


def gpu_of_value(value: Any) -> int | None:
    """The GPU of an array, or the one on which an Op's result was most likely made."""
    if not is_op(value):
        return gpu_of(value)
    if value.state == "done" and isinstance(value._value, numpy.ndarray):
        return None
    ctx = value._node.spec.ctx
    return ctx.device_id if ctx is not None and ctx.device_type is DeviceType.GPU else None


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
