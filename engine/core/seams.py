"""Where other parts plug into the scheduler. The fifth seam, Scope, has a file of its own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .lock import ThreadState
from .node import FenceNode, OpNode

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.launch import Launch
    from .failures import Failure


class Resolver:
    """Turns targets of a kind that the graph does not know into variables.

    It hears only of ops with claims. Its methods need the lock unless they say otherwise.
    """

    def claim(self, target: object, argument: str, reads: bool, writes: bool) -> object | None:
        """An entry for `op.claims`, or None if `target` is no target. Without the lock."""
        return None

    def resolve(self, op: OpNode) -> None:
        """Turn `op.claims` into uses of variables, under the lock that links the op."""
        raise NotImplementedError

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        """What spoils the claims that `op` reads."""
        return ()

    def show_failures(self, fence: FenceNode) -> None:
        """Let a fence that is about to finish meet what spoils its claims."""

    def launch(self, op: OpNode) -> bool:
        """Say whether `op` may release its successors before it finishes."""
        return True

    def retire(self, op: OpNode, thread: ThreadState) -> None:
        """`op` has its final state, and is about to release its successors."""

    def forget_failures(self, era: int) -> object:
        """No op of an earlier era is left. Returns what to drop after the unlock."""
        return None

    def sweep(self) -> None:
        """Release failed objects that only the engine holds. Without the lock."""


class Sink:
    """Takes validated pushes."""

    def accept(self, op: OpNode, thread: ThreadState) -> bool:
        """Take `op`, or return False if the pusher must first wait for room. Without the lock."""
        raise NotImplementedError


class Waiter:
    """A thread or task that is waiting for an op, or with no target for room to push."""

    def __init__(self, target: OpNode | None, ring: Callable[[], object]) -> None:
        self.target = target
        self.ring = ring  # makes it look again; from any thread, any number of times
        self.is_task = False
        self.over = False
        self.stalled = False
        self.known_to_lane = False
        self.ops: list[OpNode] = []  # of the same engine, which cannot go on until it does

    def wake(self, thread: ThreadState) -> None:
        """Needs the lock."""
        self.over = True
        thread.duties.append(self.ring)


class Lane:
    """Runs ready ops, and tells the scheduler when each starts, is launched and finishes."""

    def is_loop(self) -> bool:
        """Whether it runs ``async def`` ops."""
        return False

    def describe(self) -> str:
        """What traces call it."""
        raise NotImplementedError

    def submit(self, op: OpNode, thread: ThreadState) -> None:
        """Take a ready op. Needs the lock, so it must not run the op."""
        raise NotImplementedError

    def runs_on(self, thread: ThreadState) -> bool:
        """Whether this lane can do nothing while `thread` blocks."""
        return False

    def promote(self, op: OpNode) -> None:
        """Start `op` soon, as a worker is waiting for it. Needs the lock."""

    def adopt(self, op: OpNode) -> None:
        """As the engine's `remote_lane`: take or leave an op that is being pushed. No lock."""

    def detain(self, fence: FenceNode) -> bool:
        """As the scheduler's `fence_lane`: say whether it will finish `fence`. Needs the lock."""
        return False

    def is_kept_waiting(self) -> bool:
        """Whether a worker has been woken but has not yet run. A hint, so without the lock."""
        return False

    def step_aside(self) -> bool:
        """One of this lane's workers starts to wait. Says whether many do. Without the lock."""
        return False

    def step_back(self) -> None:
        """That worker has stopped waiting. Without the lock."""

    def run_for(self, waiter: Waiter, thread: ThreadState) -> bool:
        """Run one op on a waiting thread, if this lane works that way. Without the lock."""
        return False

    def dismiss(self, waiter: Waiter) -> None:
        """`waiter` has stopped waiting. Needs the lock."""

    def orphan(self) -> None:
        """The engine was dropped, so no wait will come to run ops. Needs the lock."""

    def stop(self) -> None:
        """All ops have finished: tell the threads to end. Needs the lock."""

    def join(self) -> None:
        """Wait until they have. Without the lock."""

    def after_fork(self) -> None:
        """Forget the parent's threads."""

    def count_threads(self) -> int:
        return 0


class Job:
    """What a lane keeps for an op whose work goes on after its function has returned."""

    launch: Launch | None = None
    prop: Any = None  # with which its op was placed
    in_flight = False  # handed over, so it will finish by itself

    def call(
        self, op: OpNode, fn: Callable[..., Any], op_ctx: object, args: tuple[Any, ...]
    ) -> Any:
        """Call the op's function. Without the lock."""
        raise NotImplementedError

    def where(self, op: OpNode) -> str:
        """Its work is, while in flight."""
        return str(op.ctx)

    def seal(self, op: OpNode, stream: object) -> None:
        """An async op has queued all its work, some of it on `stream`. Without the lock."""

    def hand_over(self, op: OpNode, failure: Failure | None, thread: ThreadState) -> None:
        """The host's part is over: launch the op, and later finish it. Needs the lock."""
        raise NotImplementedError

    def release(self, thread: ThreadState) -> None:
        """The op is done. Needs the lock."""

    def time_work(self, name: str) -> None:
        """Prepare to answer `timing`. Needs the lock."""

    def timing(self) -> tuple[str, int, int] | None:
        """Where the finished work ran, and its first and last ``perf_counter_ns``."""
        return None


class Observer:
    """Watches ops go by. Calls are made under the lock unless they say otherwise."""

    def pushed(self, op: OpNode) -> None:
        """`op` has its variables, and is about to take the next place in push order."""

    def ready(self, op: OpNode) -> None:
        """`op` goes to its lane."""

    def started(self, op: OpNode) -> None:
        """`op` is about to run on this thread."""

    def finished(self, op: OpNode) -> None:
        """`op` has its final state and is about to leave the graph."""

    def waited(self, target: OpNode | None, began: int) -> None:
        """This thread has waited since `began`, a ``perf_counter_ns``. Without the lock."""

    def lost(self, failures: int) -> None:
        """No wait will ever report this many failures. Without the lock."""
