"""Launches a captured graph by making its pushes again."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.access import READ
from ..core.counters import UNLIMITED
from ..core.fences import Batch, BatchFence
from ..core.groups import ENTERED_GROUPS
from ..core.node import OpNode, as_node, new_node
from ..core.push_site import note_push_site
from ..core.scheduler import Scheduler
from ..core.spec import new_spec
from ..core.thread_state import ThreadState, this_thread
from ..core.waits import wait_for_op, wait_for_room
from ..push import Pusher, attach_handle
from ..runtime.cpython import run_signal_handlers
from .plan import plan

if TYPE_CHECKING:
    from ..op import Op
    from ..params import Number, ParamSet

# Without a limit on pending ops, a launch that repeats runs about this many ops ahead.
_WINDOW = 8192


class Replay:
    def __init__(self, pusher: Pusher, places: dict[OpNode, int], params: ParamSet) -> None:
        self.pusher, self.places, self.params = pusher, places, params
        self.steps = plan(places)
        # This node stands for all the ops, so that one call can check their variables.
        self._all = new_node(new_spec(pusher._scheduler, "op", "launch"))
        for use in {use.var: use for step in self.steps for use in step.linked}.values():
            self._all.add_use(use.var, use.mode)

    def launch(self, times: int, values: dict[str, Number]) -> Op[None]:
        thread: ThreadState = this_thread()
        scheduler: Scheduler = self.pusher._scheduler
        if thread.lock is not None:
            raise EngineError("a finaliser or signal handler that interrupts a push cannot launch")
        count = len(self.steps) if times else 0
        batch = Batch(min(count * times, 2**62))
        fence = BatchFence(scheduler, "launch", batch)
        note_push_site(fence.spec, thread)
        handle: Op[None] = attach_handle(fence)
        try:
            if count:
                self._push_all_but_last(times, batch, values, thread)
            self._push(count > 0, batch, fence, values, thread)
            return handle
        finally:
            if fence.seq < 0:
                fence.discard()
            del handle  # An op that ran inside the launch has this frame in its traceback.

    def _push_all_but_last(
        self, times: int, batch: Batch, values: dict[str, Number], thread: ThreadState
    ) -> None:
        scheduler: Scheduler = self.pusher._scheduler
        has_limit = scheduler.back_pressure.max_pending < UNLIMITED
        needs_window = not has_limit and scheduler.may_block(thread)
        period = _WINDOW // len(self.steps) + 1
        marked: list[OpNode] = []
        for repeat in range(times - 1):
            run_signal_handlers()
            ops = self._push(True, batch, None, values, thread)
            if needs_window and repeat % period == period - 1:
                for op in marked:
                    wait_for_op(op, None)
                marked = ops

    def _push(
        self,
        with_steps: bool,
        batch: Batch,
        fence: BatchFence | None,
        values: dict[str, Number],
        thread: ThreadState,
    ) -> list[OpNode]:
        """Push the steps once, with no other push between them, and then the fence if given."""
        scheduler: Scheduler = self.pusher._scheduler
        while scheduler.lock.call(self._must_wait, thread):
            wait_for_room(scheduler)
        ops: list[OpNode] = []
        try:
            if with_steps:
                self._make(ops, batch, values)
            scheduler.check(self._all, thread)
            while not scheduler.lock.call(self._link, ops, fence):
                scheduler.check(self._all, thread)
        except BaseException:
            for op in ops:
                if op.seq < 0:
                    op.discard()
            raise
        self.pusher._yield_gil(thread)
        return ops

    def _must_wait(self, thread: ThreadState) -> bool:
        scheduler: Scheduler = self.pusher._scheduler
        return not scheduler.closed and scheduler.must_wait(self._all, thread)

    def _make(self, ops: list[OpNode], batch: Batch, values: dict[str, Number]) -> None:
        pusher = self.pusher
        for step in self.steps:
            op = step.make(pusher, ops, self.places, values)
            ops.append(op)
            op.join_batch(batch)
            if step.needs_handle:
                attach_handle(op)
            if pusher._has_groups or op.spec.is_coroutine:
                self._join_groups(op)
            if pusher._push_hook is not None and op.call is not None:
                pusher._push_hook(op)

    def _join_groups(self, op: OpNode) -> None:
        """Make the op and its pushes join the launch's groups, and not the capture's."""
        if op.call is not None:
            self.pusher._join_group(op)
            if op.call.context_vars.get(ENTERED_GROUPS, ()) != ENTERED_GROUPS.get():
                op.call.context_vars.run(ENTERED_GROUPS.set, ENTERED_GROUPS.get())

    def _link(self, ops: list[OpNode], fence: BatchFence | None) -> bool:
        scheduler: Scheduler = self.pusher._scheduler
        if scheduler.is_refused(self._all, scheduler.lock.held_by()):
            return False
        for place in range(len(ops)):
            step = self.steps[place]
            op = as_node(ops[place])
            for earlier in step.after:
                scheduler.graph.put_after(op, as_node(ops[earlier]), step.through)
            for earlier in step.reads_results:
                op.add_use(scheduler.result_var(ops[earlier]), READ)
            scheduler.link(op)
        if fence is not None:
            scheduler.link(fence)
        return True
