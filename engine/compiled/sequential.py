"""The runner that calls one step at a time from Python.

The debugging modes use it, and so does the interpreted build.
"""

from __future__ import annotations

from time import perf_counter_ns
from typing import TYPE_CHECKING, Any

from .launch import Runner

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..core.thread_state import ThreadState
    from .edges import Edges
    from .steps import Run

    Order = Iterator[tuple[int, int]]  # It gives the repeat and the index of each step.

_TURN_NS = 1_000_000  # A worker stays this long before it yields to the pool's other work.


def in_order(steps: int, times: int) -> Order:
    return ((repeat, index) for repeat in range(times) for index in range(steps))


def shuffled(edges: Edges, random: Callable[[], float], times: int) -> Order:
    """Yield the steps in a random order that the edges allow, counting as executor.c does."""
    offsets, successors = edges.offsets.tolist(), edges.successors.tolist()
    counters, later_counts, repeats = [0] * edges.nodes, [0] * edges.nodes, [0] * edges.nodes
    for node in range(edges.nodes):
        for place in range(offsets[2 * node], offsets[2 * node + 2]):
            counters[successors[place]] += place < offsets[2 * node + 1]
            later_counts[successors[place]] += 1
    ready = [node for node, counter in enumerate(counters) if not counter]
    while ready:
        chosen = int(random() * len(ready))
        ready[chosen], ready[-1] = ready[-1], ready[chosen]
        node = ready.pop()
        if node < edges.steps:
            yield repeats[node], node
        repeats[node] += 1
        counters[node] = later_counts[node]
        stop = offsets[2 * node + (2 if repeats[node] < times else 1)]
        for successor in successors[offsets[2 * node] : stop]:
            counters[successor] -= 1
            if not counters[successor]:
                ready.append(successor)


class SequentialRunner(Runner):
    def __init__(self, make_order: Callable[[int], Order]) -> None:
        super().__init__(1)
        self._make_order = make_order
        self._is_open = self._is_wanted = False

    def reset(self, run: Run, log: Any) -> None:
        self._order = self._make_order(run.times)
        self._next = next(self._order, None)
        self._log, self._logged = log, 0

    def run_inline(self, run: Run, thread: ThreadState) -> None:
        outer = thread.op_context
        try:
            while self._next is not None and self._run_next(run, thread):
                if run.op.run is not None and run.op.run.cancel_requested:
                    break
        finally:
            thread.op_context = outer

    def open(self, run: Run | None) -> None:
        self.run, self._is_open = run, True

    def is_open(self) -> bool:
        return self._is_open

    def stop(self) -> None:
        self._is_open = False

    def claim_end(self) -> bool:
        return self.free_seats == 1

    def is_complete(self) -> bool:
        return self._next is None

    def logged(self) -> int:
        self._log = None
        return self._logged

    def set_wanted(self, is_wanted: bool) -> None:
        self._is_wanted = is_wanted

    def work(self, seat: int, thread: ThreadState) -> None:
        run, deadline = self.run, perf_counter_ns() + _TURN_NS
        assert run is not None
        thread.op, thread.scope = run.op, run.op.scope
        while self._is_open and not (self._is_wanted and perf_counter_ns() > deadline):
            if not self._run_next(run, thread) or self._next is None:
                self.stop()
        thread.op = thread.scope = None

    def end_turn(self, seat: int) -> None:
        if not self._is_open:
            self.last_to_leave = seat
        super().end_turn(seat)

    def _run_next(self, run: Run, thread: ThreadState) -> bool:
        """Call the next step. Return False if it failed, or if it forked and this is the child."""
        assert self._next is not None
        repeat, index = self._next
        if run.plan.python_steps[index] is not None:
            start = perf_counter_ns()
            try:
                run.call(index, repeat, thread)
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt) and thread.blocking_hook is None:
                    raise  # It must reach the program that this thread is running.
                run.fail(index, repeat, error)
            if self._log is not None and self._logged < len(self._log):
                self._log[self._logged] = repeat, index, id(thread), start, perf_counter_ns()
            self._logged += 1
        if run.failures or thread.op is not run.op:
            return False
        self._next = next(self._order, None)
        return True
