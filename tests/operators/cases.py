"""Each built-in operator beside NumPy, for the CPU and GPU suites."""

import numpy as np
import pytest

from depengine import operators as ops


def cross_entropy(scores):
    return (np.log(np.exp(scores).sum(1)) - scores[[0, 1], [2, 0]]).sum()


def smooth_l1(x):
    x = x.astype(np.exp(x).dtype)
    return np.where(abs(x) < 4, x * x / 8, abs(x) - 2)


def same(fn, *shapes):
    return fn, fn, shapes


CASES = {
    "add": same(lambda a, b: a + b, (2, 3), (2, 3)),
    "add, broadcast": same(lambda a, b: a + b, (2, 1), (3,)),
    "subtract": same(lambda a, b: a - b, (3,), (2, 3)),
    "multiply": same(lambda a, b: a * b, (2, 3), ()),
    "divide": same(lambda a, b: a / b, (1, 3), (2, 1)),
    "scalars after": same(lambda x: ((x + 1) * 3 - 0.5) / 2, (3,)),
    "scalars before": same(lambda x: 1 - 2 / (3 * (1 + x)), (3,)),
    "a value used twice": same(lambda x: (y := x * x) + y * x - x, (3,)),
    "negative": same(lambda x: -x, (3,)),
    "matmul": same(lambda a, b: a @ b, (2, 3), (3, 2)),
    "matmul, vectors": same(lambda a, b: a @ b, (3,), (3,)),
    "matmul, batches": same(lambda a, b, c: c @ (a @ b), (2, 1, 2, 3), (2, 3, 2), (2,)),
    "exp": (ops.exp, np.exp, [(3,)]),
    "log": (ops.log, np.log, [(3,)]),
    "sqrt": (ops.sqrt, np.sqrt, [()]),
    "tanh": (ops.tanh, np.tanh, [(3,)]),
    "relu": (lambda x: ops.relu(x - 3), lambda x: np.maximum(x - 3, 0), [(6,)]),
    "sigmoid": (lambda x: ops.sigmoid(x - 3), lambda x: 1 / (1 + np.exp(3 - x)), [(6,)]),
    "smooth_l1": (lambda x: ops.smooth_l1(x, 0.5), smooth_l1, [(6,)]),
    "transpose": (ops.transpose, np.transpose, [(2, 3)]),
    "transpose, axes": (
        lambda x: ops.transpose(x, [1, -1, 0]),
        lambda x: x.transpose(1, 2, 0),
        [(1, 2, 3)],
    ),
    "sum": (ops.sum, np.sum, [(2, 3)]),
    "sum, axis": (lambda x: ops.sum(x, axis=-1), lambda x: x.sum(-1), [(2, 3)]),
    "mean": (
        lambda x: ops.mean(x, (0, 2), keepdims=True),
        lambda x: x.mean((0, 2), keepdims=True),
        [(2, 2, 3)],
    ),
    "softmax_cross_entropy": (
        lambda x: ops.softmax_cross_entropy(x, ops.tensor([2, 0], x.ctx)),
        cross_entropy,
        [(2, 3)],
    ),
}

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def arrays(shapes, dtype):
    rng = np.random.default_rng(0)
    return [np.asarray(rng.uniform(1, 6, shape)).astype(dtype) for shape in shapes]


def check_value(case, dtype, ctx):
    operator, reference, shapes = case
    inputs = arrays(shapes, dtype)
    result, expected = operator(*[ops.tensor(x, ctx) for x in inputs]), reference(*inputs)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(result.numpy(), expected, rtol=1e-5)


def check_gradients(case, ctx):
    operator, _, shapes = case
    inputs = [ops.tensor(x, ctx) for x in arrays(shapes, float)]
    ops.check_gradient(operator, *inputs)
    grads = []
    for req in ("write", "add"):
        for x in inputs:
            x.attach_grad(req)
        for _ in range(2):
            with ops.record():
                y = operator(*inputs)
            y.backward()
        grads.append([x.grad.numpy() for x in inputs])
    for written, added in zip(*grads, strict=True):
        np.testing.assert_allclose(added, 2 * written)


def check_sources_and_dropout(ctx):
    assert ops.zeros((2, 1), ctx=ctx, dtype="i4").numpy().tolist() == [[0], [0]]
    ones = ops.ones(4000, ctx=ctx)
    assert (ones.dtype, ones.ctx, ones.numpy().min()) == (float, ctx, 1)
    uniform, normal = ops.uniform(4000, 2, 3, ctx=ctx), ops.normal([4000], 5, scale=2, ctx=ctx)
    assert 2 <= uniform.numpy().min() < 2.01 and 2.99 < uniform.numpy().max() < 3
    assert (round(normal.numpy().mean()), round(normal.numpy().std())) == (5, 2)
    with ops.record():
        dropped = ops.dropout(ones, 0.75).numpy()
    assert set(dropped) == {0, 4} and 0.9 < dropped.mean() < 1.1
    assert set(ops.dropout(ones).numpy()) == {1}
    ops.check_gradient(ops.dropout, ops.ones(8, ctx=ctx), p=0.25)
