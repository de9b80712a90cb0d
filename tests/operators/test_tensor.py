import gc
import weakref

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.support import TIMEOUT, Boom, boom, eventually, held, no_collection


def leaf(values, req="write"):
    x = ops.tensor(values, dtype=float)
    x.attach_grad(req)
    return x


def test_data_is_copied_in_and_out():
    source = np.arange(3.0)
    x = ops.tensor(source)
    source[0] = x.numpy()[1] = 9
    assert np.asarray(x).tolist() == [0, 1, 2]
    assert repr(x) == "Tensor([0., 1., 2.], dtype=float64, ctx=cpu(0))"
    with pytest.raises(TypeError, match="must be numbers"):
        ops.tensor(["text"])


def test_calls_return_at_once_and_allocate_in_their_op(current):
    x = ops.ones(3)
    with held(current, writes=x):
        y = x + 1
        assert (y.shape, y._buffer.array) == ((3,), None)
    current.push(lambda _: y.data.fill(y.data.sum()), writes=y)
    assert y.numpy().tolist() == [6, 6, 6]


@pytest.mark.parametrize("look", [ops.Tensor.numpy, np.asarray, float, repr, np.from_dlpack])
def test_looking_at_a_failed_tensor_raises(current, look):
    x = ops.ones(1)
    current.push(boom, writes=x)
    with pytest.raises(Boom):
        look(x + 1)


def test_in_place_arithmetic_and_dlpack_share_memory():
    x = same = ops.tensor([1.0, 2.0])
    shared = np.from_dlpack(x)
    x += x
    x *= 3
    x -= ops.ones(1)
    x /= 2
    assert x is same and x.numpy().tolist() == shared.tolist() == [2.5, 5.5]


def test_a_tensor_follows_its_user_to_another_engine(mode):
    x = ops.ones(2) * 2
    with de.Engine(mode=mode):
        y = x + 1
    assert (y * x).numpy().tolist() == [6, 6]


def test_out_grad_is_used_and_left_alone():
    x, out_grad = leaf([1, 2]), ops.tensor([1.0, 10.0])
    with ops.record():
        y = -(x.to("cpu:1") * 3)
    y.backward(out_grad)
    assert (x.grad.numpy().tolist(), out_grad.numpy().tolist()) == ([-3, -30], [1, 10])


def test_in_place_steps_are_differentiated():
    def chain(x):
        y = x * 2
        y += x
        y += y
        return ops.exp(y, out=y)

    ops.check_gradient(chain, np.array([0.1, 0.2]))


def test_overwriting_a_needed_value_is_an_error(current):
    x, w = leaf([1]), ops.ones(1)
    with ops.record():
        y, z = x * w, x * (other := ops.ones(1))
        with pytest.raises(ValueError, match="attach_grad"):
            x += 1
    w += 1
    with pytest.raises(RuntimeError, match=r"multiply: .* has been overwritten"):
        y.backward()
    current.push(lambda _: other.data.fill(2), writes=other)
    z.backward()
    with pytest.raises(RuntimeError, match="has been overwritten"):
        x.grad.numpy()


def test_backward_needs_a_recording():
    with pytest.raises(RuntimeError, match=r"ops\.record"):
        (leaf([1]) * 2).backward()


def test_branches_of_the_backward_pass_overlap(current):
    a, b = leaf([1]), leaf([1])
    with ops.record():
        y = a * (w := ops.ones(1)) + b * 2
    with held(current, writes=a.grad):
        y.backward()
        assert float(b.grad) == 2
    assert float(a.grad) == float(w)


def test_only_what_a_gradient_needs_is_kept(current):
    with no_collection(), ops.record():
        shifted = leaf([1]) + 1
        grown = ops.exp(shifted)
        y = -grown
        current.wait_for_all(TIMEOUT)
        unneeded, needed = weakref.ref(shifted.data), weakref.ref(grown.data)
        del shifted, grown
        eventually(lambda: unneeded() is None)
        assert needed() is not None
        del y
        eventually(lambda: needed() is None)


def test_a_long_recording_does_not_recurse():
    y = x = leaf([1])
    with ops.record():
        for _ in range(5000):
            y = y + 1
    y.backward()
    assert float(x.grad) == 1
    del y
    gc.collect()


def test_numpy_is_whole_though_another_thread_writes_during_the_copy(current):
    x = ops.zeros(2)
    x.numpy()

    class Interrupted(np.ndarray):
        def copy(self):
            x._buffer.array = x.data.view(np.ndarray)
            first = x.data[0]
            current.push(lambda op_ctx: x.data.fill(1), writes=x).result(TIMEOUT)
            return np.array([first, x.data[1]])

    x._buffer.array = x.data.view(Interrupted)
    assert x.numpy().tolist() == [1, 1]


def test_a_gradient_changes_in_place_and_restarts():
    x = leaf([1, 2], "add")
    with ops.record():
        y = x * x
    y.backward()
    x.grad *= 0.5
    assert x.grad.numpy().tolist() == [1, 2]
    x.attach_grad("add")
    y.backward()
    assert x.grad.numpy().tolist() == [2, 4]
    with pytest.raises(AttributeError, match="cannot be replaced"):
        x.grad = ops.zeros(2)


def test_out_grad_may_be_a_gradient_that_the_pass_writes():
    x = leaf([1, 2])
    x.grad += 1
    with ops.record():
        y = x * 2 + x
    y.backward(x.grad)
    assert x.grad.numpy().tolist() == [3, 3]
    with pytest.raises(TypeError, match="out_grad must have dtype float64"):
        y.backward(ops.ones(2, dtype="i4"))
