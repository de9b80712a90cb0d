cimport cython

ctypedef long long wide

cdef dict _layouts

@cython.final
@cython.no_gc
cdef class Layout:
    cdef readonly long long offset, run, span, pitch, rows, width
    cdef readonly int depth
    cdef readonly bint is_empty
    cdef readonly tuple dims, size_class

    @cython.locals(stride=wide, size=wide, last_stride=wide, last_size=wide, width=wide)
    cdef _measure(self, shape, strides, wide itemsize)
    @cython.locals(stride=wide, size=wide, width=wide)
    cdef wide width_at(self, wide pitch)

cpdef wide gcd(wide a, wide b) except -1

@cython.locals(layout=Layout)
cpdef Layout layout_of(tuple shape, tuple strides, itemsize)

@cython.no_gc
cdef class Footprint:
    cdef readonly long long start, end
    cdef readonly Layout layout

    cpdef set_place(self, long long start, Layout layout)
    @cython.locals(mine=Layout, theirs=Layout)
    cpdef bint is_same(self, Footprint other) except -1
    cpdef bint covers(self, Footprint other) except -1
