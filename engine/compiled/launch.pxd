cimport cython

from ..core.interfaces cimport Job, Listener
from ..core.lock cimport Lock
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler, scheduler_of
from ..core.thread_state cimport ThreadState, this_thread
from ..executors.pool cimport ThreadPool
from ..executors.teams cimport Team
from ..push cimport Pusher
from ..runtime.cpython cimport copy_of_current_context
from .declaration cimport LaunchDeclaration
from .steps cimport Plan, Run

cdef object _HOST

cdef class Runner
cdef class Stopper

@cython.final
cdef class Launcher:
    cdef readonly Pusher pusher
    cdef readonly Plan plan
    cdef readonly object turn
    cdef LaunchDeclaration _declaration
    cdef object _make_runner, _workers
    cdef Runner _runner

    @cython.locals(pusher=Pusher, op=OpNode)
    cpdef push(self, times, dict values)
    @cython.locals(pool=ThreadPool)
    cdef Runner runner(self)

cdef class Launch(Job):
    cdef readonly Launcher launcher
    cdef readonly object log
    cdef readonly long long logged
    cdef readonly dict threads
    cdef readonly list failures
    cdef object _times
    cdef dict _values
    cdef Run _run
    cdef Runner _runner

    cdef note_thread(self, ThreadState thread)
    @cython.locals(run=Run, runner=Runner, scheduler=Scheduler)
    cdef finish(self)

cdef class Runner(Team):
    cdef Launch launch
    cdef Stopper stopper
    cdef public Run run
    cdef public Py_ssize_t last_to_leave

    cpdef reset(self, Run run, log)
    cpdef open(self, Run run)
    cpdef stop(self)
    cpdef bint claim_end(self) except -1
    cpdef bint is_complete(self) except -1
    cpdef end_turn(self, Py_ssize_t seat)
    @cython.locals(launch=Launch, lock=Lock)
    cdef finish(self)

cdef class Stopper(Listener):
    cdef Runner _runner
    cdef Scheduler _scheduler

    cpdef notify(self, OpNode op)
