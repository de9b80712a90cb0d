cimport cython

from .claims cimport Claim, claim_array, claim_object

cdef dict _is_value

cpdef bint is_value(thing) except -1
@cython.locals(claim=Claim)
cpdef Claim claim_whole(thing)
