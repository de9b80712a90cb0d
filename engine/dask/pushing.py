"""Pushes one op for each Dask task, and waits for them.

An op reads the ops of the tasks that it needs. The engine starts the oldest ready op first, so
pushing in Dask's order runs in Dask's order. There is one exception: a task that needs no other
task only adds to memory, so it gets a lower priority than the tasks that use values up.

A group holds the ops, so that they can be cancelled and waited for without the engine's other ops.
"""

from __future__ import annotations

from collections import deque
from concurrent.futures import CancelledError
from functools import partial
from typing import TYPE_CHECKING

from ...ctx.context import HOST
from ..core.errors import LOGGER, DependencyError
from ..core.thread_state import this_thread
from ..futures.waiting import JobEvent
from .fused import call
from .graphs import Key, Nodes, op_name
from .ready import ReadyTasks

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..engine import Engine
    from ..op import Op
    from .callbacks import WatchedValues
    from .values import Values

_MOST_PRIORITY = 2**63 - 1


class TaskOps:
    """The ops of one Dask computation."""

    def __init__(self, engine: Engine, nodes: Nodes, values: Values | WatchedValues) -> None:
        self._engine, self._nodes, self._values = engine, nodes, values
        self._group, self._lowest = engine.group(), _lowest_priority()
        self._errors: list[BaseException] = []
        self._finished: list[None] = []  # Unlike adding to a number, appending needs no lock.

    def run(self, tasks: list[Key], limit: int | None) -> None:
        """Run these tasks, at most `limit` at once. Raise the first error once none is running."""
        try:
            try:
                with self._group:
                    self._push_tasks(tasks, limit)
            except DependencyError:
                # An op that follows a cancelled one is skipped, which the checks below cover.
                if len(self._finished) == len(tasks):
                    raise
            except Exception:
                if not self._errors:
                    raise
                LOGGER.exception("an op that a Dask task pushed has also failed")
            if self._errors:
                raise self._errors[0]
            if len(self._finished) < len(tasks):
                raise CancelledError("the ops of the Dask computation were cancelled")
        finally:
            self._errors.clear()  # Their tracebacks hold this object.

    def _push_tasks(self, tasks: list[Key], limit: int | None) -> None:
        settings = self._engine._settings
        # The other modes run one op at a time, and `verify` needs their pushes in a fixed order.
        if limit is not None and limit < settings.workers and settings.mode == "threaded":
            self._push_as_tasks_end(tasks, limit)
            return
        ops: dict[Key, Op[None]] = {}
        for key in tasks:
            if self._errors:
                return
            self._push(key, ops)

    def _push_as_tasks_end(self, tasks: list[Key], limit: int) -> None:
        """Push tasks only when they are ready, and keep at most `limit` of them unfinished.

        Dividing the tasks into `limit` sequences in advance would leave workers idle.
        """
        ready, running = ReadyTasks(self._nodes, tasks), 0
        ops: dict[Key, Op[None]] = {}
        ended: deque[Key] = deque()
        has_ended = JobEvent()  # If a worker waits for this event, the pool replaces it.

        def note_end(key: Key, op: Op[None]) -> None:
            ended.append(key)
            has_ended.set()

        while ready or running:
            while ready and running < limit:
                key = ready.take()
                self._push(key, ops).add_done_callback(partial(note_end, key))
                running += 1
            has_ended.wait()
            has_ended.clear()
            while ended:
                key = ended.popleft()
                if self._errors or ops[key].state != "done":
                    return
                ready.finish(key)
                running -= 1

    def _push(self, key: Key, ops: dict[Key, Op[None]]) -> Op[None]:
        """Add the op of one task to `ops`, which has those of the tasks that it needs."""
        reads = [ops[needed] for needed in self._nodes[key].dependencies if needed in ops]
        op = ops[key] = self._engine.push(
            self._function_of(key),
            reads=reads,
            ctx=HOST,
            priority=self._lowest + 1 if reads else self._lowest,
            name=op_name(key),
        )
        return op

    def _function_of(self, key: Key) -> Callable[[object], None]:
        """Return the function of a task's op.

        The key is not an argument, because keys may be random and `verify` compares arguments.
        """

        def run_task(op_ctx: object) -> None:
            try:
                self._values.end(key, call(self._nodes[key], self._values.begin(key)))
                self._finished.append(None)
            except BaseException as error:
                # If the op failed, the engine would add notes to the error, and any thread that
                # waits for all could take it from the caller.
                self._errors.append(error)
                self._group.cancel()

        return run_task


def _lowest_priority() -> int:
    """Return the lower of the two priorities that a computation's ops get.

    A Dask task may start a computation of its own, whose tasks then go before all the outer tasks.
    Otherwise every outer task would start, and hold its inputs and a thread while it waited.
    """
    op = this_thread().op
    return 0 if op is None else min(max(op.spec.priority, 0) + 2, _MOST_PRIORITY - 1)
