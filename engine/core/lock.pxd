cimport cython

from .node cimport OpNode
from .scope cimport Scope

cdef object _local

@cython.final
cdef class ThreadState:
    cdef public bint locked, in_callback
    cdef public int waits
    cdef public OpNode op, task
    cdef public Scope scope
    cdef public object worker_of, callbacks
    cdef public list holds, garbage, duties, backlog

    cpdef do_chores(self)

@cython.final
cdef class Lock:
    cdef cython.pymutex _mutex

    cdef int acquire(self, ThreadState thread) except -1
    cdef int release(self, ThreadState thread) except -1

@cython.locals(state=ThreadState)
cpdef ThreadState this_thread()
cdef _call_all(chores)
