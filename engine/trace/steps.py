"""Turns the log of a compiled graph's launch into a record for each step that ran.

Each step becomes an op that the launch has pushed, with the step's own targets. The launch's own
record is shortened to end when the first step starts.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from ..core.access import new_var_node
from .records import MemoryAccess, Record, Wait

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..arrays.claims import Claim
    from ..core.access import VarNode
    from ..core.spec import OpSpec
    from ..core.thread_state import ThreadState
    from ..replay.plan import Step

# A wait for a launch lists only the steps of the last repeat. All other steps get this `seq`.
EARLIER_REPEAT = -2

_by_start = attrgetter("started")


class StepTargets(NamedTuple):
    spec: OpSpec
    reads: tuple[VarNode, ...]
    writes: tuple[VarNode, ...]
    accesses: tuple[MemoryAccess, ...]


class StepLog(NamedTuple):
    targets: list[StepTargets]
    rows: Any  # Each has a step's repeat, index, thread, start and end.
    threads: dict[int, ThreadState]
    errors: dict[tuple[int, int], str]


def targets_of(steps: list[Step], access_of: Callable[[Claim, object], Any]) -> list[StepTargets]:
    results = {
        place: new_var_node(None, f"the result of {steps[place].model.spec.name}", False)
        for step in steps
        for place in step.mentions
    }
    targets = []
    for index, step in enumerate(steps):
        reads = [use.var for use in step.uses() if not use.mode.writes]
        reads += [results[place] for place in step.mentions]
        writes = [use.var for use in step.uses() if use.mode.writes]
        writes += [results[index]] if index in results else []
        accesses = [access_of(*pair) for pair in step.claims if not pair[0].layout.is_empty]
        targets.append(StepTargets(step.model.spec, tuple(reads), tuple(writes), tuple(accesses)))
    return targets


def with_steps(records: list[Record], waits: list[Wait]) -> tuple[list[Record], list[Wait]]:
    """Insert each launch's steps after it, and credit its pushes and waits to the right steps."""
    expanded: list[Record] = []
    by_thread: dict[tuple[Record, ThreadState | None], list[Record]] = defaultdict(list)

    def inside(op: Record | None, thread: ThreadState, time: int) -> Record | None:
        steps = None if op is None else by_thread.get((op, thread))
        return steps[max(bisect_right(steps, time, key=_by_start) - 1, 0)] if steps else op

    for record in records:
        record.parent = inside(record.parent, record.pusher, record.pushed)
        expanded.append(record)
        if record.steps is not None:
            steps = _records_of(record, record.steps)
            expanded += steps
            for step in sorted(steps, key=_by_start):
                by_thread[record, step.runner].append(step)
    return expanded, [w._replace(inside=inside(w.inside, w.thread, w.began)) for w in waits]


def _records_of(launch: Record, log: StepLog) -> list[Record]:
    rows = sorted(log.rows.tolist())
    launch.ended, launch.cpu = min([row[3] for row in rows]), -1
    launch.reads = launch.writes = launch.accesses = ()
    steps = []
    for repeat, index, thread, start, end in rows:
        step = Record()
        step.spec, step.reads, step.writes, step.accesses = log.targets[index]
        step.name, step.executor = step.spec.name, launch.executor
        step.seq = launch.seq if repeat == rows[-1][0] else EARLIER_REPEAT
        step.parent, step.pusher, step.pushed = launch, launch.pusher, launch.ended
        step.runner, step.started, step.ended, step.finished = log.threads[thread], start, end, end
        step.error = log.errors.get((repeat, index))
        step.state = "done" if step.error is None else "failed"
        steps.append(step)
    return steps
