"""Launches a captured graph."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from ..ctx.errors import EngineError
from . import capture
from .core import members, waits
from .core.lock import ThreadState, this_thread
from .core.node import FenceNode, OpNode
from .core.op import Op
from .core.outcome import Outcome
from .core.scheduler import Scheduler
from .push import Pusher
from .steps import Step, plan, use_this_launch

if TYPE_CHECKING:
    from collections.abc import Iterator


@contextmanager
def capturing(pusher: Pusher) -> Iterator[Graph]:
    scheduler, thread = pusher._scheduler, this_thread()
    if capture.open_capture(scheduler) is not None:
        raise EngineError("captures cannot be nested")
    if thread.task is not None and thread.task is thread.op:
        raise EngineError("a task cannot capture, since the tasks that it calls run there and then")
    graph: Graph = Graph.__new__(Graph)
    graph._pusher, graph._steps = pusher, None
    taken = capture.Capture(scheduler)
    scheduler.has_captures = True
    token = capture.ENTERED.set((*capture.ENTERED.get(), taken))
    try:
        yield graph
        graph._seal(dict(taken.ops))
    finally:
        taken.close()
        capture.ENTERED.reset(token)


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
        if capture.open_capture(scheduler) is not None:
            raise EngineError("a launch cannot be captured; call the code that made the graph")
        if thread.locked:
            raise EngineError("a finaliser or signal handler that interrupts a push cannot launch")
        while not scheduler.lock.call(self._has_room, thread):
            waits.wait_for_room(scheduler)
        launch = FenceNode(scheduler, False, False)
        launch.name, launch.launched_ops = "launch", len(steps)
        pusher._note_site(launch)
        handle: Op[None] = _give_handle(launch)
        ops: list[OpNode] = []
        try:
            self._make(steps, ops)
            scheduler.lock.call(self._link, steps, ops, launch, thread)
            pusher._give_way(thread)
            return handle
        finally:
            if launch.seq < 0:  # refused, so nothing else will break these cycles
                for op in (*ops, launch):
                    if op.seq < 0:
                        op.outcome = op.fn = None
            del handle  # an op that ran inside the launch has this frame in its traceback

    def _seal(self, places: dict[OpNode, int]) -> None:
        steps = plan(places)
        self._places = places
        self._all = OpNode(self._pusher._scheduler, "op", "launch")  # to check them at one go
        for use in {use.var: use for step in steps for use in step.linked}.values():
            self._all.add_use(use.var, use.reads, use.writes)
        self._steps = steps

    def _has_room(self, thread: ThreadState) -> bool:
        scheduler: Scheduler = self._pusher._scheduler
        return scheduler.closed or not scheduler.must_wait(self._all, thread)

    def _make(self, steps: list[Step], ops: list[OpNode]) -> None:
        pusher = self._pusher
        scheduler: Scheduler = pusher._scheduler
        group = members.innermost(scheduler) if scheduler.has_groups else None
        for step in steps:
            op = step.make(pusher._router)
            ops.append(op)
            if step.mentions:
                use_this_launch(op, ops, self._places)
            if step.needs_handle:
                _give_handle(op)
            if scheduler.has_groups and op.context_vars is not None:
                self._join_groups(op, group)
            pusher._prepare(op)

    def _join_groups(self, op: OpNode, group: members.Members | None) -> None:
        """Those of the launch rather than of the capture, and so do the ops that it pushes."""
        assert op.context_vars is not None and op.lane is not None
        op.group = group
        if op.context_vars.get(members.ENTERED, ()) != members.ENTERED.get():
            op.context_vars = op.context_vars.copy()
            op.context_vars.run(members.ENTERED.set, members.ENTERED.get())
        if op.lane.is_loop():
            op.lane = self._pusher._router.loop_for(op)

    def _link(
        self, steps: list[Step], ops: list[OpNode], launch: FenceNode, thread: ThreadState
    ) -> None:
        scheduler: Scheduler = self._pusher._scheduler
        scheduler.check(self._all, thread)
        launch.members = len(ops)
        for place in range(len(ops)):
            step, op = steps[place], ops[place]
            op.replay = launch
            for earlier in step.after:
                assert step.through is not None
                scheduler.graph.put_after(op, ops[earlier], step.through)
            for earlier in step.consumes:
                op.add_use(scheduler.result_var(ops[earlier]), True, False)
            scheduler.link(op, thread)
        scheduler.link(launch, thread)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph cannot be pickled or copied; capture another")

    def __repr__(self) -> str:
        return (
            "<Graph, not ready>" if self._steps is None else f"<Graph of {len(self._steps)} op(s)>"
        )


def _give_handle(op: OpNode) -> Any:
    handle: Outcome = Outcome.__new__(Op)
    handle._attach(op)
    op.outcome = handle
    return handle
