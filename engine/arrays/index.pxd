cimport cython

from .footprint cimport Footprint, Layout, wide
from .overlap cimport overlaps
from .table cimport Entry, Table

cdef Py_ssize_t _MOST_IDLE_GRIDS
cdef wide _ANY_CELL

@cython.final
@cython.no_gc
cdef class Grid(Table):
    cdef object size_class
    cdef wide pitch, row_bits, column_bits, columns, lowest, highest, span, width

    @cython.locals(start=wide, column=wide)
    cdef Entry add(self, Footprint footprint)
    @cython.locals(
        layout=Layout, first=wide, last=wide, left=wide, right=wide, count=wide, width=wide, column=wide
    )
    cdef search(self, Footprint footprint, list found)
    cdef inline wide _row(self, wide address) noexcept
    @cython.locals(entry=Entry, row=wide, column=wide, cell=wide)
    cdef inline _search_cells(self, Footprint footprint, list found, wide top, wide bottom, wide left, wide count)

cdef inline int _search_chain(Entry entry, wide cell, Footprint footprint, list found) except -1

@cython.final
@cython.no_gc
cdef class Index:
    cdef readonly Py_ssize_t size
    cdef list _grids
    cdef dict _places

    @cython.locals(grid=Grid)
    cpdef Entry add(self, Footprint footprint)
    @cython.locals(grid=Grid, last=Grid)
    cpdef remove(self, Entry entry)
    @cython.locals(grid=Grid)
    cpdef search(self, Footprint footprint, list found)
