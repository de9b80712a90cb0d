cimport cython

from ..core.failures cimport Failure
from ..core.lock cimport Lock, ThreadState
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from .host cimport HostExecutor
from .ready cimport ReadyQueue
from .sleep cimport Workers
from .teams cimport Team, Teams

cdef bint IS_ATOMIC

cdef class ThreadPool(HostExecutor):
    cdef readonly Workers workers
    cdef object _name, _on_start, _threads
    cdef ReadyQueue _ready
    cdef Teams _teams
    cdef list _urgent
    cdef bint _is_stopping, _is_paused

    cpdef submit(self, OpNode op)
    @cython.final
    cdef offer(self, Team team, long long place)
    @cython.final
    @cython.locals(_=Py_ssize_t, queued=Py_ssize_t)
    cdef _wake_workers(self)
    @cython.final
    @cython.locals(teams=Teams, workers=Workers, queued=Py_ssize_t)
    cdef Py_ssize_t _share_with_teams(self) except -1
    @cython.final
    cdef Team _choose_team(self)
    @cython.locals(
        lock=Lock,
        workers=Workers,
        op=OpNode,
        next_in_bulk=OpNode,
        failure=Failure,
        team=Team,
        seat=Py_ssize_t,
        is_searching=bint,
        is_idle=bint,
    )
    cdef _loop(self, ThreadState thread, waker)
    @cython.final
    @cython.locals(op=OpNode, first=OpNode)
    cdef OpNode _take(self, OpNode next_in_bulk)
