cimport cython

from ..arrays.contents cimport is_container, is_op, items_of, size_of
from ..arrays.kinds cimport Untracked, is_value

cdef object _NDARRAY

@cython.final
cdef class _ArrayTemplate:
    cdef object gpu, shape, dtype, order, cls, ufunc, identity

    cdef make(self)
    cdef combine(self, target, private)

@cython.locals(template=_ArrayTemplate)
cdef _ArrayTemplate _describe_array(target, name, ufunc)
cpdef list arrays_in(value)

@cython.final
cdef class Template(Untracked):
    cdef object name, arrays

cpdef Template template_of(value, name, ufunc)

@cython.final
cdef class PrivateArrays(Untracked):
    cdef list _arrays, _containers

    cdef add(self, Template template)
    @cython.locals(array=_ArrayTemplate)
    cpdef _make(self, name, template)
    cdef check_containers(self)
    @cython.locals(template=_ArrayTemplate, arrays=list, on_gpus=list, stand_for=dict)
    cpdef combine_into(self, targets, result)
