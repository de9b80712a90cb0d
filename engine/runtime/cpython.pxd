cdef extern from "Python.h":
    """
    #define function_code(function) Py_NewRef(PyFunction_GET_CODE(function))
    #define function_name(function) Py_NewRef(((PyFunctionObject *) (function))->func_name)
    #define code_flags(code) (((PyCodeObject *) (code))->co_flags)
    #define frame_code(frame) ((PyObject *) PyFrame_GetCode((PyFrameObject *) (frame)))
    #define frame_lasti(frame) PyFrame_GetLasti((PyFrameObject *) (frame))
    #define address_of(thing) ((long long) (Py_intptr_t) (thing))
    #define type_has(cls, name) (_PyType_Lookup((PyTypeObject *) (cls), name) != NULL)
    #define thread_state_id() ((long long) PyThreadState_Get()->id)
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

    /* The arguments stay on the C stack, which spares a tuple. */
    static inline PyObject *call_with_first(PyObject *fn, PyObject *first, PyObject *rest) {
        PyObject *args[16], *method, *result;
        Py_ssize_t count = PyTuple_GET_SIZE(rest);
        if (count <= 14) {
            args[1] = first;
            for (Py_ssize_t at = 0; at < count; at++) args[2 + at] = PyTuple_GET_ITEM(rest, at);
            return PyObject_Vectorcall(fn, args + 1, (count + 1) | PY_VECTORCALL_ARGUMENTS_OFFSET, NULL);
        }
        if (!(method = PyMethod_New(fn, first))) return NULL;
        result = PyObject_Call(method, rest, NULL);
        Py_DECREF(method);
        return result;
    }
    #define call_with_list(fn, args) \\
        PyObject_Vectorcall(fn, ((PyListObject *) (args))->ob_item, PyList_GET_SIZE(args), NULL)
    """
    object call_with_first(object, object, object)
    object call_with_list(object, object)
    long long address_of(object)
    bint type_has(object, object)
    long long thread_state_id()
    bint disable_collector()
    bint may_collect_in(object)
    void add_long_pause()
    void remove_long_pause()
    bint is_enabled_outside_pauses()
    void full_fence()
    void set_immortal(object)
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

cdef int _FRAMES_FOR_OPS, _FRAMES_FOR_LOCK

cpdef inline code_of_function(function)
cpdef inline name_of_function(function)
cpdef inline bint has_weak_references(thing) except -1
cpdef inline bint class_defines(cls, str name) except -1
cpdef inline value_of(variable)
cpdef dict thread_locals()
cpdef inline int flags_of_code(code) noexcept
cpdef inline innermost_frame()
cpdef inline code_of_frame(frame)
cpdef inline int last_instruction(frame) noexcept
cpdef inline copy_of_current_context()
cpdef inline copy_of_context(context)
cpdef inline long long identity(thing) noexcept
cpdef inline long long thread_number() noexcept
cpdef run_signal_handlers()
cpdef inline int require_stack() except -1
cpdef int require_stack_for_lock() except -1
cpdef inline run_in(context, fn, first, tuple rest)
cpdef inline int enter_context(context) except -1
cpdef inline int exit_context(context) except -1
cpdef inline call_unpacking(fn, list args)
cpdef inline call_in(context, fn, tuple args)
cpdef inline void memory_barrier() noexcept
cpdef inline bint pause_collector() noexcept
cpdef inline void resume_collector() noexcept
cpdef bint pause_collector_for(fn) noexcept
cpdef void end_collector_pause() noexcept
cpdef void make_immortal(thing) noexcept
cpdef inline void gc_untrack(thing) noexcept
cpdef inline void gc_track(thing) noexcept
