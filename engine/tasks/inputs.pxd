cimport cython

from ..arrays.attributes cimport attributes_of, set_attributes
from ..arrays.claims cimport Claim, claim_ndarray
from ..arrays.contents cimport is_container, is_op, items_of
from ..arrays.kinds cimport is_changed_by_use, is_value, kind_of
from ..arrays.parts cimport claims_of
from ..runtime.ndarrays cimport allow_writes, is_writable, read_only_view
from .arguments cimport Argument

cdef object _NDARRAY

@cython.final
@cython.no_gc
cdef class Inputs:
    cdef tuple values, written
    cdef list prepared, views
    cdef dict seen
    cdef public list copies

    @cython.locals(prepared=list, index=Py_ssize_t, argument=Argument)
    cpdef inline list prepare(self, list arguments, tuple values)
    cdef pass_as_is(self, container)
    cdef _prepare_other(self, Argument argument, value)
    cdef _prepare_leaf(self, Argument argument, value)
    cdef _add_view(self, view)
    @cython.locals(may_hold_views=bint, index=Py_ssize_t)
    cpdef inline finish(self, result)

cpdef inline Inputs new_inputs()
cpdef accept_result(Argument argument, result)
@cython.locals(claim=Claim)
cdef _unprotect_views_in(result, list views)
cdef _check_unchanged(dict seen, tuple written)
