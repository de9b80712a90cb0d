cimport cython

from ..core.node cimport OpNode, Outcome, new_node
from ..core.spec cimport new_spec
from ..core.thread_state cimport ThreadState, this_thread
from ..push cimport Pusher, attach_handle
from .binding cimport CallBinding, bind
from .current cimport CurrentEngine

cdef CurrentEngine _CURRENT

@cython.final
cdef class TaskDefinition:
    cdef public object fn, name, parameters, ctx, priority, prop, requests, selections
    cdef public tuple bound
    cdef public dict bound_keywords, bindings
    cdef public bint no_skip, local

    @cython.locals(twin=TaskDefinition)
    cpdef TaskDefinition copy(self)
    @cython.locals(binding=CallBinding)
    cpdef call(self, tuple values, dict keywords)
    @cython.locals(binding=CallBinding)
    cdef tuple bind_call(self, tuple values, dict keywords)
    @cython.locals(thread=ThreadState, pusher=Pusher)
    cpdef push(self, CallBinding binding, tuple values)
    @cython.locals(op=OpNode)
    cpdef OpNode new_op(self, Pusher pusher, CallBinding binding, tuple values)
    cdef inline tuple _all_values(self, tuple values, dict keywords)
    @cython.locals(binding=CallBinding)
    cdef inline CallBinding _bind(self, count, dict keywords)

cdef class TaskCaller:
    pass

cdef _call(TaskDefinition definition, tuple values, dict keywords)
cpdef submit(Pusher pusher, OpNode op)
@cython.locals(handle=Outcome)
cpdef Outcome finished_op(OpNode parent, name, value)
