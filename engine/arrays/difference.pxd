cimport cython

from .footprint cimport Footprint, Layout

@cython.final
cdef class Difference:
    cdef Py_ssize_t _steps, _room, _removals

    cpdef list of(self, Footprint whole, Footprint hole)
    cdef list _subtract(self, Footprint whole, Footprint hole)
    cdef list _split(self, Footprint whole, Footprint hole)
    cdef list _subtract_from_both(self, Footprint whole, cut, Footprint hole)

cdef tuple _axis(Footprint footprint)
cdef Footprint _rows(Footprint footprint, first, stop)
