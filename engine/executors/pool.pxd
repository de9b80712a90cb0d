cimport cython

from ..core.failures cimport Failure
from ..core.lock cimport Lock
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..core.thread_state cimport ThreadState
from ..runtime.waker cimport Waker, clock_ns
from .durations cimport Durations
from .host cimport HostExecutor
from .ready cimport ReadyQueue
from .sleep cimport Workers
from .teams cimport Team, Teams

cdef bint IS_ATOMIC

@cython.final
cdef class Worker:
    cdef ThreadState thread
    cdef Waker waker, napping
    cdef OpNode op
    cdef Failure failure
    cdef Team team
    cdef Py_ssize_t seat
    cdef long long duration, pushes, started
    cdef bint is_searching, is_timed

cdef class ThreadPool(HostExecutor):
    cdef readonly Workers workers
    cdef object _name, _on_start, _threads
    cdef ReadyQueue _ready
    cdef Teams _teams
    cdef Durations _durations
    cdef long long _started
    cdef list _urgent, _pushers
    cdef bint _is_stopping, _is_paused

    cpdef submit(self, OpNode op)
    cdef offer(self, Team team, long long place)
    @cython.locals(waker=Waker)
    cdef let_catch_up(self, ThreadState thread)
    @cython.locals(waker=Waker)
    cdef _wake_pushers(self)
    @cython.locals(_=Py_ssize_t, queued=Py_ssize_t)
    cdef inline _wake_workers(self)
    @cython.locals(teams=Teams, workers=Workers, queued=Py_ssize_t)
    cdef Py_ssize_t _share_with_teams(self) except -1
    cdef Team _choose_team(self)
    @cython.locals(lock=Lock, thread=ThreadState, next_in_bulk=OpNode, is_idle=bint)
    cdef _loop(self, Worker worker)
    @cython.locals(workers=Workers, was_alone=bint)
    cdef inline int _end_turn(self, Worker worker) except -1
    @cython.locals(op=OpNode, team=Team)
    cdef inline bint _begin_turn(self, Worker worker, OpNode next_in_bulk) except -1
    @cython.locals(first=OpNode)
    cdef inline bint _is_left_to_primary(self) except -1
    cdef _rest(self, Worker worker)
    @cython.locals(began=cython.longlong)
    cdef inline int _run(self, Worker worker) except -1
    @cython.locals(op=OpNode, first=OpNode)
    cdef inline OpNode _take(self, OpNode next_in_bulk)
