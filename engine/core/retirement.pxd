cimport cython

from ..runtime.cpython cimport gc_track, has_weak_references
from .counters cimport BackPressure, Counters
from .epochs cimport Epochs
from .failures cimport Failure, UnreportedFailures
from .fences cimport Fence
from .graph cimport DependencyGraph
from .interfaces cimport Listener, Observer, OpSet, Targets
from .lock cimport Lock
from .node cimport OpNode, Outcome, RunState
from .phases cimport Phase
from .scope cimport Scope

cdef Phase SUCCEEDED

@cython.final
cdef class Retirement:
    cdef Lock _lock
    cdef DependencyGraph _graph
    cdef Epochs _epochs
    cdef UnreportedFailures _unreported
    cdef Counters _counters
    cdef BackPressure _back_pressure

    cpdef cancel(self, OpNode op)
    @cython.locals(targets=Targets, failures=tuple, more=tuple)
    cpdef inline tuple input_failures(self, OpNode op)
    cpdef record_failure(self, OpNode op, Failure failure, Scope scope)
    @cython.locals(scope=Scope, targets=Targets, final=Phase, was_done=bint)
    cpdef retire(self, OpNode op, Observer observer)
    @cython.locals(failure=Failure, fence=Fence)
    cdef inline Phase _final_phase(self, OpNode op)
    @cython.locals(cause=Failure)
    cdef tuple _skip_causes(self, OpNode op, tuple causes)
    @cython.locals(listener=Listener)
    cdef inline _make_done(self, OpNode op, Phase phase)
    @cython.locals(fences=list)
    cdef inline _leave_set(self, OpSet members, OpNode op)
    @cython.locals(lock=Lock, outcome=Outcome, run=RunState)
    cdef inline _release(self, OpNode op)
