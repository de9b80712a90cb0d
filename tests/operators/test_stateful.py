import threading

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.operators.test_registry import CPU, unary
from tests.operators.test_tensor import leaf
from tests.support import TIMEOUT, Boom, eventually, held


class Running(ops.CustomStatefulOp):
    """A running total."""

    def __init__(self, start=0, log=None):
        self.total, self.log = start, [] if log is None else log

    def forward(self, inputs, outputs, op_res):
        if inputs[0].sum() < 0:
            raise Boom
        self.total += inputs[0].sum()
        outputs[0][...] = self.total

    def close(self):
        self.log.append(self.total)


class Split(ops.CustomStatefulOp):
    """The product of its inputs, and the sum of the first."""

    def infer_shape(self, shapes):
        return [shapes[0], ()]

    def forward(self, inputs, outputs, op_res):
        op_res.saved["twice"] = 2
        outputs[0][...] = inputs[0] * inputs[1]
        outputs[1][...] = 2 * inputs[0].sum()

    def backward(self, inputs, outputs, op_res):
        g, g_sum, a, b, _, _ = inputs
        outputs[0][...] = g * b + op_res.saved["twice"] * g_sum
        outputs[1][...] = g * a


def test_calls_run_in_order_and_a_failure_does_not_spoil_the_instance(current):
    layer, slow = Running.create(), ops.ones(1)
    with held(current, writes=slow):
        first, failed, last = layer(slow), layer(-ops.ones(1)), layer(ops.tensor([10.0]))
    assert (float(first), float(last)) == (1, 11)
    with pytest.raises(Boom):
        float(failed)


def test_instances_overlap():
    class Meeting(ops.CustomStatefulOp):
        def forward(self, inputs, outputs, op_res):
            outputs[0][...] = both.wait(TIMEOUT)

    both, x = threading.Barrier(2), ops.ones(1)
    assert float(Meeting.create()(x) + Meeting.create()(x)) == 1


def test_a_created_instance_is_closed_once_after_its_last_op(current):
    log, x = [], ops.ones(1)
    with held(current, writes=x):
        layer = Running.create(log=log)
        assert layer.was_created()
        layer(x), layer(x)
        del layer
        assert log == []
    eventually(lambda: log)
    assert log == [2]


def test_a_built_instance_warns_once_and_stays_its_makers():
    log, x = [], ops.ones(1)
    layer, quiet = Running(log=log), Running(log=log)
    with pytest.warns(UserWarning, match=r"not made by create\(\)") as warnings:
        float(layer(x) + layer(x))
    quiet.ignore_warn = True
    float(quiet(x))
    assert (len(warnings), warnings[0].filename, layer.was_created()) == (1, __file__, False)
    del layer, quiet
    assert log == []


def test_several_outputs_and_their_gradients():
    layer, a = Split.create(), np.array([1.0, 2.0])
    ops.check_gradient(layer, a, a + 2)
    ops.check_gradient(lambda x: layer(x, x)[0] + x, a)


def test_backward_is_not_supported_by_default():
    with ops.record():
        y = Running.create()(leaf([1]))
    with pytest.raises(NotImplementedError, match="Running: backward is not supported"):
        y.backward()


def test_resources_and_dtypes():
    class Draw(ops.CustomStatefulOp):
        def infer_dtype(self, dtypes):
            return ["i8"]

        def forward(self, inputs, outputs, op_res):
            assert not np.shares_memory(op_res.alloc_cpu(8), op_res.alloc_cpu(8))
            assert op_res.get_cuda_stream() is None
            with pytest.raises(RuntimeError, match="needs a GPU"):
                op_res.alloc_gpu(8)
            outputs[0][...] = op_res.get_random().integers(2**60)

    def draw():
        de.current_engine().seed(1)
        return Draw.create()(ops.ones(1)).numpy()

    assert draw() == draw() and draw().dtype == "i8"


def test_replacing_an_output_is_an_error_not_garbage():
    class Careless(ops.CustomStatefulOp):
        def forward(self, inputs, outputs, op_res):
            outputs[0] = inputs[0]

    with pytest.raises(TypeError, match="replaced an output"):
        float(Careless.create()(ops.ones(1)))


def test_a_registered_one_is_fresh_for_each_call_and_lasting_in_a_bound_symbol():
    ops.register_stateful("running", Running)
    x = ops.ones(1)
    assert [float(ops.get("running")(x, start=5)) for _ in range(2)] == [6, 6]
    executor = ops.sym.running(ops.sym.var("x"), start=5).bind(x=x)
    assert [float(executor.forward()) for _ in range(2)] == [6, 7]


def test_a_symbol_infers_shapes_and_runs_both_ways(current):
    ops.register_stateful("split", Split)
    x, w = ops.sym.var("x"), ops.sym.var("w")
    both = ops.sym.split(hidden := ops.sym.dropout(2 * x @ w), hidden + ops.sym.ones(2))
    symbol = ops.sym.sum(both[0], axis=0) - both[1]
    assert (symbol.infer_shape(x=(8, 3), w=(3, 2)), current.stats()["pushed"]) == ((2,), 0)
    assert both.infer_shape(x=(8, 3), w=(3, 2)) == [(8, 2), ()]
    with pytest.raises(ValueError, match="matmul: the shapes"):
        symbol.infer_shape(x=(8, 3), w=(2, 2))
    with pytest.raises(TypeError, match=r"the variables are \['w', 'x'\]"):
        symbol.bind(x=ops.ones(1))

    tensors = {"x": ops.ones((1, 1)), "w": ops.ones((1, 2))}
    executor = symbol.bind(**tensors)
    assert executor.forward().numpy().tolist() == [-2, -2]
    executor.backward()
    assert tensors["w"].grad.numpy().tolist() == [[2, 2]]
    assert any(executor.forward(is_train=True).numpy()[0] != -2 for _ in range(5))


def test_names_under_sym():
    ops.register("hidden").set_function(CPU, unary, register_symbolic=False)
    ops.register("plain").set_symbol_op_name("Fancy").set_function(CPU, unary)
    assert [name in dir(ops.sym) for name in ("hidden", "plain", "Fancy")] == [False, False, True]
    assert float(ops.sym.Fancy(ops.sym.var("x")).bind(x=ops.ones(1)).forward()) == 2
    with pytest.raises(AttributeError, match="no operator 'hidden'"):
        ops.sym.hidden(ops.sym.var("x"))


def test_a_forward_that_returns_its_result_fails():
    class Returns(ops.CustomStatefulOp):
        def forward(self, inputs, outputs, op_res):
            return [inputs[0] * 2]

    with pytest.raises(TypeError, match="not return a value"):
        Returns.create()(ops.ones(1)).numpy()
