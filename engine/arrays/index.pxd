cimport cython

from .footprint cimport Footprint, Layout, wide
from .overlap cimport overlaps

cdef class Grid
cdef Py_ssize_t _MOST_IDLE_GRIDS

@cython.final
@cython.no_gc
cdef class Entry:
    cdef Footprint footprint
    cdef Grid grid
    cdef object cell
    cdef Entry previous, next

@cython.final
@cython.no_gc
cdef class Grid:
    cdef tuple size_class
    cdef dict cells
    cdef wide pitch, row_bits, column_bits, columns, lowest, highest, span, width

    @cython.locals(entry=Entry, start=wide)
    cdef Entry add(self, Footprint footprint)
    cdef remove(self, Entry entry)
    @cython.locals(
        layout=Layout, first=wide, last=wide, left=wide, right=wide, count=wide, width=wide, column=wide
    )
    cdef search(self, Footprint footprint, list found)
    cdef wide _row(self, wide address) noexcept
    @cython.locals(entry=Entry, row=wide, column=wide, cell=wide)
    cdef _search_cells(self, Footprint footprint, list found, wide top, wide bottom, wide left, wide count)

cdef _search_chain(Entry entry, Footprint footprint, list found)

@cython.final
@cython.no_gc
cdef class Index:
    cdef readonly Py_ssize_t size
    cdef dict _grids

    @cython.locals(grid=Grid)
    cpdef Entry add(self, Footprint footprint)
    cpdef remove(self, Entry entry)
    @cython.locals(grid=Grid)
    cpdef search(self, Footprint footprint, list found)
