cimport cython

from ..arrays.claims cimport Claim
from ..core.graph cimport Graph
from ..core.lock cimport ThreadState
from ..core.node cimport FenceNode, OpNode, Use
from ..core.seams cimport Observer
from .records cimport Area, Record

cdef object _now, _cpu_time, _this_thread
cdef Py_ssize_t _TARGETS_PER_EVENT
cdef long long _CPU_GRAIN

@cython.final
cdef class Budget:
    cdef public long long room, dropped
    cdef public dict threads

    cpdef bint admit(self, ThreadState thread) except -1
    cpdef meet(self, ThreadState thread)

cdef class Recorder(Observer):
    cdef readonly object facts
    cdef readonly list records, waits
    cdef readonly dict unfinished
    cdef public bint is_closing
    cdef public long long lost_failures
    cdef Graph _graph
    cdef Budget _budget
    cdef dict _lives
    cdef ThreadState _clocked
    cdef long long _clocked_at, _clocked_cpu

    @cython.locals(thread=ThreadState, record=Record, parent=Record, fence=FenceNode)
    cpdef pushed(self, OpNode op)
    @cython.locals(record=Record)
    cpdef ready(self, OpNode op)
    @cython.locals(record=Record, thread=ThreadState)
    cpdef started(self, OpNode op)
    cdef long long _cpu_at(self, long long now, ThreadState thread)
    @cython.locals(record=Record)
    cpdef finished(self, OpNode op)
    @cython.locals(use=Use, claim=Claim, reads=list, writes=list, areas=list, regions=set)
    cdef _note_targets(self, Record record, OpNode op)
    @cython.locals(area=Area)
    cdef Area _area_of(self, Claim claim)
