"""Says in words what is unfinished and why. Every function needs the engine's lock."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .deadlock import chain, upstream
from .node import FenceNode, OpNode, label

if TYPE_CHECKING:
    from .scheduler import Scheduler

_MOST_LINES = 24


def describe_all(scheduler: Scheduler, brief: bool = False) -> str:
    everything = scheduler.graph.ops()
    holders = {successor: op for op in everything for successor in op.successors()}
    ops = [op for op in everything if op.kind != "fence" and not op.done]
    if not ops:
        return "no unfinished ops"
    ops.sort(key=lambda op: op.state != "running")
    return "\n".join([f"{len(ops)} unfinished op(s):", *_lines(ops, holders, brief)])


def describe_wait(target: OpNode) -> str:
    found = upstream(target)
    ops = [op for op in found if op.kind != "fence"]
    holders = {dependant: op for op, dependant in found.items() if dependant is not None}
    if not ops and target.scheduler.fence_lane is not None:
        return "data is on its way home, or a callback is still running"
    if not ops:
        return "a callback, or the function of a completed async op, is still running"
    # Follow one chain to its end: the op at fault is most likely a running one that needs nothing.
    end = min(ops, key=lambda op: (op in holders, op.state != "running", op.seq))
    path = chain(found, end)
    holders.update(zip(path, path[1:], strict=False))  # noqa: RUF007
    lines = ["it is stuck behind:", *_lines(path, holders, brief=True)]
    running = [op for op in target.scheduler.graph.ops() if op.state == "running"]
    if others := [op for op in running if op not in path]:
        lines += ["also running:", *_lines(others, holders, brief=True)]
    return "\n".join(lines)


def _lines(ops: list[OpNode], holders: dict[OpNode, OpNode], brief: bool) -> list[str]:
    if brief and len(ops) > _MOST_LINES:
        half = _MOST_LINES // 2
        return [
            *_lines(ops[:half], holders, brief),
            f"  ... {len(ops) - 2 * half} more ...",
            *_lines(ops[-half:], holders, brief),
        ]
    return [f"  {label(op.name, op.code, op.lasti)}: {_status(op, holders.get(op))}" for op in ops]


def _status(op: OpNode, holder: OpNode | None) -> str:
    if op.state == "running":
        if op.awaiting:
            awaited = op.awaiting[-1]
            what = "other ops" if awaited.kind == "fence" else repr(awaited.name)
            return f"running, and waiting for {what}"
        if op.job is not None and op.job.in_flight:
            return f"launched, and waiting for {op.job.where(op)}"
        return "running" if op.in_function else "waiting for async_on_complete"
    if op.queued:
        return "ready, but not started"
    if holder is None:
        return op.state
    if isinstance(holder, FenceNode):
        return f"{op.state}, behind a fence"
    theirs = set(holder.variables())
    names = [var.name for var in op.variables() if var in theirs]
    through = next((f" on variable {name!r}" for name in names if name is not None), "")
    return f"{op.state}, behind {holder.name!r}{through}"
