cimport cython

from ..core.lock cimport ThreadState, this_thread
from ..core.node cimport OpNode, Outcome, new_node
from ..core.spec cimport new_spec
from ..executors.host cimport TaskFunction
from ..push cimport Pusher, attach_handle
from ..runtime.cpython cimport call_unpacking, copy_of_current_context
from .arguments cimport Argument
from .current cimport CurrentEngine

cdef CurrentEngine _CURRENT

cdef class CallBinding(TaskFunction):
    cdef readonly object fn
    cdef readonly bint is_coroutine, is_local
    cdef readonly Py_ssize_t count
    cdef readonly tuple keywords
    cdef readonly list arguments, implied

    @cython.locals(outer=OpNode)
    cdef call(self, tuple values, ThreadState thread)
    @cython.locals(argument=Argument, index=Py_ssize_t, prepared=list)
    cdef inline start(self, tuple values, dict seen)
    @cython.locals(seen=dict)
    cdef inline run(self, tuple values)

@cython.final
cdef class TaskDefinition:
    cdef public object fn, name, parameters, ctx, priority, prop, requests, selections
    cdef public tuple bound
    cdef public dict bound_keywords, bindings
    cdef public bint no_skip, local

    @cython.locals(
        binding=CallBinding,
        thread=ThreadState,
        pusher=Pusher,
        op=OpNode,
        copies=list,
        argument=Argument,
        index=Py_ssize_t,
    )
    cpdef call(self, tuple values, dict keywords)
    @cython.locals(binding=CallBinding)
    cdef inline CallBinding _bind(self, count, dict keywords)

cdef _call(TaskDefinition definition, tuple values, dict keywords)
@cython.locals(handle=Outcome)
cpdef Outcome finished_op(OpNode parent, name, value)
