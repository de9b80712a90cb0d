"""Calls of a task that take several ops: reductions, and calls that return several Ops.

A reduction is two ops. The *part* runs the user's function on private arrays. The *combination*
then folds those arrays into the targets, and the caller gets its Op. With ``returns=2``, two more
ops each pick one item of the result.
"""

from __future__ import annotations

import sys
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import HOST, DeviceType, gpu
from ...ctx.cuda.devices import gpu_of
from ..arrays.claims import Claim
from ..arrays.contents import is_op
from ..arrays.parts import claim_whole
from ..arrays.region_set import claims_of_op
from ..arrays.regions import consumed_by
from ..core.access import READ, WRITE
from ..core.node import OpNode
from ..core.thread_state import ThreadState, this_thread
from ..push import Pusher
from .binding import CallBinding, capture_of
from .current import CURRENT
from .definition import TaskDefinition
from .helpers import combine, pick
from .parameters import Selections
from .private_arrays import arrays_in, template_of
from .slots import ring_for
from .wrappers import ComputePart, ReduceAtOnce, Unpack

if TYPE_CHECKING:
    from collections.abc import Callable

_CURRENT, _NDARRAY, _READ, _WRITE = CURRENT, numpy.ndarray, READ, WRITE


class _Plan:
    """The bindings that stand in for one binding of the task.

    `part` and `local_part` serve a reduction that is two ops. `whole` serves any other call.
    """

    def __init__(self, definition: TaskDefinition, binding: CallBinding) -> None:
        self.returns = definition.selections.returns
        if self.returns > 1:
            unpack = Unpack(binding.fn, binding.is_coroutine, definition.name, self.returns)
            binding = binding.with_function(unpack, False)
        # This has the position, the name and the ufunc of each argument that is reduced into.
        self.reduced = [
            (place, argument.name, argument.mark)
            for place, argument in enumerate(binding.arguments)
            if isinstance(argument.mark, numpy.ufunc)
        ]
        self.whole = self.part = self.local_part = binding
        if self.reduced:
            call = binding.fn, binding.is_coroutine, self.reduced
            protected = {
                at: one.name for at, one in enumerate(binding.arguments) if one.is_protected
            }
            self.whole = binding.with_function(ReduceAtOnce(*call), False)
            self.part = binding.with_function(ComputePart(*call, protected), False)
            self.local_part = self.part.with_function(self.part.fn, True)


def call_composite(
    definition: TaskDefinition, args: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    """Push the ops of one call, and return its Op, or a tuple of Ops if it has several results."""
    binding, values = definition.bind_call(args, keywords)
    plans: dict[object, Any] = definition.bindings
    plan = plans.get(binding)
    if plan is None:
        plan = plans.setdefault(binding, _Plan(definition, binding))
    handle = _push_reduction(definition, plan, values) if plan.reduced else None
    if handle is None:
        handle = definition.push(plan.whole, values)
    if plan.returns == 1:
        return handle
    return tuple([_pick(definition, handle, at) for at in range(plan.returns)])


def _pick(definition: TaskDefinition, handle: Any, index: int) -> Any:
    picker = _helper(pick, definition, sys.intern(f"{definition.name}[{index}]"))
    picker.ctx = handle._node.spec.ctx
    item = picker.call((handle, index), {})
    item._source = handle._source or handle._node  # Cancelling one item then cancels the call.
    return item


def _helper(fn: Callable[..., Any], definition: TaskDefinition, name: str) -> TaskDefinition:
    """Define a task of the engine's own that serves a call of the user's."""
    model = _model(fn, definition.local)
    helper = model.copy()
    helper.name, helper.priority = name, definition.priority
    return helper


@cache
def _model(fn: Callable[..., Any], is_local: bool) -> TaskDefinition:
    model = TaskDefinition(fn, Selections((), (), (), {}, 1, False))
    model.local = is_local
    return model


def _push_reduction(definition: TaskDefinition, plan: _Plan, values: tuple[Any, ...]) -> Any:
    """Push a call as a part and a combination, or return None if it has to be one op."""
    part_values = list(values)
    targets: list[Any] = []  # Each is an array or an Op.
    names: dict[int, str] = {}  # This has each target's parameter, by the target's id.
    results: list[Any] = []  # These are the Ops among the targets.
    for place, name, ufunc in plan.reduced:
        for target in arrays_in(values[place]):
            targets.append(target)
            names[id(target)] = name
            if is_op(target):
                results.append(target)
        part_values[place] = template_of(values[place], name, ufunc)
    thread: ThreadState = this_thread()
    if thread.is_in_task():
        return None
    pusher: Pusher = _CURRENT.of_thread(thread)
    for result in results:
        # A part needs the result's shape, which each launch of a graph may change.
        if result._node.spec.owner is not pusher._scheduler or result._node.phase.is_captured:
            return None

    first = targets[0] if targets else None
    device = gpu_of_value(first)
    ring = ring_for(pusher, id(claim_whole(first).anchor()), capture_of(pusher))
    slot = ring.take_slot()

    binding = plan.local_part if results else plan.part
    part = _part_of(definition, device).new_op(pusher, binding, tuple(part_values))
    scheduler = pusher._scheduler
    for result in results:  # The part needs only their shapes, so it waits for no change to them.
        part.add_use(scheduler.lock.read(scheduler.result_var, result._node), _READ)
    part.add_use(slot, _READ)
    writes = _writes_of(part)

    op = _new_combination(definition, pusher, (pusher._submit(part), *targets), device)
    for claim in claims_of_op(op):
        claim.argument = names.get(id(claim.holder), claim.argument)
    if writes is not None:
        writes.add_to(pusher, op)
    op.add_use(slot, _WRITE)
    ring.latest = op
    handle = pusher._submit(op)
    handle._source = part
    return handle


def _part_of(definition: TaskDefinition, device: int | None) -> TaskDefinition:
    part = definition.copy()
    part.name = sys.intern(f"{definition.name} (part)")
    if device is not None:
        part.ctx = part.ctx or gpu(device)
    return part


def _new_combination(
    definition: TaskDefinition, pusher: Pusher, args: tuple[Any, ...], device: int | None
) -> OpNode:
    helper = _helper(combine, definition, definition.name)
    helper.no_skip = definition.no_skip
    helper.ctx = HOST if device is None else gpu(device)
    binding, values = helper.bind_call(args, {})
    return helper.new_op(pusher, binding, values)


def gpu_of_value(value: Any) -> int | None:
    """Return the GPU of an array, or the GPU on which an Op's result was most likely made."""
    if not is_op(value):
        return None if type(value) is _NDARRAY else gpu_of(value)
    if value.state == "done" and isinstance(value._value, _NDARRAY):
        return None
    ctx = value._node.spec.ctx
    return ctx.device_id if ctx is not None and ctx.device_type is DeviceType.GPU else None


def _writes_of(part: OpNode) -> _Writes | None:
    """Call this before the part is pushed, since a finished op forgets its targets."""
    if part.kept is None and not _has_write(part):
        return None
    return _Writes(part)


def _has_write(op: OpNode) -> bool:
    use = op.uses
    while use is not None:
        if use.mode.writes:
            return True
        use = use.next
    claim: Claim
    for claim in claims_of_op(op):  # noqa: SIM110, as this compiles to a plain loop.
        if claim.mode.writes:
            return True
    return False


class _Writes:
    """What a part writes. The combination declares the same, since only it raises the error."""

    def __init__(self, part: OpNode) -> None:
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
