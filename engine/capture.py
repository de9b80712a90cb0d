"""Takes the pushes of a ``with engine.capture():`` block in place of the scheduler."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..ctx.errors import EngineError
from .core.bells import current_task
from .core.collector import is_collecting, watch_collections
from .core.errors import closed_error, refusal
from .core.lock import ThreadState, this_thread
from .core.seams import Sink

if TYPE_CHECKING:
    from .core.node import OpNode
    from .core.scheduler import Scheduler

ENTERED: ContextVar[tuple[Capture, ...]] = ContextVar("depengine.captures", default=())


def open_capture(scheduler: Scheduler) -> Capture | None:
    """Other threads, tasks, ops and finalisers push for real, though they may see `ENTERED`."""
    if scheduler.has_captures:
        thread = this_thread()
        for capture in ENTERED.get():
            if capture.opened_by == (scheduler, thread, thread.op, current_task()):
                return None if is_collecting() else capture
    return None


class Capture(Sink):
    def __init__(self, scheduler: Scheduler) -> None:
        thread = this_thread()
        self.opened_by: tuple[object, ...] = (scheduler, thread, thread.op, current_task())
        self.ops: dict[OpNode, int] = {}  # with their places
        self._containers: dict[int, tuple[object, bool]] = {}  # and whether each is written
        watch_collections()

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        if op.kind == "delete":
            if any(op.variables()[0] in other.variables() for other in self.ops):
                raise EngineError(
                    "delete_var cannot be captured, as it could be launched only once"
                )
            return op.scheduler.accept(op, thread)
        if op.scheduler.closed:
            raise closed_error()
        use = op.uses
        while use is not None:
            if use.var.deleted and not (use.var.is_result and use.var.writer in self.ops):
                raise refusal(op, use)
            use = use.next
        op.is_captured = True
        self.ops[op] = len(self.ops)
        return True

    def meet_container(self, container: object, writes: bool, argument: str) -> bool:
        """Returns whether a captured task changes it. Otherwise tasks get a copy."""
        is_written = self._containers.setdefault(id(container), (container, writes))[1]
        if writes and not is_written:
            raise EngineError(
                f"{argument}: a captured task cannot change a {type(container).__name__} that an "
                "earlier one reads as it was passed; keep values that change in arrays"
            )
        return is_written

    def close(self) -> None:
        """Contexts keep a capture for long, and the collector cannot see the cycles in its ops."""
        for op in self.ops:
            op.drop_uses()
            op.fn = op.context_vars = op.outcome = op.claims = op.targets = op.job = None
            op.args, op.retired = (), True
            if op.result_var is not None:
                op.result_var.writer = None
        self.opened_by = ()
        self.ops.clear()
        self._containers.clear()
