cimport cython

@cython.final
cdef class Failure:
    cdef public long long seq, epoch, reported_at
    cdef public object site, summary, error, traceback, group
    cdef public Failure cause

@cython.final
cdef class Ledger:
    cdef public dict unreported
