"""The runner that uses several workers. It wraps executor.c, so it works only when compiled."""

# mypy: disable-error-code="name-defined"
# ruff: noqa: F821

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..core.thread_state import ThreadState
from ..native.calls import kernel_error
from ..runtime.ndarrays import address_of_array
from .launch import Runner
from .steps import Run

if TYPE_CHECKING:
    from ..native.calls import NativeCalls


class ParallelRunner(Runner):
    def __init__(
        self, seats: int, native: NativeCalls, calls: Any, offsets: Any, successors: Any
    ) -> None:
        """``executor_new`` describes the arrays `calls`, `offsets` and `successors`."""
        Runner.__init__(self, seats)
        self._native, self._successors = native, successors
        self._executor = executor_new(
            len(calls),
            as_pointer(address_of_array(calls)),
            as_pointer(address_of_array(offsets)),
            as_pointer(address_of_array(successors)),
            seats,
        )
        if not self._executor:
            raise MemoryError

    def __dealloc__(self) -> None:
        """Free the executor. No worker can be in it, as each would hold a reference to `self`."""
        executor_free(self._executor)

    def reset(self, run: Run, log: Any) -> None:
        if run.values:
            self._native.set_params(run.values)
        if log is None:
            executor_reset(self._executor, run.times, as_pointer(0), 0)
        else:
            executor_reset(self._executor, run.times, as_pointer(address_of_array(log)), len(log))

    def open(self, run: Run | None) -> None:
        self.run = run
        executor_open(self._executor)

    def is_open(self) -> bool:
        return executor_is_open(self._executor)  # type: ignore[no-any-return]

    def stop(self) -> None:
        executor_stop(self._executor)

    def claim_end(self) -> bool:
        return executor_claim_end(self._executor)  # type: ignore[no-any-return]

    def is_complete(self) -> bool:
        return executor_is_complete(self._executor)  # type: ignore[no-any-return]

    def logged(self) -> int:
        return executor_logged(self._executor)  # type: ignore[no-any-return]

    def set_wanted(self, is_wanted: bool) -> None:
        executor_set_wanted(self._executor, is_wanted)

    def work(self, seat: int, thread: ThreadState) -> None:
        worker = executor_start_turn(self._executor, seat, id(thread))
        while True:
            status = work_without_gil(self._executor, worker)
            if status == STEP_FAILED:
                self._fail_native_step(worker.next, worker.result)
            elif status != PYTHON_STEP:
                break
            elif not self._run_python_steps(worker, thread):
                return
        if status == RUN_IS_OVER:
            self.last_to_leave = seat

    def _fail_native_step(self, index: int, result: int) -> None:
        run: Run = self.run  # type: ignore[assignment]
        try:
            raise_pending_error()  # A numba step leaves its exception on the thread.
            raise kernel_error(run.plan.steps[index].fn.fn, result)
        except BaseException as error:
            run.fail(index, executor_repeat(self._executor, index), error)

    def _run_python_steps(self, worker: Any, thread: ThreadState) -> bool:
        """Call Python steps for as long as the executor has one ready for this worker.

        Return False in the child process of a step that has forked, where the run cannot go on.
        """
        run: Run = self.run  # type: ignore[assignment]
        thread.op, thread.scope = run.op, run.op.scope
        has_more = True
        while has_more:
            index, repeat = worker.next, executor_repeat(self._executor, worker.next)
            has_succeeded = False
            try:
                run.call(index, repeat, thread)
                has_succeeded = True
            except BaseException as error:
                if thread.op is not None:
                    executor_stop(self._executor)
                run.fail(index, repeat, error)
            if thread.op is None:
                return False
            has_more = executor_end_python_step(self._executor, worker, has_succeeded)
        thread.op = thread.scope = None
        return True
