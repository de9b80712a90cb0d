cimport cython

from .spec cimport OpSpec

@cython.final
cdef class Failure:
    cdef public long long seq, epoch, reported_at
    cdef public object summary, error, traceback, interrupt, group
    cdef readonly OpSpec spec
    cdef readonly Failure cause

@cython.final
cdef class UnreportedFailures:
    cdef readonly dict failures
    cdef dict _unsorted
    cdef long long _additions
    cdef list _by_seq, _by_epoch

    @cython.locals(taken=list, entry=tuple)
    cdef _collect(self, list heap, long long end, Py_ssize_t most, dict found)
    cdef _prune(self, list heap)
