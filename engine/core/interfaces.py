"""What a node may point to outside the core. Methods need the lock unless they say otherwise.

A node names these classes and their methods take nodes, so this module and `node` import each
other's types. That is the only import cycle in the package.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .failures import Failure
    from .node import OpNode
    from .spec import Call


class Executor:
    """Runs ready ops, and tells the scheduler when each starts and ends."""

    def submit(self, op: OpNode) -> None:
        """Queue a ready op, but do not run it."""
        raise NotImplementedError

    def promote(self, op: OpNode) -> None:
        """Start a queued op soon, as a worker is waiting for it."""

    def runs_on(self, thread: object) -> bool:
        """Whether this executor can do nothing while the thread with this state blocks."""
        return False

    def describe(self) -> str:
        """What traces call this executor."""
        raise NotImplementedError


class Job:
    """What an executor keeps for an op whose work goes on after its function has returned.

    Ops of one *domain* are kept in order by whatever does that work. So when an op is *launched*,
    meaning that its work is queued there, its successors in the domain can start.
    """

    domain: object = None
    forwards_writes = False  # The domain also hands host memory from one op to the next.
    leaders: list[OpNode] | None = None  # These predecessors release the op at their launch.
    is_timed = False
    timing: tuple[str, int, int] | None = None  # Where the work ran, its start and its end.

    def run(self, op: OpNode, call: Call, op_ctx: object) -> None:
        """Call the op's function, without the lock."""
        raise NotImplementedError

    def hand_over(self, op: OpNode, failure: Failure | None) -> None:
        """The host's part is over. Launch the op, and see that it is finished later."""
        raise NotImplementedError

    def release(self) -> None:
        """The op is done."""

    def where(self, op: OpNode) -> str:
        """Where the op's work is while it is in flight, for messages."""
        return str(op.spec.ctx)


class Targets:
    """Those targets of one op that are not variables."""

    def resolve(self, op: OpNode) -> None:
        """Turn the targets into uses of variables, just before the op is linked."""
        raise NotImplementedError

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        """The failures of the targets that the op reads or, if it is a fence, waits for."""
        return ()

    def launch(self, op: OpNode) -> bool:
        """Say whether the op may release its successors before it finishes."""
        return True

    def retire(self, op: OpNode) -> None:
        """The op has its final failures, and is about to release its successors."""


class OpSet:
    """Ops that can be waited for together."""

    def admit(self, op: OpNode) -> bool:
        """Take in an op that is being linked, and return whether the set is cancelled."""
        raise NotImplementedError

    def remove(self, op: OpNode) -> list[OpNode] | None:
        """Let go of an op that is done, and return the fences that this unblocks."""
        raise NotImplementedError

    def fences(self) -> list[OpNode]:
        """The fences that wait for this set."""
        raise NotImplementedError


class Listener:
    """A waiter or callback."""

    def notify(self, op: OpNode | None) -> None:
        raise NotImplementedError

    def notify_broken(self) -> Any:
        """The engine is broken, so `notify` may never come. The lock is not held."""


class Observer:
    """Watches ops go by."""

    def pushed(self, op: OpNode) -> None:
        """`op` has its variables, and is about to take the next place in push order."""

    def ready(self, op: OpNode) -> None:
        """`op` goes to its executor."""

    def started(self, op: OpNode) -> None:
        """`op` is about to run on this thread."""

    def finished(self, op: OpNode, state: str) -> None:
        """`op` is about to leave the graph in this state."""

    def waited(self, target: OpNode | None, began: int) -> None:
        """This thread has waited since `began`, a ``perf_counter_ns``. The lock is not held."""

    def lost(self, failures: int) -> None:
        """No wait will ever report this many failures. The lock is not held."""
