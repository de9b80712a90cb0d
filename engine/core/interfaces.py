"""The interfaces through which the core calls the other parts of the engine.

Methods need the lock unless they say otherwise. A node's fields have these types, and their methods
take nodes, so this module and `node` import each other's types. That is the only import cycle in
the package.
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
        """Return the name of this executor in traces."""
        raise NotImplementedError


class Job:
    """An executor's state for an op whose work goes on after its function has returned.

    A *domain* is something that keeps such work in order by itself, as CUDA does. An op is
    *launched* once its work is queued in its domain. Its successors in the same domain can then
    start.
    """

    domain: object = None
    forwards_writes = False  # The domain also hands host memory from one op to the next.
    leaders: list[OpNode] | None = None  # These predecessors release the op at their launch.
    is_timed = False
    # This says where the work ran, and when it began and ended.
    timing: tuple[str, int, int] | None = None

    def run(self, op: OpNode, call: Call, op_ctx: object) -> None:
        """Call the op's function, without the lock."""
        raise NotImplementedError

    def hand_over(self, op: OpNode, failure: Failure | None) -> None:
        """Launch the op, whose function has returned, and arrange for it to be finished later."""
        raise NotImplementedError

    def release(self) -> None:
        """Let go of what the job holds, since the op is done."""

    def where(self, op: OpNode) -> str:
        """Return a few words for messages, which say where the op's work is while in flight."""
        return str(op.spec.ctx)


class Targets:
    """An op's targets that are not variables, such as arrays."""

    def resolve(self, op: OpNode) -> None:
        """Turn the targets into uses of variables, just before the op is linked."""
        raise NotImplementedError

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        """Return the failures of the targets that the op reads or, for a fence, waits for."""
        return ()

    def launch(self, op: OpNode) -> bool:
        """Return whether the op may release its successors before it finishes."""
        return True

    def retire(self, op: OpNode) -> None:
        """Update the targets. The op's failures are final, and it has yet to release successors."""


class OpSet:
    """Ops that can be waited for together."""

    def admit(self, op: OpNode) -> bool:
        """Add an op that is being linked, and return whether the set has been cancelled."""
        raise NotImplementedError

    def remove(self, op: OpNode) -> list[OpNode] | None:
        """Remove an op that is done, and return the fences that this unblocks."""
        raise NotImplementedError

    def fences(self) -> list[OpNode]:
        """Return the fences that wait for this set."""
        raise NotImplementedError


class Listener:
    """A waiter or a callback, which is notified when an op is done or is asked to stop."""

    def notify(self, op: OpNode | None) -> None:
        raise NotImplementedError

    def notify_broken(self) -> Any:
        """The engine is broken, so `notify` may never come. The lock is not held."""


class Observer:
    """Is told of each stage in every op's life, as the recorder of a trace is."""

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
