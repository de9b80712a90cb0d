cimport cython

from ..arrays.claims cimport claim_ndarray, claim_object
from ..arrays.contents cimport claim_whole, has_var, is_container, is_value
from ..arrays.regions cimport Regions
from ..core.access cimport AccessMode
from ..core.node cimport OpNode, Outcome
from ..core.targets cimport Declaration, Var
from ..runtime.ndarrays cimport read_only_view

cdef object _NDARRAY

@cython.final
cdef class Argument:
    cdef readonly object name, mark
    cdef readonly bint is_marked
    cdef readonly AccessMode mode
    cdef Declaration _declaration

    cpdef inline declare(self, Regions regions, OpNode op, value)
    cdef _declare_other(self, Regions regions, OpNode op, value)
    cpdef _declare_leaf(self, Regions regions, OpNode op, value)
    cdef _declare_op(self, Regions regions, OpNode op, Outcome handle)
    cpdef inline prepare(self, value, dict seen)
    cdef _prepare_other(self, value, dict seen)
    cpdef _prepare_leaf(self, value)
