import pydoc

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from depengine.operators import Inplace, Needs, OpReq
from tests.operators.test_tensor import leaf
from tests.support import run_script

CPU = de.DevMask.CPU


def source(env, out, req, run_ctx):
    ops.assign(out, req, env.scalar or 0)


def unary(x, env, out, req, run_ctx):
    ops.assign(out, req, x * 2)


def binary(a, b, env, out, req, run_ctx):
    ops.assign(out, req, a - b)


def unary_back(g, env, dx, req, run_ctx):
    ops.assign(dx, req, g * 2)


def spy(log, inplace=Inplace.NONE):
    def forward(x, env, out, req, run_ctx):
        log.append((env, req, out is x))
        unary(x, env, out, req, run_ctx)

    return ops.register("spy").set_function(CPU, forward, inplace)


def test_register_gets_or_makes_and_a_function_can_be_replaced():
    entry = ops.register("twice").set_function(CPU, lambda x, env, out, req, ctx: out.fill(0))
    assert ops.register("twice").set_function(CPU, unary) is entry is ops.get("twice")
    assert (entry.name, float(entry(ops.ones(1)))) == ("twice", 2)
    ops.unregister("twice")
    with pytest.raises(KeyError, match="no operator 'twice'"):
        ops.get("twice")
    with pytest.raises(KeyError, match="did you mean 'matmul'"):
        ops.get("matmult")


@pytest.mark.parametrize(
    "pair",
    [
        (lambda e: e.set_enable_scalar(True), lambda e: e.set_enable_kwargs(True)),
        (lambda e: e.set_enable_kwargs(False), lambda e: e.add_arguments([ops.Argument("k", int)])),
        (lambda e: e.set_function(CPU, unary), lambda e: e.set_function(de.DevMask.GPU, binary)),
        (lambda e: e.set_function(CPU, binary), lambda e: e.set_gradient(CPU, unary_back)),
        (
            lambda e: e.set_symbol_op_name("other"),
            lambda e: e.set_function(CPU, unary, register_symbolic=False),
        ),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_a_contradiction_raises_in_either_order(pair, order):
    first, second = pair[::order]
    entry = first(ops.register("odd"))
    with pytest.raises(ValueError, match="odd: "):
        second(entry)


@pytest.mark.parametrize(
    "setter",
    [
        lambda e: e.set_function(CPU, unary, Inplace.LHS_OUT),
        lambda e: e.set_function(CPU, source, Inplace.IN_OUT),
        lambda e: e.set_function(CPU, lambda x: x),
        lambda e: e.set_function("cpu", unary),
        lambda e: e.set_gradient(CPU, unary_back, Inplace.IN_OUT),
        lambda e: e.set_gradient(CPU, unary_back, needs=Needs.OUTPUT),
        lambda e: e.set_resource_request("RANDOM"),
        lambda e: e.set_symbol_op_name("add"),
        lambda e: e.add_arguments([ops.Argument("out", int)]),
        lambda e: e.add_arguments(["k"]),
        lambda e: e.add_arguments(ops.Argument("k", int)),
    ],
)
def test_a_wrong_setting_is_refused(setter):
    with pytest.raises((TypeError, ValueError), match="odd: "):
        setter(ops.register("odd"))


def test_a_scalar_in_either_order():
    entry, x = spy(log := []), ops.ones(1)
    float(entry.set_enable_scalar(True)(x, 3))
    float(entry.set_enable_scalar(True, ops.ScalarOrder.SCALAR_BEFORE_ARRAY)(4, x))
    assert [env.scalar for env, *_ in log] == [3, 4]
    with pytest.raises(TypeError, match="spy: its first argument must be a number"):
        entry(x, 4)


def test_keywords_are_free_until_arguments_are_declared():
    entry, x = spy(log := []), ops.ones(1)
    with pytest.raises(TypeError, match="spy: it takes no keywords"):
        entry(x, k=1)
    float(entry.set_enable_kwargs(True)(x, anything="goes"))
    entry.describe("Looks on.")
    entry.add_arguments([ops.Argument("k", int, "How many."), ops.Argument("r", float, default=2)])
    float(entry(x, k=np.int8(1)))
    assert [env.kwargs for env, *_ in log] == [{"anything": "goes"}, {"k": 1, "r": 2}]
    for wrong in ({}, {"k": 1.5}, {"k": 1, "s": 0}):
        with pytest.raises(TypeError, match="spy: "):
            entry(x, **wrong)
    assert "Looks on." in pydoc.render_doc(entry) and "k (int, required)" in pydoc.render_doc(entry)


def test_recording_reaches_the_function():
    entry, x = spy(log := []), ops.ones(1)
    float(entry(x))
    for is_train in (True, False):
        with ops.record(is_train):
            float(entry(x))
    flags = [(env.is_train, env.need_grad) for env, *_ in log]
    assert flags == [(False, False), (True, True), (False, True)]


def test_out_and_aliasing():
    x, out = ops.ones(2), ops.zeros(2)
    with pytest.raises(ValueError, match="spy: out must not be an input"):
        spy([])(x, out=x)
    entry = spy(log := [], Inplace.IN_OUT)
    assert entry(entry(x, out=out), out=out).numpy().tolist() == [4, 4]
    assert [call[1:] for call in log] == [(OpReq.WRITE, False), (OpReq.WRITE_INPLACE, True)]
    for wrong in (ops.zeros(3), ops.zeros(2, dtype="f4"), np.zeros(2)):
        with pytest.raises((TypeError, ValueError), match="spy: "):
            entry(x, out=wrong)
    minus = ops.register("minus").set_function(CPU, binary, Inplace.LHS_OUT)
    assert minus(out, x, out=out).numpy().tolist() == [3, 3]
    with pytest.raises(ValueError, match="right operand"):
        minus(out, x, out=x)


def test_shapes_and_dtypes_must_agree_unless_a_function_says_otherwise():
    minus, a, b = (
        ops.register("minus").set_function(CPU, binary),
        ops.ones(2),
        ops.ones(1, dtype=int),
    )
    with pytest.raises(ValueError, match=r"minus: the shapes"):
        minus(a, b)
    minus.set_shape_function(lambda a, b, env: a)
    with pytest.raises(TypeError, match=r"minus: the dtypes"):
        minus(a, b)
    assert minus.set_dtype_function(lambda a, b, env: "f4")(a, b).dtype == "f4"


def test_a_source():
    entry = ops.register("full").set_enable_scalar(True).set_function(CPU, source)
    with pytest.raises(ValueError, match="full: a source needs a shape function"):
        entry(7)
    made = entry.set_shape_function(lambda env: 2)(7, ctx="cpu:1", dtype="i2")
    assert (made.numpy().tolist(), made.ctx, made.dtype) == ([7, 7], de.cpu(1), "i2")
    with pytest.raises(ValueError, match=r"full: it has no function for gpu\(0\)"):
        entry(7, ctx="gpu")


def test_returning_the_result_is_an_error_not_garbage():
    entry = ops.register("lazy").set_function(CPU, lambda x, env, out, req, ctx: x * 2)
    with pytest.raises(TypeError, match=r"ops\.assign"):
        entry(ops.ones(1)).numpy()


@pytest.mark.parametrize("inplace", [Inplace.NONE, Inplace.OUT_IN])
def test_backward_gets_resources_saved_and_a_reused_buffer(inplace):
    def backward(g, env, dx, req, run_ctx):
        calls.append((req, dx is g, env.saved, env.resource[0].get_space(2).shape))
        unary_back(g, env, dx, req, run_ctx)

    calls, x = [], leaf([1])
    entry = spy(log := []).set_gradient(CPU, backward, inplace)
    entry.set_resource_request(de.ResourceRequest.TEMP_SPACE)
    with ops.record():
        y = entry(x + 0)
    y.backward()
    assert float(x.grad) == 2
    ((req, is_same, saved, shape),) = calls
    assert is_same == (req is OpReq.WRITE_INPLACE) == (inplace is Inplace.OUT_IN)
    assert saved is log[0][0].saved and (shape, len(log[0][0].resource)) == ((2,), 1)


def test_a_binary_gradient_is_told_what_is_wanted():
    def backward(g, env, da, db, req_a, req_b, run_ctx):
        reqs.append((req_a, req_b))
        ops.assign(db, req_b, -g)
        ops.assign(da, req_a, g)

    reqs, x = [], leaf([1], "add")
    minus = ops.register("minus").set_function(CPU, binary)
    minus.set_gradient(CPU, backward, Inplace.OUT_LHS)
    with ops.record():
        y = minus(minus(ops.ones(1), x), x)
    y.backward()
    assert float(x.grad) == -2
    assert reqs == [(OpReq.WRITE_INPLACE, OpReq.ADD), (OpReq.NULL, OpReq.ADD)]


def test_a_missing_or_wrong_gradient_is_found():
    x = leaf([1])
    with ops.record():
        y = ops.define("square", lambda x: x * x)(x) + x
    with pytest.raises(RuntimeError, match="square: it has no gradient"):
        y.backward()
    assert float(x.grad) == 0
    with pytest.raises(AssertionError, match=r"'square'.* argument 0"):
        ops.check_gradient(ops.define("square", lambda x: x * x, lambda g, x: g * x), x)
    ops.check_gradient(ops.define("square", np.square, lambda g, x: 2 * g * x), x)
    ops.check_gradient(ops.define("times", np.multiply, lambda g, a, b: (g * b, g * a)), x, x + 1)


LIBRARY = "from depengine import operators as ops\nops.define('triple', lambda x: 3 * x)\n"
BROKEN = LIBRARY.replace("triple", "half") + "ops.get('exp').describe('changed')\n1 / 0\n"


def test_loading_a_library(tmp_path, monkeypatch):
    (tmp_path / "good.py").write_text(LIBRARY, "utf-8-sig", newline="\r\n")
    (tmp_path / "broken_library.py").write_text(BROKEN)
    monkeypatch.syspath_prepend(tmp_path)
    ops.load_library(tmp_path / "good.py")
    assert float(ops.get("triple")(ops.ones(1))) == 3
    for library in (str(tmp_path / "broken_library.py"), "broken_library"):
        with pytest.raises(ImportError, match=r"broken_library.* ZeroDivisionError"):
            ops.load_library(library)
    assert not hasattr(ops.sym, "half") and "changed" not in ops.exp.__doc__
    with pytest.raises(ImportError, match="FileNotFoundError"):
        ops.load_library(tmp_path / "absent.py")


def test_installed_libraries_are_found_through_their_entry_points(tmp_path):
    for name, code in (("good", LIBRARY), ("bad", BROKEN)):
        (tmp_path / f"{name}_ops.py").write_text(code)
        (info := tmp_path / f"{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[depengine.operators]\n{name} = {name}_ops\n")
    result = run_script(
        f"""
        sys.path.append({str(tmp_path)!r})
        from depengine import operators as ops
        print(float(ops.get("triple")(ops.ones(1))))
        ops.get("half")
        """,
        status=1,
    )
    assert result.stdout == "3.0\n"
    assert "no operator 'half'; the operator library 'bad' failed to load" in result.stderr


def test_a_mended_library_loads_at_the_second_try(tmp_path, monkeypatch):
    (package := tmp_path / "mended").mkdir()
    (package / "part.py").write_text(LIBRARY)
    (package / "__init__.py").write_text("from . import part\n1 / 0\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(ImportError):
        ops.load_library("mended")
    (package / "__init__.py").write_text("from . import part\n")
    ops.load_library("mended")
    assert float(ops.get("triple")(ops.ones(1))) == 3


def test_define_leaves_the_operator_that_it_replaces_as_it_was():
    ops.define("exp", lambda x: x + 5)
    assert float(ops.exp(ops.zeros(1))) == 1 and float(ops.get("exp")(ops.zeros(1))) == 5


@pytest.mark.parametrize("flags", [(True, False), (False, True)])
def test_any_function_can_keep_an_operator_out_of_sym(flags):
    for mask, flag in zip((CPU, de.DevMask.GPU), flags, strict=True):
        ops.register("hidden").set_function(mask, unary, register_symbolic=flag)
    assert not hasattr(ops.sym, "hidden")


def test_a_gradient_that_returns_its_result_fails():
    entry = ops.register("twice").set_function(CPU, unary)
    entry.set_gradient(CPU, lambda g, env, dx, req, run_ctx: g * 2)
    x = leaf([1])
    with ops.record():
        entry(x).backward()
    with pytest.raises(TypeError, match="not return a value"):
        x.grad.numpy()


def test_check_gradient_tries_every_req():
    def ignores_req(g, env, dx, req, run_ctx):
        dx[...] = g * 2

    def reads_what_it_wrote(g, env, dx, req, run_ctx):
        ops.assign(dx, req, g * 3)
        dx -= g

    entry = ops.register("twice").set_function(CPU, unary)
    for gradient, req in ((ignores_req, "ADD"), (reads_what_it_wrote, "WRITE_INPLACE")):
        entry.set_gradient(CPU, gradient, Inplace.OUT_IN)
        with pytest.raises(AssertionError, match=f"with OpReq.{req}"):
            ops.check_gradient(entry, np.ones(2))


def test_check_gradient_leaves_other_tensors_alone(current):
    weights = leaf([2, 3])
    ops.check_gradient(lambda x: x * weights, np.ones(2))
    assert weights.grad.numpy().tolist() == [0, 0]
    assert current.push(lambda op_ctx: weights.data.sum(), reads=weights).result(60) == 5
