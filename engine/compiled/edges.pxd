cimport cython

from ..arrays.footprint cimport Footprint
from ..core.access cimport Use, AccessMode, History

ctypedef long long wide

cdef AccessMode READ, WRITE
cdef Py_ssize_t _MOST_UNJOINED

@cython.no_gc
cdef class Location(Footprint):
    cdef public list neighbours, hubs
    cdef list inner_readers, inner_writers
    cdef History history

    @cython.locals(hub=Location)
    cdef record(self, AccessMode mode, user)

cdef list _with_user(list users, user)

@cython.final
cdef class Edges:
    cdef readonly wide steps, nodes, longest_chain
    cdef readonly object offsets, successors
    cdef wide _step
    cdef list _made_at, _chains
    cdef object _keys

    @cython.locals(location=Location, users=set)
    cdef _add_step(self, wide step, list reads, list writes)
    @cython.locals(access=Use, neighbour=Location, since=wide)
    cdef _follow(self, Location location, AccessMode mode, set users)
    @cython.locals(access=Use, found=list)
    cdef _follow_neighbour(self, History history, AccessMode mode, wide since, set users)
    cdef Py_ssize_t _place_of(self, wide user) except? -1
    cdef _join(self, list users)
    @cython.locals(is_delayed=bint, source=wide)
    cdef _add_edge(self, wide user, wide node)

@cython.locals(location=Location)
cdef _record(list reads, list writes, user)
@cython.locals(location=Location)
cdef _forget(list locations)
