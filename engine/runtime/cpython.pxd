cdef extern from "Python.h":
    """
    #define function_code(function) Py_NewRef(PyFunction_GET_CODE(function))
    #define function_name(function) Py_NewRef(((PyFunctionObject *) (function))->func_name)
    #define code_flags(code) (((PyCodeObject *) (code))->co_flags)
    #define frame_code(frame) ((PyObject *) PyFrame_GetCode((PyFrameObject *) (frame)))
    #define frame_lasti(frame) PyFrame_GetLasti((PyFrameObject *) (frame))
    #define weak_list(thing) \\
        (*(PyObject **) ((char *) (thing) + Py_TYPE(thing)->tp_weaklistoffset) != NULL)

    static inline PyObject *current_frame(void) {
        PyObject *frame = (PyObject *) PyEval_GetFrame();
        return Py_NewRef(frame ? frame : Py_None);
    }

    static inline int has_frames_left(int frames) {
        PyThreadState *state = PyThreadState_Get();
    #if PY_VERSION_HEX < 0x030C0000
        return state->recursion_remaining >= frames;
    #elif PY_VERSION_HEX < 0x030E0000
        /* A call between C and Python takes up to three units of the second limit. */
        return state->py_recursion_remaining >= frames && state->c_recursion_remaining >= 3 * frames;
    #else
        return state->py_recursion_remaining >= frames;
    #endif
    }

    static inline PyObject *context_value(PyObject *variable) {
        PyObject *value;
        return PyContextVar_Get(variable, NULL, &value) < 0 ? NULL : value;
    }

    static inline PyObject *thread_state_dict(void) {
        PyObject *values = PyThreadState_GetDict();
        return values ? Py_NewRef(values) : PyErr_NoMemory();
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
    #define may_collect_in(fn) 1
    #else
    #define disable_collector() 0
    #define may_collect_in(fn) PyFunction_Check(PyMethod_Check(fn) ? PyMethod_GET_FUNCTION(fn) : fn)
    #endif

    /* Interpreted code lets other threads run, so the pauses of several engines may overlap. */
    static struct { int count, was_enabled; } long_pauses;
    #ifdef Py_GIL_DISABLED
    static PyMutex long_pauses_mutex;
    #define ALONE(step) PyMutex_Lock(&long_pauses_mutex); step; PyMutex_Unlock(&long_pauses_mutex)
    #else
    #define ALONE(step) step
    #endif
    static inline void add_long_pause(void) {
        ALONE(long_pauses.count++; long_pauses.was_enabled |= PyGC_Disable());
    }
    static inline void remove_long_pause(void) {
        ALONE(if (!--long_pauses.count && long_pauses.was_enabled) {
            long_pauses.was_enabled = 0;
            PyGC_Enable();
        });
    }
    static inline int is_enabled_outside_pauses(void) {
        int is_enabled;
        ALONE(is_enabled = long_pauses.was_enabled || PyGC_IsEnabled());
        return is_enabled;
    }

    #ifdef Py_GIL_DISABLED
    #define HAS_GIL_BUILD 0
    #define full_fence() __atomic_thread_fence(__ATOMIC_SEQ_CST)
    #define set_immortal(thing) Py_SET_REFCNT(thing, PY_SSIZE_T_MAX)
    #else
    #define HAS_GIL_BUILD 1
    #define full_fence() ((void) 0)
    #define set_immortal(thing) ((void) 0)
    #endif

    #ifdef _WIN32
    #define spin(flag, ns) ((void) 0)
    #else
    #include <sched.h>
    static inline long long spin_clock(void) {
        struct timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        return now.tv_sec * 1000000000LL + now.tv_nsec;
    }
    static inline void spin(char *flag, long long ns) {
        Py_BEGIN_ALLOW_THREADS
        long long end = spin_clock() + ns;
        while (!__atomic_load_n(flag, __ATOMIC_RELAXED) && spin_clock() < end) sched_yield();
        Py_END_ALLOW_THREADS
    }
    #endif
    """
    long long ndarray_address(object)
    object ndarray_owner(object, object)
    bint disable_collector()
    bint may_collect_in(object)
    void add_long_pause()
    void remove_long_pause()
    bint is_enabled_outside_pauses()
    void full_fence()
    void set_immortal(object)
    void spin(char *, long long)
    object function_code(object)
    object function_name(object)
    bint weak_list(object)
    object context_value(object)
    object thread_state_dict()
    bint HAS_GIL_BUILD
    int code_flags(object)
    object current_frame()
    bint has_frames_left(int)
    object frame_code(object)
    int frame_lasti(object)
    object PyContext_CopyCurrent()
    object PyContext_Copy(object)
    int PyErr_CheckSignals() except -1
    int PyContext_Enter(object) except -1
    int PyContext_Exit(object) except -1
    int PyGC_Enable()
    void PyObject_GC_Track(object)
    void PyObject_GC_UnTrack(object)
    bint PyObject_GC_IsTracked(object)

cdef bint _IN_C
cdef int _FRAMES_FOR_OPS, _FRAMES_FOR_LOCK

cpdef code_of_function(function)
cpdef name_of_function(function)
cpdef bint has_weak_references(thing) except -1
cpdef value_of(variable)
cpdef dict thread_locals()
cpdef int flags_of_code(code) noexcept
cpdef innermost_frame()
cpdef code_of_frame(frame)
cpdef int last_instruction(frame) noexcept
cpdef copy_of_current_context()
cpdef copy_of_context(context)
cpdef long long address_of_array(array) except? -1
cpdef simple_owner_of_array(array, ndarray)
cpdef spin_until_set(bytearray flag, long long ns)
cpdef run_signal_handlers()
cpdef int require_stack() except -1
cpdef int require_stack_for_lock() except -1
cpdef run_in(context, fn, first, tuple rest)
cpdef call_in(context, fn, tuple args)
cpdef void memory_barrier() noexcept
cpdef bint pause_collector() noexcept
cpdef void resume_collector() noexcept
cpdef bint pause_collector_for(fn) noexcept
cpdef void end_collector_pause() noexcept
cpdef void make_immortal(thing) noexcept
cpdef void gc_untrack(thing) noexcept
cpdef void gc_track(thing) noexcept
