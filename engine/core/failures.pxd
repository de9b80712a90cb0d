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
