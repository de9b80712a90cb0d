cimport cython

from .claims cimport Claim, claim_array, claim_object

cdef dict _is_value
cdef tuple _CONTAINERS

cpdef bint is_value(thing) except -1
cpdef inline bint is_container(thing) except -1
cpdef bint has_var(thing) except -1
@cython.locals(claim=Claim, path=Claim)
cpdef Claim claim_whole(thing)
