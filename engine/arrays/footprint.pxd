cimport cython

from ..runtime.ndarrays cimport has_axes, hash_of_axes, itemsize_of_array

ctypedef long long wide

cdef dict _layouts
cdef list _recent

@cython.final
@cython.no_gc
cdef class Layout:
    cdef readonly long long offset, run, span, pitch, rows, width
    cdef readonly int depth, row_bits, width_bits
    cdef readonly bint is_empty
    cdef readonly tuple dims
    cdef readonly object size_class

    @cython.locals(stride=wide, size=wide, last_stride=wide, last_size=wide, width=wide)
    cdef _measure(self, shape, strides, wide itemsize)
    @cython.locals(stride=wide, size=wide, width=wide)
    cdef wide width_at(self, wide pitch)

cpdef wide gcd(wide a, wide b) except -1

@cython.locals(layout=Layout)
cpdef Layout layout_of(tuple shape, tuple strides, itemsize)

@cython.final
cdef class _Recent:
    cdef Py_ssize_t itemsize
    cdef bytes axes
    cdef Layout layout

@cython.locals(itemsize=Py_ssize_t, slot=Py_ssize_t, recent=_Recent)
cpdef inline Layout layout_of_ndarray(array)

@cython.no_gc
cdef class Footprint:
    cdef readonly long long start, end
    cdef readonly Layout layout

    cpdef inline set_place(self, long long start, Layout layout)
    @cython.locals(mine=Layout, theirs=Layout)
    cpdef inline bint is_same(self, Footprint other) except -1
    cpdef inline bint covers(self, Footprint other) except -1
