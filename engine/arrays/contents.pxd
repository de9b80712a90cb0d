from ..core.node cimport Outcome
from .attributes cimport attributes_of, set_attributes, shallow_copy
from .kinds cimport has_var, is_value

cpdef Py_ssize_t size_of(container) except -1
cpdef bint is_unscanned(Py_ssize_t size, items) except -1
cpdef list items_of(container)
cdef _base_of(container)
cdef bint _are_values(list items) except -1
cpdef inline bint is_container(thing) except -1
cpdef inline bint is_op(thing) except -1
