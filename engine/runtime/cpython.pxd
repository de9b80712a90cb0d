cdef extern from "Python.h":
    """
    #define function_code(function) Py_NewRef(PyFunction_GET_CODE(function))
    #define function_name(function) Py_NewRef(((PyFunctionObject *) (function))->func_name)
    #define code_flags(code) (((PyCodeObject *) (code))->co_flags)
    #define current_frame() Py_NewRef(PyEval_GetFrame() ? (PyObject *) PyEval_GetFrame() : Py_None)
    #define frame_code(frame) ((PyObject *) PyFrame_GetCode((PyFrameObject *) (frame)))
    #define frame_lasti(frame) PyFrame_GetLasti((PyFrameObject *) (frame))
    #define weak_list(thing) \\
        (*(PyObject **) ((char *) (thing) + Py_TYPE(thing)->tp_weaklistoffset) != NULL)

    static inline PyObject *context_value(PyObject *variable) {
        PyObject *value;
        return PyContextVar_Get(variable, NULL, &value) < 0 ? NULL : value;
    }

    /* The GIL guards these free lists. There is one for each size of object. */
    enum { MOST_FREE = 4096, MOST_WORDS = 16 };
    static struct { void **first; int length; } free_lists[MOST_WORDS + 1];
    #define free_list_of(type) (&free_lists[(size_t) (type)->tp_basicsize / sizeof(void *)])
    static inline PyObject *allocate_from_list(PyTypeObject *type, Py_ssize_t items) {
        void **block = free_list_of(type)->first;
        if (!block) return PyType_GenericAlloc(type, items);
        free_list_of(type)->first = (void **) *block;
        free_list_of(type)->length--;
        memset(block, 0, type->tp_basicsize);
        Py_SET_TYPE((PyObject *) block, type);
        Py_SET_REFCNT((PyObject *) block, 1);
        return (PyObject *) block;
    }
    static inline void free_to_list(void *block) {
        PyTypeObject *type = Py_TYPE((PyObject *) block);
        if (free_list_of(type)->length == MOST_FREE) { PyObject_Free(block); return; }
        *(void **) block = free_list_of(type)->first;
        free_list_of(type)->first = (void **) block;
        free_list_of(type)->length++;
    }
    static inline void set_allocator(PyObject *cls) {
    #ifndef Py_GIL_DISABLED
        PyTypeObject *type = (PyTypeObject *) cls;
        if (type->tp_flags & (Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HEAPTYPE)) return;
        if ((size_t) type->tp_basicsize > MOST_WORDS * sizeof(void *)) return;
        type->tp_alloc = allocate_from_list;
        type->tp_free = free_to_list;
    #endif
    }

    /* NumPy's ABI fixes these leading fields. Its Python interface costs 2 us. */
    typedef struct { PyObject_HEAD PyTypeObject *scalar; char kind; } dtype_head;
    typedef struct {
        PyObject_HEAD char *data; int nd; void *shape, *strides; PyObject *base;
        dtype_head *dtype; int flags;
    } ndarray_head;
    #define ndarray_address(array) ((long long) (Py_intptr_t) ((ndarray_head *) (array))->data)

    /* The plain array that owns the memory. None for records, and where it takes a search. */
    static inline PyObject *ndarray_owner(PyObject *array, PyObject *plain) {
        ndarray_head *head = (ndarray_head *) array;
        PyObject *owner = head->base ? head->base : array;
        int is_simple = head->dtype->kind != 'V' && Py_TYPE(owner) == (PyTypeObject *) plain;
        return Py_NewRef(is_simple && ((ndarray_head *) owner)->flags & 4 ? owner : Py_None);
    }

    #if PY_VERSION_HEX < 0x030C0000
    #define disable_collector() PyGC_Disable()
    #else
    #define disable_collector() 0
    #endif

    #ifdef Py_GIL_DISABLED
    #define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
    #else
    #define full_fence() ((void) 0)
    #endif

    #ifdef _WIN32
    #define spin(flag, ns, grace) ((void) 0)
    #else
    #include <sched.h>
    static inline long long spin_clock(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
    }
    static inline void spin(char *flag, long long ns, long long grace) {
        Py_BEGIN_ALLOW_THREADS
        long long end = spin_clock() + ns;
        while (!__atomic_load_n(flag, __ATOMIC_RELAXED) && spin_clock() < end) sched_yield();
        for (end = spin_clock() + grace; spin_clock() < end;) {}
        Py_END_ALLOW_THREADS
    }
    #endif
    """
    long long ndarray_address(object)
    object ndarray_owner(object, object)
    bint disable_collector()
    void full_fence()
    void spin(char *, long long, long long)
    object function_code(object)
    object function_name(object)
    bint weak_list(object)
    object context_value(object)
    void set_allocator(object)
    int code_flags(object)
    object current_frame()
    object frame_code(object)
    int frame_lasti(object)
    object PyContext_CopyCurrent()
    int PyErr_CheckSignals() except -1
    int PyContext_Enter(object) except -1
    int PyContext_Exit(object) except -1
    int PyGC_Enable()
    void PyObject_GC_Track(object)
    void PyObject_GC_UnTrack(object)
    bint PyObject_GC_IsTracked(object)

cdef bint _IN_C

cpdef code_of_function(function)
cpdef name_of_function(function)
cpdef bint has_weak_references(thing) except -1
cpdef value_of(variable)
cpdef int flags_of_code(code) noexcept
cpdef innermost_frame()
cpdef code_of_frame(frame)
cpdef int last_instruction(frame) noexcept
cpdef copy_of_current_context()
cpdef long long address_of_array(array) except? -1
cpdef simple_owner_of_array(array, ndarray)
cpdef spin_until_set(bytearray flag, long long ns, long long grace)
cpdef run_signal_handlers()
cpdef run_in(context, fn, first, tuple rest)
cpdef void memory_barrier() noexcept
cpdef bint pause_collector() noexcept
cpdef void resume_collector() noexcept
cpdef void gc_untrack(thing) noexcept
cpdef void gc_track(thing) noexcept
