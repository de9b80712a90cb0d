cimport cython

from .footprint cimport Footprint, Layout, layout_of

cdef extern from *:
    """
    /* The first field of an array, which NumPy's ABI fixes. Its Python interface costs 2 us. */
    typedef struct { PyObject_HEAD char *data; } ndarray_head;
    #define ndarray_address(array) ((long long) (Py_intptr_t) ((ndarray_head *) (array))->data)
    """
    long long ndarray_address(object)

cdef bint _READS_C_FIELDS
cdef long long _BEYOND_MEMORY
cdef object _NDARRAY
cdef Layout _ONE_BYTE

@cython.final
@cython.no_gc
cdef class Claim(Footprint):
    cdef public object holder, gpu, argument, region
    cdef public long long writes_before
    cdef public bint on_host, reads, writes, is_suspect, only_orders
    cdef public Claim twin

    cdef set_up(self, holder, long long address, Layout layout)
    @cython.locals(claim=Claim)
    cdef Claim repeat(self, holder)

@cython.locals(claim=Claim)
cdef Claim _new_claim(holder, long long address, Layout layout)
@cython.locals(claim=Claim)
cpdef Claim claim_object(thing)
@cython.locals(address=cython.longlong)
cpdef Claim claim_ndarray(array)
@cython.locals(claim=Claim)
cpdef Claim claim_array(array)
