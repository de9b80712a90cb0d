cimport cython

from .footprint cimport Footprint, Layout, gcd, wide

@cython.final
cdef class Difference:
    cdef Py_ssize_t _steps, _room, _removals
    cdef readonly Py_ssize_t shortfalls

    cpdef list of(self, Footprint whole, Footprint hole)
    cdef list _subtract(self, Footprint whole, Footprint hole)
    @cython.locals(
        pitch=wide,
        rows=wide,
        width=wide,
        first=wide,
        stop=wide,
        stride=wide,
        count=wide,
        size=wide,
        low=wide,
        high=wide,
        edge=wide,
        cut=wide,
        period=wide,
        middle=wide,
    )
    cdef list _split(self, Footprint whole, Footprint hole)
    cdef list _subtract_from_both(self, Footprint whole, wide cut, Footprint hole)

@cython.locals(layout=Layout, stride=wide, count=wide)
cdef tuple _axis(Footprint footprint)
@cython.locals(layout=Layout, stride=wide)
cdef Footprint _rows(Footprint footprint, wide first, wide stop)
