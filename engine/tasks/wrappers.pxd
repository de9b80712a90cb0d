cimport cython

from .private_arrays cimport PrivateArrays, arrays_in, template_of

cdef class Wrapper:
    cdef readonly object fn
    cdef bint catches, _is_coroutine

    @cython.locals(values=list)
    cdef _call(self, tuple args, dict keywords)
    cdef start(self, list values)
    cdef finish(self, state, result)
    cdef fail(self, error, list values)

cdef class Unpack(Wrapper):
    cdef object _name, _count

    cdef finish(self, state, result)

cdef class ReduceAtOnce(Wrapper):
    cdef list _reduced

    @cython.locals(privates=PrivateArrays)
    cdef start(self, list values)
    @cython.locals(privates=PrivateArrays)
    cdef finish(self, state, result)

cdef class ComputePart(Wrapper):
    cdef list _reduced
    cdef dict _protected

    @cython.locals(privates=PrivateArrays)
    cdef start(self, list values)
    @cython.locals(privates=PrivateArrays)
    cdef finish(self, state, result)
    cdef fail(self, error, list values)
