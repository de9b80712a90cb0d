cimport cython

from ..arrays.kinds cimport is_value
from ..core.node cimport OpNode
from ..core.thread_state cimport ThreadState, this_thread
from ..executors.host cimport TaskFunction
from ..push cimport Pusher
from ..runtime.cpython cimport call_unpacking, copy_of_current_context
from .arguments cimport Argument, Declarer, new_declarer
from .inputs cimport Inputs, new_inputs
from .rebinding cimport check_not_rebound

cdef dict _MODULES
cdef Py_ssize_t _modules_without_modes

cdef class CallBinding(TaskFunction):
    cdef readonly object fn, fields, modes
    cdef readonly bint is_coroutine, is_local
    cdef readonly Py_ssize_t count
    cdef readonly tuple keywords
    cdef readonly list arguments, implied, watched, shared
    cdef object spec
    cdef set warned

    @cython.locals(argument=Argument, index=Py_ssize_t, binding=CallBinding)
    cdef inline declare(self, Pusher pusher, OpNode op, tuple values)
    @cython.locals(
        argument=Argument, declarer=Declarer, binding=CallBinding, writes=bint, is_watched=bint, index=Py_ssize_t, copies=list
    )
    cdef _declare_rest(self, Pusher pusher, OpNode op, tuple values, Py_ssize_t first)
    @cython.locals(binding=CallBinding)
    cdef CallBinding _with_modes(self)
    @cython.locals(binding=CallBinding)
    cpdef CallBinding with_function(self, fn, bint is_local)
    @cython.locals(twin=CallBinding)
    cdef CallBinding _variant(self)
    @cython.locals(outer=OpNode)
    cdef call(self, tuple values, ThreadState thread)
    @cython.locals(prepared=list)
    cdef inline start(self, tuple values, Inputs inputs)
    @cython.locals(inputs=Inputs)
    cdef inline run(self, tuple values)
    cdef _check_call(self, Inputs inputs)

@cython.locals(binding=CallBinding)
cpdef CallBinding bind(fn, parameters, count, tuple keywords, bint protect, bint is_local)
@cython.locals(count=Py_ssize_t)
cdef inline bint _may_have_modes() except -1
cpdef capture_of(Pusher pusher)
