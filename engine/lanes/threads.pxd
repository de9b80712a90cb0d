cimport cython

from ..core.failures cimport Failure
from ..core.interpreter cimport spin_until_set
from ..core.lock cimport Lock, ThreadState
from ..core.node cimport OpNode
from ..core.ready cimport ReadyQueue
from .host cimport HostLane

cdef class ThreadLane(HostLane):
    cdef Py_ssize_t _limit, _most_searching, _active, _searching, _waiting
    cdef object _name, _on_start
    cdef ReadyQueue _ready
    cdef list _urgent, _threads, _idle
    cdef bytearray _rung
    cdef bint _stopping, _paused

    cpdef submit(self, OpNode op, ThreadState thread)
    cdef _recruit(self, ThreadState thread)
    @cython.locals(
        lock=Lock, op=OpNode, next_in_bulk=OpNode, failure=Failure, searching=bint, parks=bint
    )
    cdef _loop(self, ThreadState thread, bell)
    @cython.locals(op=OpNode, first=OpNode)
    cdef OpNode _take(self, OpNode next_in_bulk)
