cimport cython

from ..arrays.footprint cimport Footprint

@cython.final
@cython.no_gc
cdef class Record:
    cdef public object name, spec, executor, state, pusher, runner, place, error, launch, steps
    cdef public Record parent
    cdef public tuple reads, writes, accesses
    cdef public long long seq, pushed, ready, started, ended, finished, cpu, held, samples
    cdef public bint is_fence, for_all, waits_for_readers, is_sampled

    cdef set_up(self)

@cython.no_gc
cdef class MemoryAccess(Footprint):
    cdef public object argument, holder_type, lifetime, mode
