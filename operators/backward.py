"""Pushes the backward pass."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .buffer import Buffer
from .options import OpReq, assign
from .tape import Leaf, Origin, Output, Step, Target

if TYPE_CHECKING:
    from collections.abc import Container

    from ..engine import Engine, OpContext, Var


def push_backward(
    engine: Engine,
    origin: Output,
    out_grad: Buffer,
    is_private: bool,
    only: Container[Origin] | None = None,
) -> None:
    """Push the backward op of each recorded call that leads to `origin`, newest first.

    If `is_private` is true, no user holds `out_grad`, so it may be overwritten. If `only` is given,
    only the leaves in it get their gradients.
    """
    steps = _steps_behind(origin.step)
    for step in steps:
        step.check()  # Every step is checked before any push, so an error changes no gradient.
    leaves = [one for step in steps for one in step.origins if isinstance(one, Leaf)]
    leaves += [leaf for step in steps for leaf in step.leaves.values()]
    if any(leaf.grad is out_grad for leaf in leaves):  # This pass will overwrite it, so copy it.
        given, out_grad = out_grad, out_grad.like(engine)
        push_assign(engine, (out_grad, OpReq.WRITE), given)
    ignored = set() if only is None else {leaf for leaf in leaves if leaf not in only}
    pending = {origin.step: {origin.position: out_grad}}
    written: set[Leaf] = set()

    def target_for(origin: Leaf | Output, spare: Buffer) -> Target:
        if isinstance(origin, Leaf):
            adds = origin.adds or origin in written
            written.add(origin)
            origin.grad.writes += 1
            return origin.grad, OpReq.ADD if adds else OpReq.WRITE
        grad = pending.setdefault(origin.step, {}).setdefault(origin.position, spare)
        return grad, OpReq.WRITE if grad is spare else OpReq.ADD

    for step in steps:
        out_grads = pending.pop(step)
        for position, leaf in step.leaves.items():
            if position in out_grads and leaf not in ignored:
                push_assign(engine, target_for(leaf, leaf.grad), out_grads[position])
        targets: list[Target] = []
        repeats: list[tuple[Leaf | Output, Buffer]] = []
        for position, source in enumerate(step.origins):
            spare = Buffer(engine, *step.input_kinds[position])
            if source is None or source in ignored:
                targets.append((spare, OpReq.NULL))
            elif source in step.origins[:position]:
                # One function must not be handed the same gradient twice.
                targets.append((spare, OpReq.WRITE))
                repeats.append((source, spare))
            else:
                reusable = out_grads.get(0)
                if reusable is out_grad and not is_private:
                    reusable = None
                if position == 0 and reusable is not None and _may_reuse(step, reusable):
                    spare = reusable
                grad, req = target_for(source, spare)
                targets.append((grad, OpReq.WRITE_INPLACE if grad is reusable else req))
        step.push_backward(engine, out_grads, targets)
        for source, part in repeats:
            push_assign(engine, target_for(source, part), part)


def _may_reuse(step: Step, grad: Buffer) -> bool:
    is_alike = step.input_kinds[0] == (grad.shape, grad.dtype, grad.ctx)
    return is_alike and step.may_overwrite_out_grad()


def push_assign(engine: Engine, target: Target, part: Buffer) -> None:
    """Write or add a gradient that is already on the target's device."""
    (total, req), roles = target, dict[str, Any](declare(engine, [part], [target]))
    name = "add_gradient" if req is OpReq.ADD else "copy_gradient"
    engine.push(_assign, total, req, part, ctx=total.ctx, name=name, **roles)


def _assign(op_ctx: OpContext, total: Buffer, req: OpReq, part: Buffer) -> None:
    assign(total.allocated(), req, part.array)


def _steps_behind(last: Step) -> list[Step]:
    """Return `last` and the steps that lead to it, each after the steps that use its outputs."""
    found, fresh = {last}, [last]
    while fresh:
        origins: list[Origin] = fresh.pop().origins
        for origin in origins:
            if isinstance(origin, Output) and origin.step not in found:
                found.add(origin.step)
                fresh.append(origin.step)
    return sorted(found, key=attrgetter("serial"), reverse=True)


def declare(engine: Engine, reads: list[Buffer], targets: list[Target]) -> dict[str, list[Var]]:
    """Return the `reads`, `writes` and `overwrites` arguments for the push of a backward op."""
    roles: dict[str, list[Var]] = {"reads": [], "writes": [], "overwrites": []}
    roles["reads"] = [buffer.var_in(engine) for buffer in reads]
    for buffer, req in targets:
        roles["writes" if req is OpReq.ADD else "overwrites"].append(buffer.var_in(engine))
    return roles
