cimport cython

from ..arrays.claims cimport Claim, claim_ndarray
from ..arrays.contents cimport is_container, is_op, items_of, size_of
from ..arrays.kinds cimport has_var, is_value
from ..arrays.parts cimport Visit, Walk
from ..arrays.regions cimport Regions
from ..core.access cimport AccessMode
from ..core.node cimport OpNode, Outcome
from ..core.targets cimport Declaration, Var
from ..runtime.ndarrays cimport holds_objects

cdef object _NDARRAY

@cython.final
cdef class Argument:
    cdef readonly str name
    cdef readonly object mark
    cdef readonly bint is_marked, is_protected
    cdef readonly AccessMode mode
    cdef Declaration declaration

    cdef inline bint declare_simple(self, Regions regions, OpNode op, value) except -1
    cdef bint _accept_value(self, value) except -1

@cython.no_gc
cdef class Declarer(Walk):
    cdef Regions _regions
    cdef OpNode _op
    cdef object _capture
    cdef list shared
    cdef bint _has_changed_op

    cdef declare(self, Argument argument, value)
    cdef add_claim(self, Claim claim)
    cdef bint is_being_written(self, thing) except -1
    cdef add_variable(self, target, Visit visit)
    cdef _declare_leaf(self, Argument argument, value)
    @cython.locals(op=OpNode)
    cdef _declare_op(self, Argument argument, Outcome handle)
    cdef _declare_change(self, Argument argument, Outcome handle)
    cdef bint _will_change(self, container, Argument argument) except -1

@cython.locals(declarer=Declarer)
cpdef Declarer new_declarer(Regions regions, OpNode op, capture)
cdef bint _holds_op(list items) except -1
