cimport cython

from .footprint cimport Footprint, Layout, gcd, wide

@cython.locals(mine=Layout, theirs=Layout, low=wide, high=wide, pitch=wide)
cpdef bint overlaps(Footprint a, Footprint b) except -1
cdef inline bint _has_only_stride(Layout layout, wide pitch) noexcept
@cython.locals(stride=wide, last=wide, step=wide, most=wide, divisor=wide, reach=wide, index=wide)
cdef bint _reaches(list terms, wide low, wide high, list budget) except -1
