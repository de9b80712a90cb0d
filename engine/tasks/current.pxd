cimport cython

from ..core.scheduler cimport scheduler_of
from ..core.thread_state cimport ThreadState, this_thread
from ..push cimport Pusher
from ..runtime.cpython cimport value_of

@cython.final
cdef class CurrentEngine:
    cdef public object make_default
    cdef object _entered
    cdef dict _default

    @cython.locals(engine=Pusher, engines=tuple)
    cdef inline Pusher of_thread(self, ThreadState thread)

cdef bint _is_over(Pusher engine) noexcept
