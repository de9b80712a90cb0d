"""The phases of an op, and the table of legal changes between them."""

from __future__ import annotations

from typing import Literal

from ..runtime.cpython import make_immortal

State = Literal["pending", "running", "done", "failed", "skipped", "cancelled"]


class Phase:
    """Where an op is in its life. Only the core names phases, and other code reads these flags."""

    def __init__(self, name: str, state: State, *flags: str) -> None:
        self.name = name
        self.state = state  # ``Op.state`` returns this.
        self.is_pending = state == "pending"
        self.is_running = state == "running"
        self.is_done = not (self.is_pending or self.is_running)
        self.is_captured = name == "captured"
        self.is_queued = name == "queued"
        self.is_in_function = name == "in function"
        self.is_in_flight = "in flight" in flags  # Its work is queued on a device or cluster.
        self.is_launched = "launched" in flags  # Successors in its domain may start.
        self.has_ended = self.is_done or "ended" in flags  # Nothing is left to run.
        self.is_retired = "retired" in flags  # It has left the graph.
        make_immortal(self)  # Threads read an op's phase without the lock.

    def __repr__(self) -> str:
        return f"<Phase {self.name}>"


NEW = Phase("new", "pending")
CAPTURED = Phase("captured", "pending")
BLOCKED = Phase("blocked", "pending")
QUEUED = Phase("queued", "pending")
IN_FUNCTION = Phase("in function", "running")
AWAITING_COMPLETION = Phase("awaiting completion", "running")
IN_FLIGHT = Phase("in flight", "running", "in flight")
LAUNCHED = Phase("launched", "running", "in flight", "launched")
# An op stays in one of the next four phases until its predecessors have retired.
NOT_RUN = Phase("not run", "pending", "ended")
ENDED = Phase("ended", "running", "ended")
ENDED_AFTER_LAUNCH = Phase("ended after launch", "running", "ended", "launched")
CANCELLED_IN_GRAPH = Phase("cancelled in graph", "cancelled")
SUCCEEDED = Phase("succeeded", "done", "retired")
FAILED = Phase("failed", "failed", "retired")
SKIPPED = Phase("skipped", "skipped", "retired")
CANCELLED = Phase("cancelled", "cancelled", "retired")

TRANSITIONS: dict[Phase, tuple[Phase, ...]] = {
    NEW: (BLOCKED, CAPTURED, SUCCEEDED),  # A task that another task calls succeeds at once.
    BLOCKED: (QUEUED, NOT_RUN, CANCELLED_IN_GRAPH),
    QUEUED: (IN_FUNCTION, NOT_RUN, CANCELLED_IN_GRAPH),
    IN_FUNCTION: (ENDED, AWAITING_COMPLETION, IN_FLIGHT, CANCELLED_IN_GRAPH),
    AWAITING_COMPLETION: (ENDED, IN_FLIGHT),
    IN_FLIGHT: (LAUNCHED, ENDED, CANCELLED_IN_GRAPH),
    LAUNCHED: (ENDED_AFTER_LAUNCH,),
    NOT_RUN: (SUCCEEDED, FAILED, SKIPPED, CANCELLED_IN_GRAPH),
    ENDED: (SUCCEEDED, FAILED, SKIPPED),
    ENDED_AFTER_LAUNCH: (SUCCEEDED, FAILED, SKIPPED),
    CANCELLED_IN_GRAPH: (CANCELLED,),
}


def check_transition(old: Phase, new: Phase) -> None:
    assert new in TRANSITIONS.get(old, ()), f"{old} cannot become {new}"
