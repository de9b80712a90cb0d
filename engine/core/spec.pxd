cimport cython

cdef extern from *:
    ctypedef bint flag "unsigned char"

@cython.final
@cython.no_gc
cdef class OpSpec:
    cdef public object owner, name, code, ctx
    cdef readonly str kind
    cdef public long long priority
    cdef public int lasti
    cdef readonly flag is_op, is_counted
    cdef public flag needs_completion, is_coroutine, is_task, is_train, need_grad, no_skip

@cython.final
@cython.no_gc
cdef class Call:
    cdef public object fn, context_vars
    cdef public tuple args

@cython.locals(spec=OpSpec)
cpdef inline OpSpec new_spec(owner, str kind, name)
@cython.locals(call=Call)
cpdef inline Call new_call(fn, tuple args, context_vars)
cpdef inline plain_name(name)
