"""Describes the unfinished ops and what holds them up. Call these functions through `Lock.read`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .deadlock import is_shown, path_to, upstream
from .fences import Fence
from .scheduler import scheduler_of

if TYPE_CHECKING:
    from .node import OpNode
    from .scheduler import Scheduler

_MOST_LINES = 24
_FREE_OPS, _OPS_PER_SECOND = 256, 1_000_000


def describe_all(scheduler: Scheduler, brief: bool = False) -> str:
    everything = scheduler.graph.ops()
    holders: dict[OpNode, OpNode] = {}
    for op in everything:
        for successor in op.successors():
            holders[successor] = holders.get(op, op) if op.spec.kind == "join" else op
    ops = [op for op in everything if is_shown(op) and not op.phase.is_done]
    if not ops:
        return "no unfinished ops"
    ops.sort(key=lambda op: not op.phase.is_running)
    return "\n".join([f"{len(ops)} unfinished op(s):", *_lines(ops, holders, brief)])


def describe_wait(target: OpNode, seconds: float | None = None) -> str:
    """Describe the ops that hold up a wait for `target`, which has lasted `seconds`.

    Finding them may mean searching the whole graph, so the search is left out if it would take
    longer than the wait did.
    """
    scheduler = scheduler_of(target)
    unfinished = scheduler.counters.unfinished
    if seconds is not None and unfinished > _FREE_OPS + max(seconds, 0) * _OPS_PER_SECOND:
        return f"{unfinished} ops are unfinished, and the engine's describe() says why"
    found = upstream(scheduler.graph, target)
    ops = [op for op in found if is_shown(op)]
    holders = {dependant: op for op, dependant in found.items() if dependant is not None}
    if not ops and scheduler.fence_hook is not None:
        return "data is being fetched, or a callback is still running"
    if not ops:
        return "a callback, or the function of a completed async op, is still running"
    # Follow one chain to its end: the op at fault is most likely a running one that needs nothing.
    end = min(ops, key=lambda op: (op in holders, not op.phase.is_running, op.seq))
    path = path_to(found, end)
    holders.update(zip(path, path[1:], strict=False))  # noqa: RUF007
    lines = ["it is stuck behind:", *_lines(path, holders, brief=True)]
    running = [op for op in scheduler.graph.ops() if op.phase.is_running]
    on_path = set(path)
    if others := [op for op in running if op not in on_path]:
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
    return [f"  {op.spec.label()}: {_status(op, holders.get(op))}" for op in ops]


def _status(op: OpNode, holder: OpNode | None) -> str:
    if op.phase.is_running:
        if op.awaited():
            awaited = op.awaited()[-1]
            what = "other ops" if isinstance(awaited, Fence) else repr(awaited.spec.name)
            return f"running, and waiting for {what}"
        if op.job is not None and op.phase.is_in_flight:
            return f"launched, and waiting for {op.job.where(op)}"
        is_at_work = op.phase.is_in_function or op.phase.has_ended
        return "running" if is_at_work else "waiting for async_on_complete"
    if op.phase.is_queued:
        return "ready, but not started"
    if holder is None:
        return op.phase.state
    if isinstance(holder, Fence):
        return f"{op.phase.state}, behind a fence"
    theirs = set(holder.variables())
    names = [var.name for var in op.variables() if var in theirs]
    through = next((f" on variable {name!r}" for name in names if name is not None), "")
    return f"{op.phase.state}, behind {holder.spec.name!r}{through}"
