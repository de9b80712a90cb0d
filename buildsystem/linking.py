"""Prepares the modules' C for one library, in which the C compiler can inline across modules.

Cython calls another module's functions through pointers. Here those calls become direct, except
calls of a method that some subclass overrides. A call that is not recognised keeps its pointer.

A function that its .pxd file declares ``inline`` is then inlined into its callers in every module
that has such a declaration itself. As in Cython, Python code cannot override an inline method.
"""

import re

LIBRARY_MODULE = "depengine._library"

_FUNCTION = r"__pyx_f_9depengine_\w+"
_DEFINITION = re.compile(rf"^static (?!CYTHON_INLINE)(.*?\b({_FUNCTION})\(.*\)) {{$", re.MULTILINE)
_STATIC = re.compile(rf"^static (?!CYTHON_INLINE)(?=[^(\n]*\b{_FUNCTION}\()", re.MULTILINE)
_POINTER = re.compile(rf"^(static [^(\n]*\(\*)({_FUNCTION})(?=\))", re.MULTILINE)
_BASE = re.compile(r"^  __pyx_vtable_(\w+)\.__pyx_base = \*__pyx_vtabptr_(\w+);", re.MULTILINE)
_SLOT = re.compile(
    rf"^  __pyx_vtable_(\w+)\.((?:__pyx_base\.)*)(\w+) = .*\)({_FUNCTION});$", re.MULTILINE
)
_METHOD_CALL = re.compile(
    r"\(\(struct __pyx_vtabstruct_(\w+) \*\)[\w.>-]+__pyx_vtab\)->((?:__pyx_base\.)*)(\w+)(?=\()"
)
_DECLARATIONS = "/* #### Code section: module_declarations ### */\n"
_INLINE_DECLARATION = re.compile(r"^\s*cp?def inline [\w ]*?(\w+)\(", re.MULTILINE)
# These helpers of Cython's shrink to a few instructions once their constant arguments are known.
_HELPER = re.compile(
    r"^static CYTHON_INLINE(?= [\w *]+__Pyx_(?:[GS]etItemInt_(?:List_|Tuple_)?Fast|TypeTest)\()",
    re.MULTILINE,
)
_BODY = re.compile(rf"^(\w[^(\n]*\b({_FUNCTION})\(.*\) {{\n)((?s:.*?)\n}}\n)", re.MULTILINE)


class Program:
    """The functions, base classes and methods that the C of all the modules defines."""

    def __init__(self, texts: list[str]) -> None:
        whole = "".join(texts)
        self._prototypes = {name: head for head, name in _DEFINITION.findall(whole)}
        self._bases = dict(_BASE.findall(whole))
        self._methods: dict[tuple[str, str], set[str]] = {}
        for cls, path, method, function in _SLOT.findall(whole):
            self._methods.setdefault((self._declarer(cls, path), method), set()).add(function)

    def _declarer(self, cls: str, path: str) -> str:
        """Each ``__pyx_base`` in the path to a method leads one class up."""
        for _ in range(path.count(".")):
            cls = self._bases[cls]
        return cls

    def with_direct_calls(self, text: str) -> str:
        called: set[str] = set()

        def call(match: re.Match[str]) -> str:
            cls, path, method = match.groups()
            function, *overrides = self._methods.get((self._declarer(cls, path), method), [""])
            if overrides or function not in self._prototypes:
                return match[0]
            called.add(function)
            return function

        text = _METHOD_CALL.sub(call, _STATIC.sub("", text))
        for _, function in _POINTER.findall(text):
            if function in self._prototypes:
                # The import still fills the pointer, but nothing reads it.
                text = re.sub(rf"(?<=[(&])(\*?){function}\b(?!\()", rf"\1unused{function}", text)
                called.add(function)
        prototypes = "".join(f"{self._prototypes[function]};\n" for function in sorted(called))
        return text.replace(_DECLARATIONS, _DECLARATIONS + prototypes)


def inline_names(declarations: str) -> list[str]:
    return _INLINE_DECLARATION.findall(declarations)


def with_inlining(text: str, names: list[str]) -> str:
    """Force the named functions inline. Their error paths make them look too long to a compiler."""
    endings = tuple(f"_{name}" for name in names)

    def define(match: re.Match[str]) -> str:
        head, function, body = match.groups()
        if not function.endswith(endings):
            return match[0]
        body = body.replace("if (unlikely(__pyx_skip_dispatch)) ;", "if (1) ;")
        return f"__attribute__((always_inline)) inline {head}{body}"

    return _BODY.sub(define, _HELPER.sub(r"static inline __attribute__((always_inline))", text))


def init_function(module: str) -> str:
    """The name of a module's init function in the library, where short names would collide."""
    return "init_" + module.replace(".", "__")


def library_source(modules: list[str]) -> str:
    """The C of the library's own module, which offers each init function as a capsule."""
    names = [init_function(module) for module in modules]
    declarations = "".join(f"PyObject *{name}(void);\n" for name in names)
    additions = "".join(f' || add(library, "{name}", {name})' for name in names)
    return f"""#include <Python.h>
{declarations}
static int add(PyObject *library, const char *name, PyObject *(*init)(void)) {{
    PyObject *capsule = PyCapsule_New((void *) init, NULL, NULL);
    int error = PyModule_AddObjectRef(library, name, capsule);
    Py_XDECREF(capsule);
    return error;
}}
static int fill(PyObject *library) {{ return 0{additions} ? -1 : 0; }}
static PyModuleDef_Slot slots[] = {{
    {{Py_mod_exec, fill}},
#ifdef Py_GIL_DISABLED
    {{Py_mod_gil, Py_MOD_GIL_NOT_USED}},
#endif
    {{0, NULL}},
}};
static PyModuleDef definition = {{PyModuleDef_HEAD_INIT, "{LIBRARY_MODULE}", .m_slots = slots}};
PyMODINIT_FUNC PyInit__library(void) {{ return PyModuleDef_Init(&definition); }}
"""


def loader_source(module: str) -> str:
    """The C of the file that Python finds when it imports `module`."""
    return f"""#include <Python.h>
PyMODINIT_FUNC PyInit_{module.rpartition(".")[2]}(void) {{
    PyObject *library = PyImport_ImportModule("{LIBRARY_MODULE}");
    PyObject *capsule = library ? PyObject_GetAttrString(library, "{init_function(module)}") : NULL;
    PyObject *(*init)(void) = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    Py_XDECREF(library);
    Py_XDECREF(capsule);
    return init ? init() : NULL;
}}
"""
