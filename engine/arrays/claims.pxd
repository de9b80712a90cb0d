cimport cython

from ..core.access cimport AccessMode
from ..runtime.cpython cimport identity
from ..runtime.ndarrays cimport address_of_array, simple_owner_of_array
from .footprint cimport Footprint, Layout, layout_of, layout_of_ndarray

cdef AccessMode _READ
cdef long long _BEYOND_MEMORY, _OBJECT_BYTES, _HALF, _ADDRESS_MASK, _MOST_HOLDERS
cdef object _NDARRAY
cdef Layout _ONE_BYTE, _WHOLE_OBJECT, _UPPER_HALF

@cython.final
@cython.no_gc
cdef class Claim(Footprint):
    cdef public object holder, keeper, parts, gpu, argument, region
    cdef public long long writes_before
    cdef public bint on_host, is_borrowed, is_suspect, only_orders, is_inner, owns_gaps
    cdef public AccessMode mode
    cdef public Claim twin
    cdef public Footprint extent

    @cython.locals(claim=Claim)
    cpdef Claim repeat(self, holder)
    cpdef only_order(self)
    cpdef anchor(self)

@cython.locals(claim=Claim)
cdef inline Claim _new_claim(holder, long long address, Layout layout)
@cython.locals(claim=Claim, address=cython.longlong)
cpdef Claim claim_object(thing)
@cython.locals(place=cython.longlong)
cpdef Claim claim_field(Claim whole, name)
@cython.locals(claim=Claim)
cpdef Claim claim_through_holder(thing, long long turn)
@cython.locals(claim=Claim)
cpdef Claim claim_against_writers(thing)
@cython.locals(claim=Claim)
cpdef Claim claim_ndarray(array)
cdef Claim _with_fields_and_keeper(Claim claim, array)
@cython.locals(claim=Claim)
cpdef Claim claim_array(array)
cdef Claim _with_keeper(Claim claim, keeper)
