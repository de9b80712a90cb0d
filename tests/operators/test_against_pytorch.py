"""Random expressions of all built-in operators, against PyTorch on the CPU.

Both libraries build the whole expression. After each comparison PyTorch goes on from our value or
gradient, so that rounding errors do not add up and the tolerances can stay tight.
"""

import operator
import random
from collections import Counter

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from depengine.operators import builtin

torch = pytest.importorskip("torch")
functional = torch.nn.functional

SHAPES = [(), (1,), (3,), (2, 3), (3, 3), (3, 1), (1, 3), (2, 1, 3), (2, 3, 3)]
FINITE = [0, 0, 1, -1, 0.5, -0.25, 2, -3, 1.5, 0.75]
UNARY = ["exp", "log", "negative", "relu", "sigmoid", "sqrt", "tanh"]
BINARY = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}


class Node:
    def __init__(self, name, ours, theirs, inputs):
        self.name, self.ours, self.theirs, self.inputs = name, ours, theirs, inputs
        self.scale = 0  # No term of its gradient is larger than this.


class Expression:
    def __init__(self, seed, dtype, counts):
        self.rng, self.dtype, self.counts, self.nodes = random.Random(seed), dtype, counts, []
        self.pool = FINITE + [np.inf, -np.inf] * (seed % 2)

    def compare(self, what, ours, theirs, scale):
        """PyTorch gets NaN from zero times infinity, where a gradient of ours does not."""
        theirs = theirs.detach().numpy()
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), what
        is_judged = ~np.isnan(theirs) | (what[0] == "value")
        self.counts.update(judged=is_judged.sum(), all=ours.size, infinite=np.isinf(ours).sum())
        limits = np.finfo(self.dtype)
        rtol = 8 * float(limits.eps)
        atol = rtol * max(scale, float(limits.tiny))
        ours, theirs = ours[is_judged].astype(float), theirs[is_judged].astype(float)
        np.testing.assert_allclose(ours, theirs, rtol, atol, err_msg=str(what))

    def add(self, name, ours, theirs, inputs=()):
        value = ours.numpy()
        scale = np.prod([max(largest(node.ours.numpy()), 1) for node in inputs])
        has_sums = name in ("sum", "mean", "matmul", "softmax_cross_entropy")
        self.compare(("value", name), value, theirs, scale if has_sums else 0)
        theirs.data.copy_(torch.from_numpy(value))
        ours.attach_grad()
        self.counts[name] += 1
        self.nodes.append(Node(name, ours, theirs, inputs))

    def add_input(self):
        shape, name = self.rng.choice(SHAPES), self.rng.choice([*SOURCES, *["tensor"] * 6])
        if name == "tensor":
            values = self.rng.choices(self.pool, k=int(np.prod(shape)))
            ours = ops.tensor(np.reshape(values, shape), dtype=self.dtype)
        else:
            ours = getattr(ops, name)(shape, dtype=self.dtype)
        theirs = torch.from_numpy(ours.numpy())
        if name in ("zeros", "ones"):
            theirs = getattr(torch, f"{name}_like")(theirs)
        self.add(name, ours, theirs.requires_grad_())

    def add_call(self):
        name = self.rng.choice(CALLS)
        x, y = self.rng.choice(self.nodes[-3:]), self.rng.choice(self.nodes)
        inputs = self.rng.sample([x, y], 2) if name in (*BINARY, "matmul") else [x]
        if name in BINARY and self.rng.random() < 0.3:
            inputs = [x]
        try:
            ours, theirs = self.functions(name, inputs)
            result = ours(*[node.ours for node in inputs])
        except (ValueError, IndexError):
            return  # The shapes do not fit.
        uses = [self.use(node) for node in inputs]
        self.add(name, result, theirs(*uses), inputs)

    def use(self, node):
        def note(grad):
            node.scale = max(node.scale, largest(grad.numpy()))

        use = node.theirs.clone()
        use.register_hook(note)
        return use

    def functions(self, name, inputs):
        """Return our function of the inputs, and PyTorch's."""
        rng, shape, ours = self.rng, inputs[0].ours.shape, getattr(ops, name)
        if name in BINARY and len(inputs) == 1:
            number, order = rng.choice([0, 2, -0.5, np.inf]), rng.choice([1, -1])
            return [lambda x: BINARY[name](*(x, number)[::order])] * 2
        if name in (*UNARY, *BINARY, "matmul"):
            return ours, getattr(torch, name)
        if name in ("sum", "mean"):
            axes = tuple(rng.sample(range(len(shape)), rng.randint(0, len(shape)))) or None
            keeps = bool(axes) and rng.random() < 0.5
            return lambda x: ours(x, axes, keeps), lambda x: getattr(x, name)(axes, keeps)
        if name == "transpose":
            axes = tuple(rng.sample(range(len(shape)), len(shape)))
            return lambda x: ours(x, axes), lambda x: x.permute(axes).clone()
        if name == "smooth_l1":
            sigma = rng.choice([0.5, 1, 2])
            options = {"reduction": "none", "beta": sigma**-2}
            return lambda x: ours(x, sigma), lambda x: functional.smooth_l1_loss(
                x, torch.zeros_like(x), **options
            )
        if name == "dropout":
            return self.dropouts(shape)
        labels = np.array(rng.choices(range(shape[1]), k=shape[0]))
        return lambda x: ours(x, ops.tensor(labels)), lambda x: functional.cross_entropy(
            x, torch.from_numpy(labels), reduction="sum"
        )

    def dropouts(self, shape):
        """The same seed gives the same mask again, which PyTorch then applies."""
        engine, seed = de.current_engine(), self.rng.randrange(1000)
        engine.seed(seed)
        kept = torch.tensor(ops.dropout(ops.ones(shape)).numpy() != 0)
        engine.seed(seed)
        return ops.dropout, lambda x: torch.where(kept, x * 2, 0)

    def compare_gradients(self):
        last = self.nodes[-1]
        weights = self.rng.choices(FINITE, k=last.theirs.numel())
        weights = np.reshape(weights, last.ours.shape).astype(self.dtype)
        last.ours.backward(ops.tensor(weights))
        unreached = set(self.nodes)
        for node in self.nodes:
            node.theirs.register_hook(lambda grad, node=node: self.meet(node, grad, unreached))
        last.theirs.backward(torch.from_numpy(weights))
        assert not any(node.ours.grad.numpy().any() for node in unreached)

    def meet(self, node, theirs, unreached):
        ours = node.ours.grad.numpy()
        unreached.remove(node)
        self.compare(("gradient", node.name), ours, theirs, node.scale)
        for source in node.inputs:
            factors = [largest(other.ours.numpy()) for other in node.inputs if other is not source]
            source.scale = max(source.scale, largest(ours) * max([1, *factors]))
        return torch.from_numpy(ours)


SOURCES = ["zeros", "ones", "uniform", "normal"]
CALLS = [name for name in builtin.__all__ if name not in SOURCES]


def largest(array):
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_values_and_gradients_equal_pytorchs(dtype):
    counts = Counter()
    for seed in range(400):
        expression = Expression(seed, dtype, counts)
        with np.errstate(all="ignore"):
            with ops.record():
                for _ in range(3):
                    expression.add_input()
                while len(expression.nodes) < 5 + seed % 8:
                    expression.add_call()
            expression.compare_gradients()
    assert min(counts[name] for name in builtin.__all__) > 20
    assert counts["judged"] > 0.9 * counts["all"] and counts["infinite"] > 1000
