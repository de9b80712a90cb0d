"""Does the work of `de.clear_failure` and of `Engine.clear_failure`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..arrays.region_set import claims_of_op
from ..core.access import OVERWRITE
from ..core.node import OpNode, Outcome, new_node
from ..core.scheduler import scheduler_of
from ..core.spec import new_spec
from ..core.targets import Declaration
from ..core.thread_state import this_thread
from ..runtime.cpython import require_stack
from .binding import bind
from .definition import submit
from .task import task

if TYPE_CHECKING:
    from ..push import Pusher

_CLEARED = Declaration("target", OVERWRITE)

# Only a task can overwrite an Op's result, since the result may not exist yet.
_TASK = task(lambda result: None, overwrites=0).options(name="clear_failure")._definition
_BINDING = bind(_TASK.fn, _TASK.parameters, count=1, keywords=(), protect=True, is_local=True)


def clear_failures(pusher: Pusher, targets: tuple[Any, ...]) -> None:
    """Push an op that overwrites each target. With no targets, clear every failure."""
    scheduler, regions = pusher._scheduler, pusher._regions
    if not targets:
        pusher._refuse_in_capture("clear_failure() without targets")
        require_stack()
        scheduler.lock.call_soon(regions.clear_all_failures)
    # This node is never pushed. It collects the targets, so that all are checked before any push.
    everything = _new_clear(pusher)
    for target in targets:
        _CLEARED.add(everything, regions, target)
    handles = [kept for kept in everything.kept or () if issubclass(type(kept), Outcome)]
    for handle in handles:
        _check_changed(pusher, handle)
    scheduler.check(everything, this_thread())
    # Each target gets an op of its own, or the slowest would hold up the rest.
    for var in everything.variables():
        op = _new_clear(pusher)
        op.add_use(var, OVERWRITE)
        submit(pusher, op)
    for claim in claims_of_op(everything):
        op = _new_clear(pusher)
        _CLEARED.add_one(op, regions, claim)
        submit(pusher, op)
    for handle in handles:
        submit(pusher, _TASK.new_op(pusher, _BINDING, (handle,)))


def _new_clear(pusher: Pusher) -> OpNode:
    return new_node(new_spec(pusher._scheduler, "clear", "clear_failure"))


def _check_changed(pusher: Pusher, handle: Any) -> None:
    """Refuse an Op unless a task has been given its result to change."""
    if scheduler_of(handle._node) is not pusher._scheduler:
        raise ValueError(f"target: {handle!r} belongs to another engine")
    if handle._changes is None or handle._changes.var is None:
        raise TypeError(
            f"target: no task changes the result of {handle!r}, and an Op's own failure cannot be "
            "cleared; push it again"
        )
