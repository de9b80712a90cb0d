cdef extern from "Python.h":
    void PyObject_GC_Track(object)
    void PyObject_GC_UnTrack(object)
    bint PyObject_GC_IsTracked(object)

cdef bint _HIDES

cpdef hide(thing)
cpdef reveal(thing)
