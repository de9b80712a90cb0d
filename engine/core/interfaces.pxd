cimport cython

from .node cimport OpNode

cdef class Executor:
    cpdef submit(self, OpNode op)

cdef class Job:
    cdef public object domain
    cdef public tuple timing
    cdef public list leaders
    cdef public bint forwards_writes, is_timed

@cython.no_gc
cdef class Targets:
    cpdef resolve(self, OpNode op)
    cpdef tuple input_failures(self, OpNode op)
    cpdef retire(self, OpNode op)

cdef class OpSet:
    cdef bint admit(self, OpNode op) except -1
    cdef list remove(self, OpNode op)

cdef class Listener:
    cpdef notify(self, OpNode op)

cdef class Observer:
    cpdef pushed(self, OpNode op)
    cpdef ready(self, OpNode op)
    cpdef started(self, OpNode op)
    cpdef finished(self, OpNode op, str state)
