import array
import ctypes
import gc
import pickle
import shutil
import threading

import numpy as np
import pytest

import depengine as de
from depengine.engine.native.calls import NativeCalls
from depengine.engine.params import param
from tests.engine.native.driving import Step
from tests.engine.native.driving import run as run_call
from tests.support import TIMEOUT, Boom, run, run_script

CALLBACK = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.POINTER(ctypes.c_void_p))
SOURCE = """
#include <stdint.h>

typedef struct {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
} DLTensor;

int scale(void **args) {
    DLTensor *x = args[0], *out = args[2];
    if (x->shape[0] != out->shape[0]) return 7;
    for (int64_t i = 0; i < x->shape[0]; i++)
        ((double *)out->data)[i * out->strides[0]] =
            ((double *)x->data)[i * x->strides[0]] * *(double *)args[1];
    return 0;
}
"""


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_size_t),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def read_tensor(address):
    tensor = DLTensor.from_address(address)
    return {
        "data": tensor.data + tensor.byte_offset,
        "device": tensor.device[:],
        "dtype": (tensor.code, tensor.bits, tensor.lanes),
        "shape": tensor.shape[: tensor.ndim],
        "strides": tensor.strides[: tensor.ndim],
    }


def read_int(address):
    return ctypes.c_int64.from_address(address).value


def read_float(address):
    return ctypes.c_double.from_address(address).value


def recorder(read):
    """Return a kernel, and the list to which it adds what `read` makes of its first argument."""
    seen = []
    return de.Kernel(CALLBACK(lambda args: seen.append(read(args[0])) or 0), "record"), seen


def capsule(address, name):
    """`name` must outlive the capsule."""
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
    return new(("PyCapsule_New", ctypes.pythonapi))(address, name, None)


def address(function):
    return ctypes.cast(function, ctypes.c_void_p).value


SUCCEEDS = CALLBACK(lambda args: 0)
OTHER_SIGNATURE = b"double (double)"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """The path of a shared library with the function `scale`."""
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path = str(tmp_path_factory.mktemp("kernels") / "kernels.so")
    run(["cc", "-shared", "-fPIC", "-o", path, "-x", "c", "-"], input=SOURCE)
    return path


@pytest.fixture(params=["direct", "as a step"])
def call(request):
    if request.param == "direct":
        return lambda kernel, *args: kernel(*args)
    return lambda kernel, *args: Step(kernel, *args).run()


def from_cffi(path):
    ffi = pytest.importorskip("cffi").FFI()
    ffi.cdef("int scale(void **args);")
    return ffi.dlopen(path)


FUNCTIONS = {
    "ctypes": lambda function: function,
    "address": address,
    "NumPy address": lambda function: np.uintp(address(function)),
    "void pointer": lambda function: ctypes.c_void_p(address(function)),
    "capsule": lambda function: capsule(address(function), None),
    "Cython's capsule": lambda function: capsule(address(function), b"int (void **)"),
}


@pytest.mark.parametrize("kind", [*FUNCTIONS, "cffi"])
def test_each_kind_of_c_function(kind, library, call):
    loaded = from_cffi(library) if kind == "cffi" else ctypes.CDLL(library)
    function = loaded.scale if kind == "cffi" else FUNCTIONS[kind](loaded.scale)
    out = np.zeros(6)
    assert call(de.Kernel(function), np.arange(3.0)[::-1], 2.0, out[::2]) is None
    assert out.tolist() == [4, 0, 2, 0, 0, 0]


def test_a_module_that_cffi_compiled(tmp_path):
    pytest.importorskip("cffi")
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    source = """
        import cffi
        ffi = cffi.FFI()
        ffi.cdef("int three(void **args);")
        ffi.set_source("built", "static int three(void **args) { return 3; }")
        ffi.compile()
        import built
        de.Kernel(built.lib.three)()
    """
    assert "'three' failed with the result 3" in run_script(source, 1, cwd=tmp_path).stderr


def test_a_numba_cfunc(call):
    numba = pytest.importorskip("numba")

    @numba.cfunc("int32(CPointer(voidptr))")
    def echo(args):
        return numba.carray(args[0], 1, np.int64)[0]

    kernel = de.Kernel(echo)
    del echo
    gc.collect()
    call(kernel, 0)
    with pytest.raises(de.EngineError, match="'echo' failed with the result 5"):
        call(kernel, 5)
    with pytest.raises(TypeError, match="must have the signature"):
        de.Kernel(numba.cfunc("float64(float64)")(lambda x: x))
    with pytest.raises(TypeError, match="needs no Kernel"):
        de.Kernel(numba.njit(lambda x: x))


@pytest.mark.parametrize(
    "function, error, text",
    [
        (len, TypeError, "needs no Kernel"),
        ("scale", TypeError, "not 'scale'"),
        (True, TypeError, "not True"),
        (0, ValueError, "address is 0"),
        (-1, ValueError, "address is -1"),
        (CALLBACK(), ValueError, "address is 0"),
        (ctypes.CFUNCTYPE(None, ctypes.c_void_p)(id), TypeError, r"not void \(c_void_p\)"),
        (ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_double)(id), TypeError, "signature"),
        (ctypes.pythonapi["Py_IsInitialized"], TypeError, "needs the GIL"),
        (capsule(address(SUCCEEDS), OTHER_SIGNATURE), TypeError, "signature"),
        (np.zeros(1).__dlpack__(), TypeError, "DLPack tensor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_kernel_is_refused(function, error, text):
    with pytest.raises(error, match=text):
        de.Kernel(function)


def test_a_cffi_function_of_another_signature_is_refused():
    ffi = pytest.importorskip("cffi").FFI()
    with pytest.raises(TypeError, match="must have the signature"):
        de.Kernel(ffi.callback("int(double *)", id))


def test_names():
    assert repr(de.Kernel(SUCCEEDS)) == "<Kernel kernel>"
    assert repr(de.task(de.Kernel(SUCCEEDS, name="relax"))) == "<Task relax>"
    with pytest.raises(TypeError, match="name must be a string"):
        de.Kernel(SUCCEEDS, 1)


def test_a_kernel_cannot_be_pickled():
    with pytest.raises(TypeError, match=r"local=True"):
        pickle.dumps(de.Kernel(SUCCEEDS))


@pytest.mark.parametrize("code", "?bhilqBHILQefdFD")
def test_a_tensor_is_what_numpy_would_export(code, call):
    x = np.zeros((2, 3), code)
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    exported = x.__dlpack__()
    expected = read_tensor(get(("PyCapsule_GetPointer", ctypes.pythonapi))(exported, b"dltensor"))
    kernel, seen = recorder(read_tensor)
    call(kernel, x)
    assert seen == [expected]


CUBE = np.zeros((2, 3, 4))
LAYOUTS = {
    "C": (CUBE, [12, 4, 1]),
    "F": (CUBE.T, [1, 4, 12]),
    "reversed": (CUBE[::-1, 1:, ::-2], [-12, 4, -2]),
    "broadcast and read-only": (np.broadcast_to(CUBE[0, 0], (5, 4)), [0, 1]),
    "0-d": (np.array(1.0), []),
    "empty": (CUBE[:, :0], [12, 4, 1]),
    "field": (np.zeros(3, "f8,f8")["f1"], [2]),
    "subclass": (CUBE.view(np.recarray), [12, 4, 1]),
    "64 dimensions": (np.zeros((1,) * 64), [1] * 64),
}


@pytest.mark.parametrize("x, strides", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_arrives_without_a_copy(x, strides, call):
    def read(address):
        tensor = DLTensor.from_address(address)
        return {**read_tensor(address), "rest": (bool(tensor.strides), tensor.byte_offset)}

    kernel, seen = recorder(read)
    call(kernel, x)
    assert seen == [
        {
            "data": x.ctypes.data,
            "device": [1, 0],
            "dtype": (2, 64, 1),
            "shape": list(x.shape),
            "strides": strides,
            "rest": (True, 0),
        }
    ]


class Foreign:
    def __init__(self, array, device=1):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device, 0


def test_buffers_and_arrays_of_other_libraries(call):
    kernel, seen = recorder(read_tensor)
    numbers = array.array("d", [1, 2])
    for x in (np.frombuffer(numbers), numbers, Foreign(np.frombuffer(numbers))):
        call(kernel, x)
    assert seen == [seen[0]] * 3


def test_a_step_keeps_a_buffer_from_moving():
    buffer = bytearray(8)
    step = Step(de.Kernel(SUCCEEDS), buffer)
    with pytest.raises(BufferError):
        buffer.extend(bytes(1000))
    step.run()


@pytest.mark.parametrize(
    "value",
    [
        *(True, 0, -(2**63), 2**63 - 1, np.True_, np.int8(-3), np.uint64(2**63 - 1)),
        *(0.1, float("inf"), np.float16(0.1), np.float32(0.1), np.float64(0.1)),
    ],
    ids=repr,
)
def test_numbers(value, call):
    kernel, seen = recorder(read_float if isinstance(value, float | np.floating) else read_int)
    call(kernel, value)
    assert seen == [np.asarray(value).item()]


REFUSED = {
    "None": (None, TypeError, "not NoneType"),
    "str": ("1", TypeError, "not str"),
    "list": ([1.0], TypeError, "not list"),
    "complex": (1j, TypeError, "not complex"),
    "NumPy complex": (np.complex64(1), TypeError, "not complex64"),
    "timedelta": (np.timedelta64(1, "s"), TypeError, "not timedelta64"),
    "huge": (2**63, OverflowError, "int64_t"),
    "NumPy huge": (np.uint64(2**63), OverflowError, "int64_t"),
    "objects": (np.zeros(1, object), TypeError, "dtype object"),
    "records": (np.zeros(1, "f8,f8"), TypeError, "cannot express"),
    "swapped": (np.zeros(1, np.dtype("f8").newbyteorder()), TypeError, "cannot express"),
    "odd strides": (np.zeros(2, "c16,f8")["f0"], ValueError, "strides"),
    "unaligned": (np.zeros(17, "u1")[1:].view("f8"), ValueError, "not aligned"),
    "on a GPU": (Foreign(None, device=2), TypeError, "host's memory"),
}


@pytest.mark.parametrize("value, error, text", REFUSED.values(), ids=REFUSED)
def test_any_other_argument_is_refused_at_the_call(value, error, text):
    kernel, seen = recorder(read_int)
    with pytest.raises(error, match=rf"record\(\): argument 1 .*{text}"):
        kernel(0, value)
    assert not seen
    assert "argument 1" in Step(kernel, 0, value).call


def test_keywords_are_refused():
    with pytest.raises(TypeError):
        de.Kernel(SUCCEEDS)(x=1)
    assert "keyword" in Step(de.Kernel(SUCCEEDS), x=1).call


@pytest.mark.parametrize("default, given", [(False, True), (1, -(2**63)), (0.5, 0.1)])
def test_a_step_gets_each_launch_s_parameters(default, given):
    kernel, seen = recorder(read_float if type(default) is float else read_int)
    step = Step(kernel, param("p", default))
    step.run(p=given)
    step.run()
    assert seen == [given, default]


def test_parameters_that_a_kernel_cannot_take():
    kernel = de.Kernel(SUCCEEDS)
    assert "argument 0" in Step(kernel, param("z", 1j)).call
    with pytest.raises(de.EngineError, match="only in a launch"):
        kernel(param("n", 1))


def test_only_the_parameters_of_native_steps_must_fit_in_64_bits():
    n, m = param("n", 1), param("m", 1)
    calls = NativeCalls({"n": n, "m": m})
    calls.add(de.Kernel(SUCCEEDS), (n,), (), (False,))
    calls.add(print, (m,), (), (False,))
    calls.check_params({"n": 1, "m": 2**63})
    calls.set_params({"n": 1, "m": 2**63})
    with pytest.raises(OverflowError, match="n does not fit"):
        calls.check_params({"n": 2**63, "m": 1})


def test_many_steps_keep_their_own_arguments():
    kernel, seen = recorder(read_tensor)
    calls, x = NativeCalls({}), np.zeros(3000)
    added = [calls.add(kernel, (x[i:],), (), (True,)) for i in range(len(x))]
    del kernel
    gc.collect()
    assert not any(map(run_call, added))
    expected = [(x.ctypes.data + 8 * i, [len(x) - i]) for i in range(len(x))]
    assert [(tensor["data"], tensor["shape"]) for tensor in seen] == expected


@pytest.mark.parametrize("result", [1, -1, 2**31 - 1])
def test_a_result_other_than_zero_is_an_error(result, call):
    with pytest.raises(de.EngineError, match=f"'solve' failed with the result {result}$"):
        call(de.Kernel(CALLBACK(lambda args: result), "solve"))


def test_an_exception_that_a_kernel_sets_arrives_as_itself():
    numba = pytest.importorskip("numba")

    @numba.njit
    def fail():
        raise Boom("set")

    # A trampoline sets an exception as Cython code does. It takes the code to run as `args[0]`.
    step = Step(fail)
    trampoline, args = step.call
    forward = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_size_t)(trampoline)
    kernel = de.Kernel(numba.cfunc("int32(voidptr)")(lambda _: forward(args)))
    with pytest.raises(Boom, match="set"):
        kernel()


def test_the_gil_is_released():
    holds_gil = ctypes.pythonapi["PyGILState_Check"]
    assert holds_gil() == 1
    de.Kernel(address(holds_gil))()


@pytest.mark.parametrize("check", [False, True])
def test_a_kernel_as_a_task(mode, check, library, make_engine):
    scale = de.task(de.Kernel(ctypes.CDLL(library).scale), writes=[2])
    x, y, z = np.arange(8.0), np.zeros(8), np.zeros(8)
    with make_engine(4, mode=mode, seed=0, check=check):
        for half in (slice(4), slice(4, 8)):
            scale(x[half], 2.0, y[half])
        scale(y[::-1], 0.5, z)
        de.wait(z, timeout=TIMEOUT)
        assert z.tolist() == x[::-1].tolist()
        failed = scale(x[1:], 1.0, y)
        with pytest.raises(de.EngineError, match="'scale' failed with the result 7"):
            failed.result(TIMEOUT)
        with pytest.raises(TypeError, match="argument 1"):
            scale(x, "2", z).result(TIMEOUT)


@pytest.mark.parametrize("check", [False, True])
def test_the_calls_of_one_task_run_in_parallel(check, make_engine):
    barrier = threading.Barrier(2, timeout=TIMEOUT)
    meet = de.task(de.Kernel(CALLBACK(lambda args: barrier.wait() * 0)), writes=[1])
    x, outs = np.zeros(1), np.zeros((2, 1))
    with make_engine(2, check=check):
        for op in [meet(x, out) for out in outs]:
            op.result(TIMEOUT)
    assert not barrier.broken


DROPPED = {
    "ctypes library": "function = ctypes.CDLL(path).scale",
    "ctypes callback": "function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: 7)",
    "cffi library": "owner = ffi.dlopen(path); function = owner.scale",
    "cffi address": "owner = ffi.dlopen(path); function = int(ffi.cast('size_t', owner.scale))",
    "cffi callback": "function = ffi.callback('int(void **)', lambda _: 7)",
}


@pytest.mark.parametrize("kind", DROPPED)
def test_a_kernel_outlives_what_its_function_came_from(kind, library):
    needs_cffi = kind.startswith("cffi") and pytest.importorskip("cffi")
    source = f"""
        import ctypes, gc, numpy as np
        path = {library!r}
        {"import cffi; ffi = cffi.FFI(); ffi.cdef('int scale(void **);')" if needs_cffi else ""}
        {DROPPED[kind]}
        kernel = de.Kernel(function)
        function = owner = ffi = None
        gc.collect()
        kernel(np.zeros(1), 1.0, np.zeros(2))
    """
    assert "failed with the result 7" in run_script(source, 1).stderr


def test_neither_importing_nor_a_kernel_loads_numba_or_cffi():
    result = run_script("""
        import ctypes
        from depengine.engine.native.calls import NativeCalls
        kernel = de.Kernel(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(lambda _: 0))
        for fn in (kernel, print):
            NativeCalls({}).add(fn, (1,), (), (False,))
        print({"numba", "llvmlite", "cffi"} & set(sys.modules))
    """)
    assert result.stdout == "set()\n"
