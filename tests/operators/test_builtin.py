import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.operators import cases


@cases.every_case
@pytest.mark.parametrize("dtype", ["f8", "f4", "i4"])
def test_value_and_dtype_match_numpy(case, dtype):
    cases.check_value(case, dtype, de.cpu())


@cases.every_case
def test_gradients(case):
    cases.check_gradients(case, de.cpu())


def test_sources_and_dropout():
    cases.check_sources_and_dropout(de.cpu())


def test_dtypes_are_promoted_as_in_numpy():
    small = ops.ones(1, dtype="f4")
    results = [small + ops.ones(1), small * np.float64(2), np.float32(2) * small, small * 2.5]
    assert [result.dtype for result in results] == ["f8", "f8", "f4", "f4"]


def test_large_values_do_not_overflow():
    x = ops.tensor([[-1e4, 1e4]])
    assert ops.sigmoid(x).numpy().tolist() == [[0, 1]]
    assert float(ops.softmax_cross_entropy(x, ops.tensor([0]))) == 2e4


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x + ops.ones(2), r"add: the shapes \(2, 3\) and \(2,\)"),
        (lambda x: x @ x, "matmul: the shapes"),
        (lambda x: ops.sum(x, axis=2), "sum: axis 2 is out of bounds"),
        (lambda x: ops.sum(x, axes=1), "sum: it has no keyword 'axes'"),
        (lambda x: ops.transpose(x, (0,)), "transpose: axes must list all"),
        (lambda x: ops.dropout(x, p=1), "dropout: p must be"),
        (lambda x: ops.softmax_cross_entropy(x, ops.ones(2)), "labels must be integers"),
        (lambda x: np.ones(3) + x, "add: an input is a ndarray; wrap it"),
        (lambda x: ops.zeros(-1), "zeros: the shape .* is negative"),
        (lambda x: ops.zeros(), "zeros: the keyword 'shape' is required"),
    ],
)
def test_a_wrong_call_raises_at_once_naming_the_operator(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(ops.ones((2, 3)))


def test_a_label_out_of_range_is_an_error():
    with pytest.raises(ValueError, match="labels must be from 0 to 1"):
        float(ops.softmax_cross_entropy(ops.ones((1, 2)), ops.tensor([2])))


def test_half_precision_stays_in_range():
    assert ops.uniform(100_000, dtype="f2").numpy().max() < 1
    x = ops.ones(100_000, dtype="f2")
    x.attach_grad()
    with ops.record():
        ops.mean(x).backward()
    assert x.grad.numpy()[0] == np.float16(1e-5)


def test_calls_that_have_no_sensible_result_are_refused():
    for source, dtype in ((ops.uniform, "i4"), (ops.normal, bool), (ops.zeros, str)):
        with pytest.raises(TypeError, match="cannot make values of dtype"):
            source(1, dtype=dtype)
    with pytest.raises(ValueError, match="sigma must not be 0"):
        ops.smooth_l1(ops.ones(1), 0)
    with pytest.raises(TypeError, match="by position"):
        ops.smooth_l1(ops.ones(1), sigma=1)
