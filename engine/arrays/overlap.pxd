cimport cython

from .footprint cimport Footprint, Layout

@cython.locals(
    mine=Layout, theirs=Layout, low=cython.longlong, high=cython.longlong, pitch=cython.longlong
)
cpdef bint overlaps(Footprint a, Footprint b) except -1
cdef bint _has_only_stride(Layout layout, long long pitch) noexcept
cdef bint _reaches(list terms, low, high, list budget) except -1
