from .arrays.regions cimport Regions
from .core.fences cimport Fence, TargetFence
from .core.scheduler cimport Scheduler
from .core.targets cimport Declaration
from .core.waits cimport wait_for_fence

cdef Declaration _WAITED_FOR

cdef class WaitMethods:
    cdef readonly Scheduler _scheduler
    cdef readonly Regions _regions
    cdef public object _find_sink

    cpdef _refuse_in_capture(self, str what)
    cdef Fence _new_fence(self, tuple targets, bint waits_for_readers)

cdef _wait_and_raise(Fence fence, timeout)
