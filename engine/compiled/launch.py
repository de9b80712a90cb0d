"""The life of a launch, which is one op.

The op's function only prepares a *runner*, which is the object that calls the steps. When the
function returns, the op stays in flight and the runner is offered to the pool as a team. The last
worker to leave the run finishes the op. In serial and shuffle mode there is no pool, so the
function runs the steps itself.
"""

from __future__ import annotations

from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import HOST
from ...ctx.errors import EngineError
from ..arrays.check import STILL_RUNNING
from ..core.callbacks import Callback
from ..core.cancelling import add_cancel_listener, finish_cancelled
from ..core.errors import LOGGER
from ..core.failures import Failure, raised
from ..core.interfaces import Job, Listener
from ..core.node import OpNode
from ..core.scheduler import Scheduler, scheduler_of
from ..core.thread_state import ThreadState, this_thread
from ..executors.pool import ThreadPool
from ..executors.teams import Team
from ..push import Pusher
from ..runtime.cpython import copy_of_current_context
from .declaration import LaunchDeclaration
from .steps import Plan, Run

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..core.spec import Call
    from ..op import Op
    from ..params import Number

_HOST = HOST
MOST_LOGGED = 1_500_000  # No trace has room for more steps.


class Launcher:
    """Pushes the launches of one compiled graph."""

    def __init__(
        self,
        pusher: Pusher,
        plan: Plan,
        declaration: LaunchDeclaration,
        make_runner: Callable[[], Runner],
    ) -> None:
        self.pusher, self.plan, self._declaration = pusher, plan, declaration
        self.turn = declaration.graph_var  # A trace tells graphs apart by this variable.
        self._make_runner = make_runner
        self._runner: Runner | None = None
        self._workers: object = None

    def push(self, times: int, values: dict[str, Number]) -> Op[None]:
        pusher: Pusher = self.pusher
        op: OpNode = pusher._new_node("op", "launch", False)
        op.spec.ctx = _HOST
        try:
            launch = Launch(self, times, values)
            op.set_call(launch.start, (), copy_of_current_context())
            op.route(pusher._normal, launch)
            self._declaration.add_to(op, times)
        except BaseException:
            op.discard()
            raise
        return pusher._submit(op)

    def runner(self) -> Runner:
        """Return the runner that all launches share.

        A forked child gets a new runner, because the old one may still count the parent's workers.
        """
        pool: ThreadPool | None = self.pusher._pool
        workers = None if pool is None else pool.workers
        if self._runner is None or self._workers is not workers:
            self._runner, self._workers = self._make_runner(), workers
        return self._runner


class Launch(Job):
    """The state of one launch's op."""

    def __init__(self, launcher: Launcher, times: int, values: dict[str, Number]) -> None:
        self.launcher, self._times, self._values = launcher, times, values
        self._run: Run | None = None
        self._runner: Runner | None = None
        # A trace gets a row for each step that ran: its repeat, index, thread, start and end.
        self.log: Any = None
        self.logged = 0  # This includes the steps for which the log had no room.
        self.threads: dict[int, ThreadState] | None = None  # The keys are the ids in the log.
        self.failures: list[tuple[int, int, Failure]] | None = None

    def where(self, op: OpNode) -> str:
        return "its steps"

    def run(self, op: OpNode, call: Call, op_ctx: object) -> None:
        self._run = Run(self.launcher.plan, op, self._times, self._values)
        call.fn(op_ctx)

    def start(self, op_ctx: object) -> object:
        """Prepare the run. This is the op's function, so check mode or a cluster may wrap it."""
        run: Run = self._run  # type: ignore[assignment]
        if self.is_timed:
            rows = min(len(run.plan.steps) * min(run.times, MOST_LOGGED), MOST_LOGGED)
            self.log, self.threads = numpy.empty((rows, 5), numpy.int64), {}
        runner: Runner = self.launcher.runner()
        runner.reset(run, self.log)
        self._runner = runner
        if self.launcher.pusher._pool is not None:
            return STILL_RUNNING
        runner.run_inline(run, this_thread())
        return None

    def hand_over(self, op: OpNode, failure: Failure | None) -> None:
        scheduler: Scheduler = scheduler_of(op)
        pool: ThreadPool | None = self.launcher.pusher._pool
        runner: Runner = self._runner  # type: ignore[assignment]
        if failure is not None:
            scheduler.finish(op, failure)
        elif pool is None:
            self.note_thread(scheduler.lock.held_by())
            self.finish()
        else:
            scheduler.launch(op, False)
            runner.launch, runner.stopper = self, Stopper(runner, scheduler)
            runner.open(self._run)
            scheduler.lock.listeners[runner.stopper] = None
            add_cancel_listener(op, runner.stopper)
            pool.offer(runner, op.seq)

    def note_thread(self, thread: ThreadState | None) -> None:
        if self.threads is not None and thread is not None:
            self.threads[id(thread)] = thread

    def finish(self) -> None:
        """Finish the op once its run is over. The caller must hold the lock."""
        run: Run = self._run  # type: ignore[assignment]
        runner: Runner = self._runner  # type: ignore[assignment]
        scheduler: Scheduler = scheduler_of(run.op)
        if self.log is not None:
            self.failures, self.logged = run.failures, runner.logged()
        if run.failures:
            failures = [entry[2] for entry in sorted(run.failures, key=itemgetter(0, 1))]
            if len(failures) > 1:
                Callback(scheduler, partial(_log_failures, failures[1:])).notify(run.op)
            scheduler.finish(run.op, failures[0])
        elif runner.is_complete():
            scheduler.finish(run.op, None)
        else:
            finish_cancelled(run.op)


def _log_failures(failures: list[Failure]) -> None:
    for failure in failures:
        label = failure.spec.label()
        LOGGER.error("step %s failed too, as its launch stopped", label, exc_info=failure.error)


class Runner(Team):
    """Runs the steps of one launch at a time. Between launches it holds none of the user's data.

    A run is *open* while steps may start, and *over* once it is not open and no step is running.
    Exactly one call of `claim_end` returns True for each run, and its caller finishes the launch.
    """

    def __init__(self, seats: int) -> None:
        Team.__init__(self, seats)
        self.launch: Launch | None = None
        self.stopper: Stopper | None = None
        self.run: Run | None = None  # This is set from `open` until `finish`.
        self.last_to_leave = -1  # The worker in this seat has claimed the end.

    def reset(self, run: Run, log: Any) -> None:
        """Prepare a run, without the lock. The previous run must be over."""
        raise NotImplementedError

    def run_inline(self, run: Run, thread: ThreadState) -> None:
        """Do the whole run on the thread of the launch's function."""
        raise NotImplementedError

    def open(self, run: Run | None) -> None:
        """Let the steps of the prepared run start."""
        raise NotImplementedError

    def stop(self) -> None:
        """Let no further step start. Any thread may call this."""
        raise NotImplementedError

    def claim_end(self) -> bool:
        """Return True if the run is over and the caller must finish the launch."""
        raise NotImplementedError

    def is_complete(self) -> bool:
        """Whether every step of the run has succeeded."""
        raise NotImplementedError

    def logged(self) -> int:
        """How many steps have run, including those for which the log had no room."""
        raise NotImplementedError

    def end_turn(self, seat: int) -> None:
        if self.launch is not None:
            self.launch.note_thread(self.seats[seat])
        if self.last_to_leave == seat:
            self.last_to_leave = -1
            self.finish()

    def abort(self, reason: str) -> None:
        run: Run = self.run  # type: ignore[assignment]
        run.failures.append((run.times, 0, raised(run.op.spec, EngineError(reason))))
        self.stop()
        if self.claim_end():
            self.finish()

    def finish(self) -> None:
        launch: Launch = self.launch  # type: ignore[assignment]
        lock = launch.launcher.pusher._scheduler.lock
        lock.listeners.pop(self.stopper, None)  # type: ignore[arg-type]
        lock.drop(launch)
        self.launch = self.stopper = self.run = None
        for thread in self.seats:
            launch.note_thread(thread)
        launch.finish()


class Stopper(Listener):
    """Stops a run when its launch is cancelled, or the engine breaks."""

    def __init__(self, runner: Runner, scheduler: Scheduler) -> None:
        self._runner, self._scheduler = runner, scheduler

    def notify(self, op: OpNode | None) -> None:
        self._runner.stop()
        if self._runner.claim_end():  # No worker is in the run, and none may come for a while.
            lock = self._scheduler.lock
            lock.defer(partial(lock.update, self._finish))

    def _finish(self) -> None:
        self._runner.finish()

    def notify_broken(self) -> None:
        self._runner.stop()
