cdef extern from "Python.h":
    """
    /* The ABI of NumPy 2 fixes these leading fields. */
    typedef struct {
        PyObject_HEAD PyTypeObject *scalar; char kind, letters[3]; int number; uint64_t flags;
        Py_ssize_t itemsize;
    } dtype_head;
    typedef struct {
        PyObject_HEAD char *data; int nd; Py_ssize_t *shape, *strides; PyObject *base;
        dtype_head *dtype; int flags;
    } ndarray_head;
    enum { OWNS_DATA = 4, IS_WRITEABLE = 0x400 };
    #define HEAD(array) ((ndarray_head *) (array))

    #define ndarray_address(array) ((long long) (Py_intptr_t) HEAD(array)->data)
    #define ndarray_itemsize(array) (HEAD(array)->dtype->itemsize)
    #define ndarray_holds_objects(array) (HEAD(array)->dtype->kind == 'O')
    #define ndarray_is_writable(array) (!!(HEAD(array)->flags & IS_WRITEABLE))
    #define ndarray_allow_writes(array) (HEAD(array)->flags |= IS_WRITEABLE)
    #define ndarray_forbid_writes(array) (HEAD(array)->flags &= ~IS_WRITEABLE)

    static inline PyObject *ndarray_owner(PyObject *array, PyObject *plain) {
        PyObject *owner = HEAD(array)->base ? HEAD(array)->base : array;
        int is_simple = HEAD(array)->dtype->kind != 'V' && Py_TYPE(owner) == (PyTypeObject *) plain;
        return Py_NewRef(is_simple && HEAD(owner)->flags & OWNS_DATA ? owner : Py_None);
    }

    static inline Py_ssize_t ndarray_hash(PyObject *array) {
        unsigned long long hash = 0;
        for (int axis = 0; axis < HEAD(array)->nd; axis++)
            hash = (hash * 31 + HEAD(array)->shape[axis]) * 31 + HEAD(array)->strides[axis];
        return hash * 0x9E3779B97F4A7C15 >> 40;
    }

    static inline int ndarray_has_axes(PyObject *array, PyObject *axes) {
        Py_ssize_t *known = (Py_ssize_t *) PyBytes_AS_STRING(axes), count = HEAD(array)->nd;
        if (PyBytes_GET_SIZE(axes) != 2 * count * (Py_ssize_t) sizeof *known) return 0;
        for (Py_ssize_t axis = 0; axis < count; axis++)
            if (known[axis] != HEAD(array)->shape[axis]
                || known[count + axis] != HEAD(array)->strides[axis]) return 0;
        return 1;
    }
    """
    long long ndarray_address(object)
    Py_ssize_t ndarray_itemsize(object)
    bint ndarray_holds_objects(object)
    bint ndarray_is_writable(object)
    void ndarray_allow_writes(object)
    void ndarray_forbid_writes(object)
    object ndarray_owner(object, object)
    Py_ssize_t ndarray_hash(object)
    bint ndarray_has_axes(object, object)

cdef object _NDARRAY, _VIEW

cpdef inline long long address_of_array(array) except? -1
cpdef inline Py_ssize_t itemsize_of_array(array) except -1
cpdef inline simple_owner_of_array(array)
cpdef inline Py_ssize_t hash_of_axes(array) except -1
cpdef bytes axes_of(array)
cpdef inline bint has_axes(array, bytes axes) except -1
cpdef inline bint holds_objects(array) except -1
cpdef inline bint is_writable(array) except -1
cpdef inline int allow_writes(array) except -1
cpdef inline read_only_view(array)
