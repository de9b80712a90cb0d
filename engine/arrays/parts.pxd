cimport cython

from ..core.access cimport AccessMode
from ..core.targets cimport Var
from ..runtime.cpython cimport class_defines, identity
from ..runtime.ndarrays cimport holds_objects, is_writable
from .claims cimport Claim, claim_array, claim_ndarray, claim_object, claim_through_holder
from .contents cimport is_container, is_unscanned
from .kinds cimport Kind, has_var, is_changed_by_use, is_function, is_value, kind_of

cdef object _NDARRAY
cdef AccessMode _READ, _WRITE
cdef Py_ssize_t _MOST_OBJECTS, _LONG, _MOST_STEPS, _LONGEST_NAME, _MOST_NAMES
cdef dict _names
cdef long long _turns

@cython.final
@cython.no_gc
cdef class Visit:
    cdef readonly object thing
    cdef readonly str name
    cdef readonly AccessMode mode
    cdef readonly bint can_fail, is_inner
    cdef dict attributes

@cython.no_gc
cdef class Walk:
    cdef dict _visited
    cdef list visits
    cdef Py_ssize_t _steps
    cdef long long _own_turn
    cdef bint _is_marked, _is_cut, has_watched

    cdef set_up(self)
    cdef add_claim(self, Claim claim)
    cdef bint is_being_written(self, thing) except -1
    cdef bint _can_watch(self, Visit visit, Kind kind) except -1
    cdef long long _turn(self) noexcept
    cdef _watch(self, Visit visit, dict attributes)
    cdef add_variable(self, target, Visit visit)
    cdef bint writes(self, thing) except -1
    @cython.locals(place=Py_ssize_t, room=Py_ssize_t, visit=Visit)
    cpdef add(self, root, str name, AccessMode mode, bint is_marked)
    @cython.locals(visit=Visit, key=object, ways=int, known=int)
    cdef _enqueue(self, thing, str name, AccessMode mode, bint can_fail, bint is_inner)
    @cython.locals(kind=Kind, has_hook=bint, is_array=bint)
    cdef bint _visit(self, Visit visit) except -1
    @cython.locals(claim=Claim, is_held=bint)
    cdef bint _claim_itself(self, Visit visit, Kind kind) except -1
    cdef _enter(self, Visit visit, Kind kind, bint is_array)
    cdef Claim _claim_of(self, thing, Kind kind)
    cdef _note_sorting(self, Visit visit)
    cdef _claim(self, Claim claim, Visit visit)
    cdef _enter_declared(self, Visit visit)
    @cython.locals(attributes=dict, is_watched=bint)
    cdef _enter_attributes(self, Visit visit, Kind kind)
    cdef _enter_collection(self, Visit visit, base)
    @cython.locals(is_cut=bint)
    cdef _enter_items(self, Visit visit, Py_ssize_t size, items, bint can_fail)
    @cython.locals(claim=Claim, kind=Kind, is_part=bint)
    cdef _meet(self, part, Visit owner, str bracket, key, AccessMode mode, bint can_fail)

@cython.no_gc
cdef class Gatherer(Walk):
    cdef readonly list claims, variables

    cdef add_claim(self, Claim claim)
    cdef add_variable(self, target, Visit visit)

@cython.locals(known=dict)
cdef str _name_of(str owner, str bracket, key)
@cython.locals(walk=Gatherer)
cpdef list claims_of(result)
@cython.locals(claim=Claim)
cpdef Claim claim_whole(thing)
