"""Calls a Dask task. If the task is a fused one, this is often quicker than Dask's own call.

A fused task holds a small graph of *steps*. Dask sorts the steps with `dask.order` in each call,
which for a small chunk takes several times as long as running them. Most fused tasks are a chain
of steps, perhaps with *sources*, which need no other step. The best order is then plain: follow
the chain, and run each source just before its first user. Any other fused task is left to Dask.
"""

from __future__ import annotations

from typing import Any

from dask.task_spec import GraphNode, Task, TaskRef

from ..runtime.private import graph_of_dask_task
from .graphs import Key, Nodes

Plan = list[tuple[Key, list[Key]]]  # Each step comes with the steps whose last user it is.


def call(node: Any, inputs: dict[Key, Any]) -> Any:
    """Return the value of `node`, given the values of its dependencies."""
    if type(node) is not Task or (fused := graph_of_dask_task(node)) is None:
        return node(inputs)
    steps, last, arguments = fused
    plan = _plan_backwards(steps, last) if steps.keys().isdisjoint(arguments) else None
    if plan is None:
        return node(inputs)
    values = {name: _value_of(argument, inputs) for name, argument in arguments.items()}
    for key, spent in reversed(plan):
        values[key] = call(steps[key], values)
        for needed in spent:
            del values[needed]
    return values[last]


def _value_of(argument: Any, inputs: dict[Key, Any]) -> Any:
    if isinstance(argument, TaskRef):
        return inputs[argument.key]
    if isinstance(argument, GraphNode):
        return call(argument, {key: inputs[key] for key in argument.dependencies})
    return argument


def _plan_backwards(steps: Nodes, last: Key) -> Plan | None:
    """Return the steps from last to first, or None if they are not one chain and its sources."""
    needs: dict[Key, list[Key]] = {}
    users = dict.fromkeys(steps, 0)
    for key, step in steps.items():
        needs[key] = [needed for needed in step.dependencies if needed in steps]
        for needed in needs[key]:
            users[needed] += 1
    plan: Plan = []
    seen: set[Key] = set()
    links = [last]  # These are the steps of the chain whose users are all planned.
    while len(links) == 1:
        key = links.pop()
        plan.append((key, [needed for needed in needs[key] if needed not in seen]))
        seen.update(needs[key])
        for needed in needs[key]:
            users[needed] -= 1
            if users[needed]:
                continue
            if needs[needed]:
                links.append(needed)
            else:
                plan.append((needed, []))
    return plan if len(plan) == len(steps) and not users[last] else None
