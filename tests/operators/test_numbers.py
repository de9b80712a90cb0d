"""Gradients of intermediates, of masked-out elements and in half precision."""

import numpy as np
import pytest

from depengine import operators as ops

INF = np.inf


@pytest.fixture(autouse=True)
def infinities_are_expected():
    with np.errstate(all="ignore"):
        yield


def leaf(values, req="write", dtype=float):
    x = ops.tensor(values, dtype=dtype)
    x.attach_grad(req)
    return x


def grad(x):
    return x.grad.numpy().tolist()


def gradient_of(fn, values, dtype=float):
    x = leaf(values, dtype=dtype)
    with ops.record():
        fn(x).backward()
    return grad(x)


class Pair(ops.CustomStatefulOp):
    def infer_shape(self, shapes):
        return shapes * 2

    def forward(self, inputs, outputs, op_res):
        outputs[0][...], outputs[1][...] = inputs[0], 3 * inputs[0]

    def backward(self, inputs, outputs, op_res):
        outputs[0][...] = inputs[0] + 3 * inputs[1]


@pytest.mark.parametrize("when", ["before its use", "between its uses", "after recording"])
@pytest.mark.parametrize(
    "triple", [lambda w: w * 3, lambda w: (w * 3).to("cpu"), lambda w: Pair.create()(w)[1]]
)
def test_an_intermediate_gets_its_gradient_and_passes_it_on(triple, when):
    w = leaf([1, 2])
    with ops.record():
        hidden = triple(w)
        if when == "before its use":
            hidden.attach_grad()
        square = hidden * hidden
        if when == "between its uses":
            hidden.attach_grad()
        loss = ops.sum(square + hidden)
    if when == "after recording":
        hidden.attach_grad()
    for _ in range(2):
        loss.backward()
        assert (grad(hidden), grad(w)) == ([7, 13], [21, 39])


def test_an_intermediate_may_add_start_a_pass_and_become_an_input():
    w = leaf([1])
    with ops.record():
        hidden = w * 3
        hidden.attach_grad("add")
        with pytest.raises(ValueError, match="attach_grad"):
            hidden += 1
    hidden.backward()
    hidden.backward(hidden.grad)
    assert (grad(hidden), grad(w)) == ([2], [3])
    hidden += 1
    with ops.record():
        (hidden * 5).backward()
    assert (grad(hidden), grad(w)) == ([7], [3])


def test_a_copy_made_outside_the_recording_stops_gradients():
    w = leaf([2])
    with ops.record():
        hidden = w * w
    stopped = hidden.to(hidden.ctx)
    with ops.record():
        (stopped * w).backward()
    assert grad(w) == [4]


def mask():
    return ops.tensor([0.0, 1.0])


@pytest.mark.parametrize(
    ("fn", "values", "expected"),
    [
        (lambda x: ops.sqrt(ops.relu(x)), [-1, 4], 0.25),
        (lambda x: ops.log(ops.relu(x)), [-1, 4], 0.25),
        (lambda x: 1 / ops.relu(x), [0, 2], -0.25),
        (lambda x: ops.relu(ops.log(x)), [0, 4], 0.25),
        (lambda x: ops.relu(-ops.exp(x) + 2), [1e4, 0], -1),
        (lambda x: ops.relu(-1 / x), [0, -2], 0.25),
        (lambda x: ops.sqrt(x) * mask(), [0, 4], 0.25),
        (lambda x: ops.sqrt(x * mask()), [3, 4], 0.25),
        (lambda x: ops.sqrt(x * 0) + x * mask(), [3, 4], 1),
        (lambda x: ops.sqrt(mask() / x), [3, 1], -0.5),
        (lambda x: ops.sqrt(x / ops.tensor([INF, 1])), [3, 4], 0.25),
        (lambda x: ops.sqrt(x @ ops.tensor([[0, 0], [0, 1.0]]) * mask()), [3, 4], 0.25),
        (lambda x: ops.relu(ops.tensor([[-INF, 0], [0, 2]]) @ x), [3, 4], 2),
        (lambda x: ops.sqrt(ops.smooth_l1(x, 1)), [0, 4.5], 0.25),
        (
            lambda x: ops.define("root", np.sqrt, lambda g, x: g / 2 / x**0.5)(x) * mask(),
            [0, 4],
            0.25,
        ),
    ],
)
@pytest.mark.parametrize("dtype", ["f2", "f8"])
def test_a_masked_out_element_has_a_zero_gradient(fn, values, expected, dtype):
    assert gradient_of(fn, values, dtype) == [0, expected]


def test_define_keeps_a_gradient_where_the_outputs_is_zero():
    running = ops.define("running", lambda x: x.cumsum(), lambda g, x: g[::-1].cumsum()[::-1])
    assert gradient_of(lambda x: running(x) * mask(), [3, 4]) == [1, 1]


@pytest.mark.parametrize("value", [8, INF])
def test_a_dropped_element_is_zero_and_has_a_zero_gradient(value):
    x = leaf(np.full(64, value))
    with ops.record():
        y = ops.sqrt(ops.dropout(x))
    y.backward()
    pairs = set(zip(y.numpy().tolist(), grad(x), strict=True))
    assert pairs == {(0, 0), (4, 0.25) if value == 8 else (INF, 0)}


def test_infinite_and_undefined_gradients_still_show():
    assert gradient_of(ops.sqrt, [0]) == [INF]
    assert np.isnan(gradient_of(lambda x: ops.relu(ops.sqrt(x)), [-1])).all()


def test_the_gradient_of_a_matrix_product_leaves_out_just_its_zero_terms():
    rng, pool = np.random.default_rng(0), [0, 0, 0, 0, 1, -2, 3, INF, -INF, np.nan]
    for _ in range(50):
        g, b, a = rng.choice(pool, (4, 3)), rng.choice(pool, (5, 3)), leaf(np.ones((4, 5)))
        with ops.record():
            (a @ ops.tensor(b)).backward(ops.tensor(g))
        terms = np.where((g[:, None] == 0) | (b == 0), 0, g[:, None] * b)
        np.testing.assert_array_equal(a.grad.numpy(), terms.sum(2))


def half(*shape):
    return ops.ones(shape, dtype="f2")


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda: ops.sum(half(6000, 2), axis=0), 6000),
        (lambda: ops.sum(half(3000, 2, 2), axis=(0, 1), keepdims=True), 6000),
        (lambda: ops.mean(half(6000, 2) * 60, axis=0), 60),
        (lambda: half(2, 6000) @ half(6000, 2), 6000),
        (lambda: ops.softmax_cross_entropy(half(1, 70_000), ops.tensor([0])), np.log(70_000)),
        (lambda: ops.softmax_cross_entropy(half(9000, 2), ops.ones(9000, dtype=int)), 6238.3),
    ],
)
def test_half_precision_values_accumulate_in_float32(fn, expected):
    result = fn().numpy()
    assert result.dtype == "f2" and (result == np.float16(expected)).all()


@pytest.mark.parametrize(
    ("fn", "shape", "expected"),
    [
        (lambda x: half(6000, 2) + x, (2,), 6000),
        (lambda x: half(6000, 2) - x, (1, 2), -6000),
        (lambda x: x * half(6000, 2), (2,), 6000),
        (lambda x: half(6000, 2) / x, (2,), -6000),
        (lambda x: half(6000, 1, 2) @ x, (2, 2), 6000),
        (lambda x: x @ half(2, 6000), (2, 2), 6000),
        (lambda x: x * ops.tensor([[300], [-299]], dtype="f2") * 256, (2,), 256),
        (lambda x: ops.softmax_cross_entropy(x, ops.tensor([0])), (1, 70_000), 1 / 70_000),
    ],
)
def test_half_precision_gradients_accumulate_in_float32(fn, shape, expected):
    assert np.ravel(gradient_of(fn, np.ones(shape), "f2"))[-1] == np.float16(expected)


def test_half_precision_of_either_byte_order_accumulates_in_float32():
    swapped = ops.tensor(np.ones((6000, 2), np.dtype("f2").newbyteorder()))
    assert ops.sum(swapped, axis=0).numpy().tolist() == [6000, 6000]


@pytest.mark.parametrize(
    ("fn", "value", "expected"),
    [
        (lambda x: x * 65536, 0.5, 32768),
        (lambda x: -65536 * x, 0, 0),
        (lambda x: x / 70_000, 7000, 0.1),
        (lambda x: 70_000 / x, 7000, 10),
        (lambda x: x * 1e-8, 10_000, 1e-4),
        (lambda x: x.__itruediv__(1e5), 1000, 0.01),
    ],
)
def test_a_number_outside_half_precision_is_not_rounded_first(fn, value, expected):
    result = fn(ops.tensor([value], dtype="f2")).numpy()
    assert result.dtype == "f2" and result == np.float16(expected)


@pytest.mark.parametrize(
    "reset", [lambda x: ops.zeros(x.shape, out=x.grad), lambda x: x.attach_grad("add")]
)
def test_a_reset_works_after_an_infinite_gradient(reset):
    x = leaf([0, -1, 4], "add", "f4")
    with ops.record():
        roots, doubles = ops.sqrt(x), x * 2
    roots.backward()
    reset(x)
    doubles.backward()
    assert grad(x) == [2, 2, 2]


@pytest.mark.parametrize("req", ["write", "add"])
def test_a_tensor_that_a_pass_does_not_reach_keeps_its_gradient(req):
    x, y = leaf([1], req), leaf([1])
    with ops.record():
        (x * y * 2).backward()
        (y * 3).backward()
    assert (grad(x), grad(y)) == ([2], [3])
