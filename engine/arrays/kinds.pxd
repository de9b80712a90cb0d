cimport cython

from ..runtime.cpython cimport class_defines, identity
from .attributes cimport Storage, storage_of

cdef dict _kinds

cdef class Untracked:
    pass

@cython.final
cdef class Kind:
    cdef readonly Storage storage
    cdef readonly object cls, find_parts, find_place, collection
    cdef readonly bint is_value, is_ndarray, may_be_array, is_changed_by_use, is_sparse, is_path
    cdef readonly bint has_attributes, is_frozen, is_watched, may_be_function, is_part

@cython.locals(kind=Kind)
cpdef inline Kind kind_of(thing)
@cython.locals(kind=Kind)
cdef Kind _new_kind(thing)
cpdef inline bint is_value(thing) except -1
@cython.locals(kind=Kind)
cpdef bint is_changed_by_use(thing) except -1
cpdef bint is_function(thing, Kind kind) except -1
cpdef bint has_var(thing) except -1
