cimport cython

from ..arrays.footprint cimport Footprint

@cython.final
@cython.no_gc
cdef class Record:
    cdef public object name, code, ctx, lane, state, pusher, runner, place, error
    cdef public Record parent
    cdef public tuple reads, writes, areas
    cdef public long long seq, priority, pushed, ready, started, ended, finished, cpu
    cdef public int lasti
    cdef public bint is_fence, is_async, for_all, for_write

    cdef set_up(self)

@cython.no_gc
cdef class Area(Footprint):
    cdef public object argument, life
    cdef public bint writes
