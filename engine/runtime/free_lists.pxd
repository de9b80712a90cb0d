cdef extern from "Python.h":
    """
    #if defined(Py_GIL_DISABLED) || defined(Py_DEBUG)
    #define install_free_list(cls) ((void) 0)
    #define empty_free_lists() ((void) 0)
    #else
    /* The GIL guards these. Each size in words has a list, and collected classes have their own. */
    enum { MOST_WORDS = 48, MOST_BYTES = 1 << 19 };
    typedef struct { void *first; size_t bytes; } free_list;
    static free_list plain_lists[MOST_WORDS], collected_lists[MOST_WORDS];
    #define WORDS(type) ((size_t) (type)->tp_basicsize / sizeof(void *))

    static inline PyObject *take(free_list *list, PyTypeObject *type) {
        PyObject *thing = list->first;
        list->first = *(void **) thing;
        list->bytes -= type->tp_basicsize;
        thing->ob_refcnt = 1;
        thing->ob_type = type;
        return (PyObject *) memset(thing + 1, 0, type->tp_basicsize - sizeof *thing) - 1;
    }

    static inline int keep(free_list *list, PyObject *thing) {
        if (list->bytes >= MOST_BYTES) return 0;
        list->bytes += Py_TYPE(thing)->tp_basicsize;
        *(void **) thing = list->first;
        list->first = thing;
        return 1;
    }

    static PyObject *new_plain(PyTypeObject *type, Py_ssize_t items) {
        free_list *list = &plain_lists[WORDS(type)];
        return list->first ? take(list, type) : PyType_GenericAlloc(type, items);
    }

    static void free_plain(void *thing) {
        if (!keep(&plain_lists[WORDS(Py_TYPE(thing))], thing)) PyObject_Free(thing);
    }

    static PyObject *new_collected(PyTypeObject *type, Py_ssize_t items) {
        free_list *list = &collected_lists[WORDS(type)];
        if (!list->first) return PyType_GenericAlloc(type, items);
        Py_INCREF(type);
        return take(list, type);
    }

    static void free_collected(void *thing) {
        if (!keep(&collected_lists[WORDS(Py_TYPE(thing))], thing)) PyObject_GC_Del(thing);
    }

    static void empty(free_list *list, freefunc release) {
        while (list->first) {
            void *thing = list->first;
            list->first = *(void **) thing;
            release(thing);
        }
        list->bytes = 0;
    }

    static void empty_free_lists(void) {
        for (int words = 0; words < MOST_WORDS; words++) {
            empty(&plain_lists[words], PyObject_Free);
            empty(&collected_lists[words], PyObject_GC_Del);
        }
    }

    static void install_free_list(PyObject *cls) {
        PyTypeObject *type = (PyTypeObject *) cls;
        unsigned long python_class = Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HEAPTYPE;
        if (WORDS(type) >= MOST_WORDS || type->tp_dictoffset) return;
        if (!(type->tp_flags & python_class)) {
            type->tp_alloc = new_plain;
            type->tp_free = free_plain;
        } else if ((type->tp_flags & python_class) == python_class) {
            Py_INCREF(type);  /* PyObject_GC_Del reads the type of a kept object. */
            type->tp_alloc = new_collected;
            type->tp_free = free_collected;
        }
    }
    #endif
    """
    void install_free_list(object)
    void empty_free_lists()
