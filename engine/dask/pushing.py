"""Pushes one op for each Dask task, and waits for them.

An op reads the ops of the tasks that it needs. The engine starts the oldest ready op first, so
pushing in Dask's order runs in Dask's order. There is one exception: a task that needs no other
task only adds to memory, so it gets a lower priority than the tasks that use values up.

A group holds the ops, so that they can be cancelled and waited for apart from the engine's others.
"""

from __future__ import annotations

from concurrent.futures import CancelledError
from itertools import cycle
from typing import TYPE_CHECKING, Any

from ...ctx.context import HOST
from ..core.errors import LOGGER, DependencyError
from ..core.lock import this_thread
from .fused import call
from .graphs import Key, Nodes, op_name

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..engine import Engine
    from ..op import Op
    from .callbacks import WatchedValues
    from .values import Values

_MOST_PRIORITY = 2**63 - 1


class TaskOps:
    def __init__(self, engine: Engine, nodes: Nodes, values: Values | WatchedValues) -> None:
        self._engine, self._nodes, self._values = engine, nodes, values
        self._group = engine.group()
        self._errors: list[BaseException] = []
        self._finished: list[None] = []  # Unlike adding to a number, appending needs no lock.

    def run(self, tasks: list[Key], limit: int | None) -> None:
        """Run these tasks, at most `limit` at once. Raise the first error once none is running."""
        try:
            try:
                with self._group:
                    self._push(tasks, limit)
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

    def _push(self, tasks: list[Key], limit: int | None) -> None:
        push, lowest, slots = self._engine.push, _lowest_priority(), self._slots(limit)
        ops: dict[Key, Op[None]] = {}
        for key in tasks:
            if self._errors:
                return
            reads = [ops[needed] for needed in self._nodes[key].dependencies if needed in ops]
            ops[key] = push(
                self._function_of(key),
                reads=reads,
                writes=next(slots),
                ctx=HOST,
                priority=lowest + 1 if reads else lowest,
                name=op_name(key),
            )

    def _slots(self, limit: int | None) -> Iterator[Any]:
        """What each op writes. Ops that take turns among N variables run at most N at once."""
        if limit is None or limit >= self._engine._settings.workers:
            return cycle([()])
        new_var = self._engine.new_var
        return cycle([new_var("num_workers", carries_failure=False) for _ in range(limit)])

    def _function_of(self, key: Key) -> Callable[[object], None]:
        """Keys may be random, so they stay out of the arguments, which `verify` would compare."""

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
    """The tasks of a computation inside an op go before that op's peers of either priority.

    Otherwise every peer would start, and hold its inputs and a thread while it waited in turn.
    """
    op = this_thread().op
    return 0 if op is None else min(max(op.spec.priority, 0) + 2, _MOST_PRIORITY - 1)
