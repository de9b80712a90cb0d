import ctypes
import gc
import importlib.util
import os
import sys
import textwrap
import threading
import weakref

import numpy as np
import pytest

import depengine as de
from depengine.engine.native.calls import NativeCalls
from depengine.engine.params import param
from tests.engine.native.driving import Step, run
from tests.support import TIMEOUT, Boom, in_thread, run_script

numba = pytest.importorskip("numba")
njit = numba.njit


def read_only(array):
    view = array.view()
    view.setflags(write=False)
    return view


@njit
def scale(x, factor, out):
    for i in range(len(x)):
        out[i] = x[i] * factor


@njit(nogil=True)
def assign(x, out):
    for index in np.ndindex(x.shape):
        out[index] = x[index]


@njit
def put(value, out):
    out[0] = value


def test_a_step_runs_with_each_launch_s_parameters():
    x, out = np.arange(4.0), np.zeros(4)
    step = Step(scale, x, param("factor", 2.0), out, writes=[2])
    step.run()
    assert out.tolist() == [0, 2, 4, 6]
    step.run(factor=0.5)
    assert out.tolist() == [0, 0.5, 1, 1.5]


CUBE = np.arange(24.0).reshape(2, 3, 4)
RECORDS = np.array([(1, 2.5), (3, 4.5)], [("a", "i1"), ("b", "f8")])
ARRAYS = {
    "0-d": np.array(3.0),
    "empty": np.zeros((0, 3, 1)),
    "C": CUBE,
    "F": CUBE.T,
    "reversed": CUBE[::-1, 1:, ::-2],
    "broadcast": np.broadcast_to(CUBE[0], (2, 3, 4)),
    "records": RECORDS,
    "odd strides": np.array([(1j, 0), (2j, 0)], "c16,f8")["f0"],
    **{code: np.arange(3).astype(code) for code in ["?", "u1", "i4", "f4", "c8", "M8[s]", "U3"]},
}


@pytest.mark.parametrize("x", ARRAYS.values(), ids=ARRAYS)
def test_any_array_is_typed_as_a_call_from_python_types_it(x):
    out = np.zeros(x.shape, x.dtype)
    Step(assign, x, out, writes=[1]).run()
    assert np.array_equal(out, x)
    signatures = assign.signatures
    assert (numba.typeof(read_only(x)), numba.typeof(out)) in signatures
    assign(read_only(x), out)
    assert assign.signatures == signatures


def test_steps_of_one_graph_get_the_overloads_that_their_arguments_need():
    @njit
    def describe(x, out):
        out[:] = x.itemsize, x.size, int(x.flags.c_contiguous), int(x.flags.f_contiguous)

    calls, arrays = NativeCalls({}), [CUBE, CUBE.T, CUBE[:, ::2], CUBE.astype("f4"), CUBE + 1]
    outs = np.zeros((len(arrays), 4), int)
    for x, out in zip(arrays, outs, strict=True):
        assert run(calls.add(describe, (x, out), (), (False, True))) == 0
        assert out.tolist() == [x.itemsize, x.size, x.flags.c_contiguous, x.flags.f_contiguous]
    assert len(describe.signatures) == 4


def test_reordered_arithmetic_gives_the_same_bits():
    @njit(fastmath=True)
    def total(x, out):
        result = np.float32(0)
        for i in range(len(x)):
            result += x[i] * x[i]
        out[0] = result

    x, native, plain = np.random.default_rng(0).random(9999, "f4"), np.zeros(1), np.zeros(1)
    Step(total, x, native, writes=[1]).run()
    total(read_only(x), plain)
    assert native == plain


@pytest.mark.parametrize(
    "value",
    [
        *(True, -(2**63), 0.1, 1 - 2j, np.True_, np.int8(-3), np.uint64(2**64 - 1)),
        *(np.float32(0.1), np.complex64(1j), np.datetime64(5, "D"), np.timedelta64(-5, "s")),
    ],
    ids=repr,
)
def test_any_scalar_arrives_with_its_type(value):
    out = np.zeros(1, np.asarray(value).dtype)
    Step(put, value, out, writes=[1]).run()
    assert out[0] == value
    assert (numba.typeof(value), numba.typeof(out)) in put.signatures


@pytest.mark.parametrize("default, given", [(False, True), (1, -(2**63)), (0.0, 0.1), (0j, 1 - 2j)])
def test_any_parameter_arrives(default, given):
    out = np.zeros(1, type(default))
    Step(put, param("p", default), out, writes=[1]).run(p=given)
    assert out[0] == given


def test_keywords_may_reorder_arrays_and_numbers():
    @njit
    def pick(x, row, column, out):
        out[()] = x[row, column]

    out = np.zeros(())
    Step(pick, out=out, column=param("c", 2), x=CUBE[1], row=np.int8(1), writes=[0]).run()
    assert out == CUBE[1, 1, 2]


def test_defaults_and_keywords():
    @njit
    def combine(out, a, b=20, c=300, d=None):
        out[0] = a + 2 * b + 3 * c + (0 if d is None else d)

    out = np.zeros(1)
    for args, keywords in [((1,), {}), ((), {"c": 5, "a": 7}), ((1, 2), {"d": 0.5})]:
        Step(combine, out, *args, writes=[0], **keywords).run()
        native = out[0]
        combine(out, *args, **keywords)
        assert native == out[0]


def test_a_function_without_arguments():
    Step(njit(lambda: None)).run()


@pytest.mark.parametrize("formal", ["boolean", "int8", "uint64", "int64", "float32", "complex64"])
def test_an_explicit_signature_converts_as_a_call_from_python_does(formal):
    fixed = njit(f"void({formal}, complex128[:])")(put.py_func)
    values = [True, 300, -1, 2**60 + 2**36 + 1, np.uint64(2**63), 2.5, np.float32(0.1), 0.1j]
    for value in values:
        native, plain = np.zeros(1, complex), np.zeros(1, complex)
        step = Step(fixed, value, native, writes=[1])
        if isinstance(step.call, str):
            assert not (type(value) is int and formal != "boolean")
            continue
        try:
            fixed(value, plain)
        except OverflowError:
            with pytest.raises(OverflowError):
                step.run()
        else:
            step.run()
        assert native == plain


def test_the_best_explicit_signature_is_chosen():
    @njit(["void(float64[:])", "void(float64[::1])", "void(float32[:])"])
    def probe(out):
        out[0] = out.itemsize + out.flags.c_contiguous

    for out in (np.zeros(4), np.zeros(4)[::2], np.zeros(4, "f4")[::2]):
        Step(probe, out, writes=[0]).run()
        assert out[0] == out.itemsize + out.flags.c_contiguous


def test_a_function_from_the_disk_cache(tmp_path, monkeypatch):
    source = """
        import numba
        @numba.njit(cache=True)
        def bump(out, limit):
            out[0] += 1
            if out[0] > limit:
                raise ValueError("too many", out[0])
    """
    (tmp_path / "cached.py").write_text(textwrap.dedent(source))
    for hits in (0, 1):
        spec = importlib.util.spec_from_file_location("cached", tmp_path / "cached.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "cached", module)
        spec.loader.exec_module(module)
        step = Step(module.bump, np.zeros(1), 1, writes=[0])
        assert sum(module.bump.stats.cache_hits.values()) == hits
        step.run()
        with pytest.raises(ValueError, match=r"too many', 2\.0"):
            step.run()


@njit(boundscheck=True)
def fail(how, runs):
    runs[0] += 1
    if how == 0:
        raise KeyError("fixed")
    if how == 1:
        raise Boom("run", runs[0], str(how))
    if how == 2:
        runs[0] = 1 // (how - 2)
    if how == 3:
        runs[how] = 0
    if how == 4:
        raise StopIteration
    raise AssertionError


@pytest.mark.parametrize("how", range(6))
def test_an_exception_arrives_as_itself(how):
    with pytest.raises(Exception) as plain:
        fail(how, np.zeros(1, int))
    runs = np.zeros(1, int)
    with pytest.raises(plain.type) as native:
        Step(fail, how, runs, writes=[1]).run()
    assert (native.type, native.value.args, runs[0]) == (plain.type, plain.value.args, 1)


def test_an_array_in_an_exception_outlives_the_step_s_memory():
    @njit
    def complain(x):
        raise Boom(x[1:], (1, x[:1]))

    x = np.arange(3.0)
    with pytest.raises(Boom) as caught:
        Step(complain, x).run()
    tail, (_, head) = caught.value.args
    assert (head.tolist(), tail.tolist()) == ([0], [1, 2])
    assert head.flags.owndata and tail.flags.owndata


def test_results_and_exceptions_leak_no_memory(monkeypatch):
    monkeypatch.setenv("NUMBA_NRT_STATS", "1")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(sys.path))
    result = run_script("""
        import numba, numpy as np
        from numba.core.runtime import rtsys
        from tests.engine.native.driving import Step

        def raises(x):
            raise ValueError("bad", x[0])

        for fn in [
            lambda x: (x, x + 1, [1.0]),
            lambda x: x + 1 if x[0] else None,
            raises,
        ]:
            fn = numba.njit(fn)
            for x in (np.zeros(2), np.ones(2)):
                try:
                    Step(fn, x).run()
                except ValueError:
                    pass
        stats = rtsys.get_allocation_stats()
        print(stats.alloc > 0, stats.alloc - stats.free, stats.mi_alloc - stats.mi_free)
    """)
    assert result.stdout == "True 0 0\n", result.stderr


def test_functions_of_one_signature_share_a_trampoline_that_keeps_none_alive():
    functions = [njit(put.py_func), njit(lambda value, out: out.fill(-value))]
    outs = np.zeros((2, 1))
    steps = [Step(fn, 1.0, out, writes=[1]) for fn, out in zip(functions, outs, strict=True)]
    references = [weakref.ref(fn) for fn in functions]
    functions[0].recompile()
    del functions
    gc.collect()
    assert steps[0].call[0] == steps[1].call[0]
    steps[0].run()
    steps[1].run()
    assert outs.tolist() == [[1], [-1]]
    del steps
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def spread(out):
    for i in numba.prange(len(out)):
        out[i] = i


def generate(x):
    yield x


def with_object_mode(out):
    with numba.objmode():
        out[0] = os.getpid()


spread_in_parallel = njit(parallel=True)(spread)
X = np.zeros(2)
UNALIGNED = np.zeros(17, "u1")[1:].view("f8")
DOUBTFUL = {
    "object mode": [(numba.jit(forceobj=True)(spread), X), (njit(with_object_mode), X)],
    "own threads": [(spread_in_parallel, X)],
    "not aligned": [(put, 1.0, UNALIGNED)],
    "of type MaskedArray": [(put, 1.0, np.ma.zeros(1))],
    "of type tuple": [(put, (1.0,), X)],
    "of type str": [(put, "one", X)],
    "Python objects": [(put, 1.0, np.zeros(1, object))],
    "64 bits": [(put, 2**63, X)],
    "*args": [(njit(lambda *args: None), X)],
    "keyword-only": [(njit(lambda a=1, *, b=2: None),)],
    "generator": [(njit(generate), X)],
    "cannot compile": [(put, X), (put, 1j, X), (put, 1.0, X.astype(">f8")), (put, 1, read_only(X))],
    "not a numba function": [(put.py_func, 1.0, X), (numba.vectorize(lambda x: x), X)],
}


@pytest.mark.parametrize("reason", DOUBTFUL)
def test_a_doubtful_step_takes_the_gil(reason):
    for fn, *args in DOUBTFUL[reason]:
        assert reason in Step(fn, *args, writes=range(len(args))).call


def test_a_step_that_calls_a_parallel_function_takes_the_gil():
    # numba's threads would outlive the test, and make later forks unsafe.
    result = run_script("""
        import numba, numpy as np
        from depengine.engine.native.calls import NativeCalls

        inner = numba.njit(parallel=True)(lambda x: (x + 1).sum())
        print(NativeCalls({}).add(numba.njit(lambda x: inner(x)), (np.ones(9),), (), (False,)))
    """)
    assert result.stdout == "it starts numba's own threads\n", result.stderr


def test_an_unmarked_array_is_read_only():
    assert "cannot compile" in Step(put, 1.0, X).call
    assert "none of its signatures" in Step(njit("void(float64[:])")(spread), X).call
    signature = numba.void(numba.types.Array(numba.float64, 1, "A", readonly=True))
    Step(njit(signature)(lambda x: None), X).run()


def test_a_function_that_numba_was_told_not_to_compile_takes_the_gil(monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")
    result = run_script("""
        import numba
        from depengine.engine.native.calls import NativeCalls

        print(NativeCalls({}).add(numba.njit(lambda: None), (), (), ()))
    """)
    assert "not a numba function" in result.stdout


@pytest.mark.parametrize("nogil", [False, True])
def test_a_task_and_its_step_share_one_compilation(nogil, engine):
    @de.task
    @njit(nogil=nogil)
    def relax(u, out: de.Out, dt=0.5):
        out[:] = u[1:-1] + dt * (u[:-2] + u[2:])
        return out.sum()

    u, plain, native = np.arange(12.0)[::2], np.zeros(4), np.zeros(4)
    with engine:
        assert relax(u, out=plain).result(TIMEOUT) == 40
    Step(relax.__wrapped__, u, out=native, writes=[1]).run()
    assert native.tolist() == plain.tolist() == [4, 8, 12, 16]
    assert len(relax.__wrapped__.signatures) == 1


def test_a_step_runs_without_the_gil_though_it_lacks_nogil():
    address = ctypes.cast(ctypes.pythonapi["PyGILState_Check"], ctypes.c_void_p).value
    holds_gil = ctypes.CFUNCTYPE(ctypes.c_int)(address)
    probe, out = njit(lambda out: out.fill(holds_gil())), np.zeros(1)
    probe(out)
    assert out[0] == 1
    Step(probe, out, writes=[0]).run()
    assert out[0] == 0


def test_steps_that_fail_at_once_each_raise_on_their_own_thread():
    barrier = threading.Barrier(2, timeout=TIMEOUT)
    meet = ctypes.CFUNCTYPE(ctypes.c_int)(barrier.wait)

    @njit
    def meet_and_fail(number):
        meet()
        raise Boom(number)

    def raised_by(step):
        with pytest.raises(Boom) as caught:
            step.run()
        return caught.value.args

    first, second = Step(meet_and_fail, 1), Step(meet_and_fail, 2)
    with in_thread(raised_by, first) as other:
        assert (raised_by(second), other.result(TIMEOUT)) == ((2,), (1,))
    assert not barrier.broken


def test_blas_through_a_ctypes_pointer_and_through_numba():
    pytest.importorskip("scipy.linalg.cython_blas")
    address = numba.extending.get_cython_function_address("scipy.linalg.cython_blas", "daxpy")
    daxpy = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 6)(address)

    @njit
    def add_product(a, x, factor, y):
        sizes = np.array([len(y), 1, y.strides[0] // y.itemsize], np.int32)
        product, alpha = a @ x, np.array([factor])
        n, one, step = sizes[0:].ctypes, sizes[1:].ctypes, sizes[2:].ctypes
        daxpy(n, alpha.ctypes, product.ctypes, one, y.ctypes, step)

    a, x, out = np.arange(6.0).reshape(3, 2), np.ones(2), np.ones((3, 2))
    Step(add_product, a, x, 2.0, out[:, 1], writes=[3]).run()
    assert out.tolist() == [[1, 3], [1, 11], [1, 19]]


def test_many_steps_keep_their_own_arguments():
    calls, x, out = NativeCalls({}), np.arange(3000.0), np.zeros(3000)
    added = [
        calls.add(scale, (x[i : i + 1], i, out[i : i + 1]), (), (False, False, True))
        for i in range(len(x))
    ]
    assert not any(map(run, added))
    assert np.array_equal(out, x * x)
