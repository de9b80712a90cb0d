"""Launches a captured graph."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from ...ctx.errors import EngineError
from ..core.access import READ
from ..core.fences import Batch, BatchFence
from ..core.groups import ENTERED_GROUPS
from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode, new_node
from ..core.scheduler import Scheduler
from ..core.spec import new_spec
from ..core.waits import wait_for_room
from ..push import Pusher, attach_handle, note_push_site
from .capture import ENTERED_CAPTURES, Capture, open_capture
from .plan import Step, plan

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..op import Op


@contextmanager
def capturing(pusher: Pusher) -> Iterator[Graph]:
    if open_capture(pusher._scheduler) is not None:
        raise EngineError("captures cannot be nested")
    if this_thread().is_in_task():
        raise EngineError("a task cannot capture, since the tasks that it calls run there and then")
    graph: Graph = Graph.__new__(Graph)
    graph._pusher, graph._steps = pusher, None
    capture = Capture(pusher._scheduler)
    pusher._find_sink = open_capture
    token = ENTERED_CAPTURES.set((*ENTERED_CAPTURES.get(), capture))
    try:
        yield graph
        graph._plan(dict(capture.ops))
    finally:
        capture.close()
        ENTERED_CAPTURES.reset(token)


class Graph:
    """The pushes of a ``with engine.capture()`` block. Any thread may launch it, many times."""

    _pusher: Pusher
    _steps: list[Step] | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Graph is made by capturing: with engine.capture() as graph")

    def launch(self) -> Op[None]:
        """Make the captured pushes again, with nothing between them.

        The Op finishes once all of them have, and raises their first failure. Cancelling it
        cancels them.
        """
        pusher, steps, thread = self._pusher, self._steps, this_thread()
        scheduler: Scheduler = pusher._scheduler
        if steps is None:
            raise EngineError("a graph can be launched only after its capture has ended well")
        if open_capture(scheduler) is not None:
            raise EngineError("a launch cannot be captured; call the code that made the graph")
        if thread.lock is not None:
            raise EngineError("a finaliser or signal handler that interrupts a push cannot launch")
        while scheduler.lock.call(self._must_wait, thread):
            wait_for_room(scheduler)
        batch = Batch(len(steps))
        fence = BatchFence(scheduler, "launch", batch)
        note_push_site(fence.spec, thread)
        handle: Op[None] = attach_handle(fence)
        ops: list[OpNode] = []
        try:
            self._make(steps, ops, batch)
            while fence.seq < 0:
                scheduler.check(self._all, thread)
                scheduler.lock.call(self._link, steps, ops, fence)
            pusher._yield_gil(thread)
            return handle
        finally:
            for op in (*ops, fence) if fence.seq < 0 else ():
                if op.seq < 0:
                    op.discard()
            del handle  # An op that ran inside the launch has this frame in its traceback.

    def _plan(self, places: dict[OpNode, int]) -> None:
        steps = plan(places)
        self._places = places
        # This node stands for all the ops, to check their variables at one go.
        self._all = new_node(new_spec(self._pusher._scheduler, "op", "launch"))
        for use in {use.var: use for step in steps for use in step.linked}.values():
            self._all.add_use(use.var, use.mode)
        self._steps = steps

    def _must_wait(self, thread: ThreadState) -> bool:
        scheduler: Scheduler = self._pusher._scheduler
        return not scheduler.closed and scheduler.must_wait(self._all, thread)

    def _make(self, steps: list[Step], ops: list[OpNode], batch: Batch) -> None:
        pusher = self._pusher
        for step in steps:
            op = step.make(pusher, ops, self._places)
            ops.append(op)
            op.join_batch(batch)
            if step.needs_handle:
                attach_handle(op)
            if pusher._has_groups or op.spec.is_coroutine:
                self._join_groups(op)
            if pusher._push_hook is not None and op.call is not None:
                pusher._push_hook(op)

    def _join_groups(self, op: OpNode) -> None:
        """The op, and what it pushes, join the groups of the launch and not of the capture."""
        if op.call is not None:
            self._pusher._join_group(op)
            if op.call.context_vars.get(ENTERED_GROUPS, ()) != ENTERED_GROUPS.get():
                op.call.context_vars.run(ENTERED_GROUPS.set, ENTERED_GROUPS.get())

    def _link(self, steps: list[Step], ops: list[OpNode], fence: BatchFence) -> None:
        scheduler: Scheduler = self._pusher._scheduler
        if scheduler.is_refused(self._all, scheduler.lock.held_by()):
            return
        for place in range(len(ops)):
            step, op = steps[place], ops[place]
            for earlier in step.after:
                assert step.through is not None
                scheduler.graph.put_after(op, ops[earlier], step.through)
            for earlier in step.reads_results:
                op.add_use(scheduler.result_var(ops[earlier]), READ)
            scheduler.link(op)
        scheduler.link(fence)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph cannot be pickled or copied; capture another")

    def __repr__(self) -> str:
        return (
            "<Graph, not ready>" if self._steps is None else f"<Graph of {len(self._steps)} op(s)>"
        )
