cimport cython

from ..core.thread_state cimport ThreadState
from ..runtime.ndarrays cimport address_of_array
from .launch cimport Runner
from .steps cimport Run

cdef extern from "executor.c":
    """
    #define as_pointer(address) ((void *) (intptr_t) (address))
    #define raise_pending_error() (PyErr_Occurred() ? -1 : 0)

    static int work_without_gil(StepExecutor *executor, Worker *worker) {
        int status;
        Py_BEGIN_ALLOW_THREADS
        status = executor_work(executor, worker);
        Py_END_ALLOW_THREADS
        /* A kernel has set an exception, but has not said that it failed. */
        if (status != STEP_FAILED && PyErr_Occurred()) PyErr_WriteUnraisable(NULL);
        return status;
    }
    """
    ctypedef struct StepExecutor:
        pass
    ctypedef struct Worker:
        int next, result
    ctypedef Worker *WorkerPointer "Worker *"
    enum: RUN_IS_OVER, PYTHON_STEP, STEP_FAILED

    void *as_pointer(long long address)
    int raise_pending_error() except -1
    int work_without_gil(StepExecutor *, Worker *)

    StepExecutor *executor_new(int steps, void *calls, void *offsets, void *successors, int workers)
    void executor_free(StepExecutor *)
    void executor_reset(StepExecutor *, long long repeats, void *log, long long log_size)
    void executor_open(StepExecutor *)
    void executor_stop(StepExecutor *)
    void executor_set_wanted(StepExecutor *, bint is_wanted)
    bint executor_is_open(StepExecutor *)
    bint executor_claim_end(StepExecutor *)
    bint executor_is_complete(StepExecutor *)
    long long executor_logged(StepExecutor *)
    long long executor_repeat(StepExecutor *, int step)
    Worker *executor_start_turn(StepExecutor *, int number, long long thread)
    bint executor_end_python_step(StepExecutor *, Worker *, bint has_succeeded)

cdef class ParallelRunner(Runner):
    cdef StepExecutor *_executor
    cdef object _native, _successors

    cpdef reset(self, Run run, log)
    cpdef open(self, Run run)
    cpdef bint is_open(self) except -1
    cpdef stop(self)
    cpdef bint claim_end(self) except -1
    cpdef bint is_complete(self) except -1
    cpdef set_wanted(self, bint is_wanted)
    @cython.locals(worker=WorkerPointer, status=int)
    cpdef work(self, Py_ssize_t seat, ThreadState thread)
    @cython.locals(run=Run)
    cdef _fail_native_step(self, int index, int result)
    @cython.locals(run=Run, index=int, repeat=cython.longlong, has_more=bint, has_succeeded=bint)
    cdef bint _run_python_steps(self, Worker *worker, ThreadState thread) except -1
