cimport cython

from ..arrays.claims cimport Claim
from ..arrays.region_set cimport claims_of_op
from ..core.access cimport Use
from ..core.fences cimport Fence
from ..core.interfaces cimport Observer
from ..core.node cimport OpNode
from ..core.scheduler cimport Scheduler
from ..core.spec cimport OpSpec
from ..core.thread_state cimport ThreadState, this_thread
from .gil_meter cimport GilMeter
from .records cimport MemoryAccess, Record

cdef object _now, _cpu_time
cdef Py_ssize_t _TARGETS_PER_EVENT
cdef long long _CPU_GRAIN

@cython.final
cdef class EventLimit:
    cdef public long long room, dropped
    cdef public dict threads

    cpdef bint admit(self) except -1

cdef class Recorder(Observer):
    cdef readonly object facts
    cdef readonly list records, waits
    cdef readonly dict unfinished
    cdef public bint is_closing
    cdef public long long lost_failures
    cdef Scheduler _scheduler
    cdef EventLimit _limit
    cdef GilMeter _meter
    cdef dict _lifetimes, _step_targets, _specs
    cdef ThreadState _clocked
    cdef long long _clocked_at, _clocked_cpu

    cpdef pushed(self, OpNode op)
    @cython.locals(thread=ThreadState, record=Record, parent=Record)
    cdef _note_push(self, OpNode op)
    cdef _name_later(self, ThreadState thread)
    @cython.locals(record=Record)
    cpdef ready(self, OpNode op)
    @cython.locals(record=Record, thread=ThreadState)
    cpdef started(self, OpNode op)
    cdef long long _cpu_at(self, long long now, ThreadState thread)
    cpdef finished(self, OpNode op, str state)
    @cython.locals(record=Record, now=cython.longlong)
    cdef _note_end(self, OpNode op, str state)
    @cython.locals(known=OpSpec)
    cdef OpSpec _shared(self, OpSpec spec)
    cdef void _enter(self) noexcept
    cdef void _leave(self) noexcept
    @cython.locals(use=Use, claim=Claim, reads=list, writes=list, accesses=list, regions=set)
    cdef _note_targets(self, Record record, OpNode op)
    @cython.locals(access=MemoryAccess)
    cdef MemoryAccess _access_of(self, Claim claim)
