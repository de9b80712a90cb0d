cimport cython

from .arguments cimport Argument
from .core.lock cimport ThreadState
from .core.node cimport OpNode
from .core.outcome cimport Outcome
from .push cimport Pusher

cdef object _this_thread, _current_engine

@cython.final
cdef class Plan:
    cdef readonly object fn
    cdef readonly bint is_task, is_async, is_local
    cdef readonly Py_ssize_t count
    cdef readonly tuple keywords
    cdef readonly list arguments, implied

    @cython.locals(argument=Argument, index=Py_ssize_t, prepared=list)
    cdef start(self, tuple values, dict seen)
    @cython.locals(seen=dict)
    cdef run(self, tuple values)

@cython.final
cdef class Recipe:
    cdef public object fn, name, parameters, ctx, priority, prop, requests, selections
    cdef public tuple bound
    cdef public dict bound_keywords, plans
    cdef public bint no_skip, local

    @cython.locals(
        plan=Plan, thread=ThreadState, pusher=Pusher, op=OpNode, argument=Argument, index=Py_ssize_t
    )
    cpdef call(self, tuple values, dict keywords)
    @cython.locals(plan=Plan)
    cdef Plan _plan(self, count, dict keywords)

@cython.locals(handle=Outcome)
cdef Outcome _finished_op(OpNode parent, name, value)
