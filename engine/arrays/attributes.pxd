cimport cython

cdef extern from "Python.h":
    """
    #define generic_dict(thing) PyObject_GenericGetDict(thing, NULL)
    """
    object generic_dict(object)

cdef dict _storages

@cython.final
cdef class Storage:
    cdef object _get_dict
    cdef dict _slots
    cdef bint _has_dict
    cdef readonly bint exists

    cpdef own_dict(self, thing)
    @cython.locals(attributes=dict)
    cpdef dict read(self, thing)
    @cython.locals(live=dict)
    cpdef bint holds(self, thing, dict attributes) except -1
    cpdef write(self, thing, dict attributes)

cpdef Storage storage_of(cls)
cpdef dict attributes_of(thing)
cpdef set_attributes(thing, dict attributes)
cpdef shallow_copy(thing)
