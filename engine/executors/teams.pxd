cimport cython

from ..core.node cimport OpNode
from ..core.thread_state cimport ThreadState

cdef class Team:
    cdef readonly list seats
    cdef readonly Py_ssize_t free_seats
    cdef long long offered_at

    cpdef bint is_open(self) except -1
    cpdef work(self, Py_ssize_t seat, ThreadState thread)
    cpdef end_turn(self, Py_ssize_t seat)
    cpdef set_wanted(self, bint is_wanted)

@cython.final
cdef class Teams:
    cdef list members
    cdef double _yields_until

    cdef add(self, Team team, long long place)
    @cython.locals(team=Team)
    cdef Team choose(self, OpNode first_ready)
    cdef bint _precedes(self, Team team, OpNode op) except -1
    cdef Py_ssize_t join(self, Team team, ThreadState thread) except -1
    cdef leave(self, Team team, Py_ssize_t seat, long long pushes)
    @cython.locals(team=Team, index=Py_ssize_t, total=Py_ssize_t)
    cdef Py_ssize_t vacancies(self) except -1
    @cython.locals(team=Team)
    cdef share_out(self, Py_ssize_t unserved)

cdef Py_ssize_t _vacancies_of(Team team) except -1
