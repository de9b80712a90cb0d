cimport cython

from .arrays.claims cimport Claim, claim_ndarray, claim_object
from .arrays.contents cimport claim_whole, has_var, is_container, is_value
from .core.node cimport OpNode
from .core.outcome cimport Outcome
from .targets cimport Role, Var

cdef object _NDARRAY

@cython.final
cdef class Argument:
    cdef readonly str name
    cdef readonly object mark
    cdef readonly bint is_marked, reads, writes
    cdef Role _role

    cpdef declare(self, OpNode op, value)
    cpdef _declare_leaf(self, OpNode op, value)
    cdef _claim(self, OpNode op, Claim claim, bint writes)
    cdef _declare_op(self, OpNode op, Outcome handle)
    cpdef prepare(self, value, dict seen)
    cpdef _prepare_leaf(self, value)
