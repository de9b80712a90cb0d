cimport cython

@cython.final
cdef class Env:
    cdef public object scalar, kwargs, saved, resource
    cdef public bint is_train, need_grad

@cython.locals(env=Env)
cpdef Env make_env(scalar, kwargs, bint is_train, bint need_grad)
