cimport cython

from .heap cimport Heap

ctypedef long long wide

cdef double _HANDOVER_US, _IDLE_PENALTY

@cython.final
cdef class Simulation:
    cdef const double[::1] _free
    cdef double[::1] _held
    cdef const wide[::1] _pools, _ranks, _ranked, _first_edge, _successors
    cdef wide[::1] _blockers, _cause, _places, _waiting, _touched
    cdef list _queues
    cdef Heap _events
    cdef Py_ssize_t _touches, _first_waiting, _waiters
    cdef wide _holder, _keeper, _left
    cdef double _now, _turn_end, _interval
    cdef readonly object causes
    cdef readonly wide last
    cdef readonly bint lacked_workers

    @cython.locals(node=wide)
    cpdef double run(self) except -1
    @cython.locals(pool=wide, queue=Heap)
    cdef int _release(self, wide node) except -1
    @cython.locals(at=Py_ssize_t, pool=wide, queue=Heap)
    cdef int _fill_places(self) except -1
    cdef int _start(self, wide node) except -1
    cdef int _wait_for_gil(self, wide node) except -1
    @cython.locals(node=wide)
    cdef int _pass_gil(self, double delay) except -1
    @cython.locals(time=double)
    cdef int _hold(self, wide node, double since) except -1
    cdef int _end_hold(self, wide node) except -1
    @cython.locals(pool=wide, edge=wide, successor=wide)
    cdef int _finish(self, wide node) except -1

@cython.locals(at=Py_ssize_t, cut=wide, actor=wide)
cpdef measure_pieces(
    const wide[::1] order, const wide[::1] actors, const double[::1] since, const double[::1] until,
    double[::1] reached, double[::1] lengths,
)

@cython.locals(edge=Py_ssize_t, source=wide)
cpdef sort_edges(const wide[::1] sources, wide[::1] places, wide[::1] order)

@cython.locals(nodes=list)
cpdef list follow(const wide[::1] before, wide node)
