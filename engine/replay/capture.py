"""Takes the pushes of a ``with engine.capture():`` block in place of the scheduler."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..aio.wakers import current_task
from ..core.errors import closed_error
from ..core.scheduler import deleted_error, scheduler_of
from ..core.thread_state import ThreadState, this_thread
from ..params import ParamSet
from ..runtime.collector import is_collecting, watch_collections

if TYPE_CHECKING:
    from ..core.access import VarNode
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler

ENTERED_CAPTURES: ContextVar[tuple[Capture, ...]] = ContextVar("depengine.captures", default=())


def open_capture(scheduler: Scheduler) -> Capture | None:
    """Return the capture that takes the caller's pushes, or None.

    Only the code that opened a capture pushes into it. Other threads, async tasks, ops and
    finalisers push as usual, even if they have inherited the block's context.
    """
    for capture in ENTERED_CAPTURES.get():
        if capture.opened_by == _caller(scheduler):
            return None if is_collecting() else capture
    return None


def _caller(scheduler: Scheduler) -> tuple[object, ...]:
    thread = this_thread()
    return scheduler, thread, thread.op, current_task()


class Capture:
    """The `Sink` that records the pushes of one block."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.opened_by = _caller(scheduler)
        self.ops: dict[OpNode, int] = {}  # This maps each op to its index.
        self.params = ParamSet()
        # This maps each container's id to the container and whether a task writes it.
        self._containers: dict[int, tuple[object, bool]] = {}
        self.written: set[int] = set()  # Captured tasks write the objects with these ids whole.
        # This maps the variable of each Op's result to the ops that use the result.
        self.consumers: dict[VarNode, list[OpNode]] = {}
        watch_collections()

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        if op.spec.kind == "delete":
            if any(op.variables()[0] in other.variables() for other in self.ops):
                raise EngineError(
                    "delete_var cannot be captured, as it could be launched only once"
                )
            return scheduler_of(op).accept(op, thread)
        if scheduler_of(op).closed:
            raise closed_error()
        for use in op.all_uses():
            if use.var.deleted and not (use.var.is_result and use.var.last_writer() in self.ops):
                raise deleted_error(op, use)
        self.params.add(() if op.call is None else op.call.args)
        op.capture()
        for var in op.variables():
            if var.is_result:
                self.consumers.setdefault(var, []).append(op)
        self.ops[op] = len(self.ops)
        return True

    def note_container(self, container: object, writes: bool, argument: str) -> bool:
        """Return whether a captured task changes `container`. If none does, tasks get a copy."""
        is_written = self._containers.setdefault(id(container), (container, writes))[1]
        if writes and not is_written:
            raise EngineError(
                f"{argument}: a captured task cannot change a {type(container).__name__} that an "
                "earlier one reads as it was passed; keep values that change in arrays"
            )
        return is_written or id(container) in self.written

    def close(self) -> None:
        """Close the capture, and break the cycles in its ops, which the collector cannot see.

        The capture is emptied too, since copies of the block's context may keep it for a long time.
        """
        self.opened_by = ()  # This comes first, so that Ctrl-C in the loop leaves no capture open.
        for op in self.ops:
            op.discard()
        self.ops.clear()
        self.consumers.clear()
        self._containers.clear()
