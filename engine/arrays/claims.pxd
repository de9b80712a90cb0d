cimport cython

from .footprint cimport Footprint, Layout, layout_of

cdef extern from *:
    """
    /* NumPy's ABI fixes these leading fields. Its Python interface costs 2 us. */
    typedef struct { PyObject_HEAD PyTypeObject *scalar; char kind; } dtype_head;
    typedef struct {
        PyObject_HEAD char *data; int nd; void *shape, *strides; PyObject *base;
        dtype_head *dtype; int flags;
    } ndarray_head;
    #define ndarray_address(array) ((long long) (Py_intptr_t) ((ndarray_head *) (array))->data)

    /* The plain array that owns the memory. None for records, and where it takes a search. */
    static inline PyObject *ndarray_owner(PyObject *array, PyObject *plain) {
        ndarray_head *head = (ndarray_head *) array;
        PyObject *owner = head->base ? head->base : array;
        int is_simple = head->dtype->kind != 'V' && Py_TYPE(owner) == (PyTypeObject *) plain;
        return Py_NewRef(is_simple && ((ndarray_head *) owner)->flags & 4 ? owner : Py_None);
    }
    """
    long long ndarray_address(object)
    object ndarray_owner(object, object)

cdef bint _READS_C_FIELDS
cdef long long _BEYOND_MEMORY
cdef object _NDARRAY
cdef Layout _ONE_BYTE

@cython.final
@cython.no_gc
cdef class Claim(Footprint):
    cdef public object holder, keeper, parts, gpu, argument, region
    cdef public long long writes_before
    cdef public bint on_host, reads, writes, is_borrowed, is_suspect, only_orders
    cdef public Claim twin

    cdef set_up(self, holder, long long address, Layout layout)
    @cython.locals(claim=Claim)
    cdef Claim repeat(self, holder)

@cython.locals(claim=Claim)
cdef Claim _new_claim(holder, long long address, Layout layout)
@cython.locals(claim=Claim)
cpdef Claim claim_object(thing)
@cython.locals(address=cython.longlong, claim=Claim)
cpdef Claim claim_ndarray(array)
@cython.locals(claim=Claim)
cpdef Claim claim_array(array)
cdef Claim _with_keeper(Claim claim, keeper)
