"""What a CUDA graph refuses. Each error names the step, and leaves everything usable."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.gpu.cuda_graphs import add, compile_calls, first
from tests.gpu.real import needs_cupy
from tests.gpu.support import GPU, need_two_gpus, push, settled
from tests.support import TIMEOUT, Boom, boom, nothing

pytestmark = needs_cupy


@pytest.fixture
def refused(threaded, cupy):
    def check(calls, problem, name="bad"):
        x, y = settled(cupy, 1), settled(cupy, 1)
        stream, allocator = cupy.cuda.get_current_stream(), cupy.cuda.get_allocator()
        with pytest.raises(de.EngineError, match=f"step '{name}' pushed at .*{problem}") as caught:
            compile_calls(threaded, lambda: (add(x, 1.0), add(y, 1.0), calls(x), add(x, y)))
        assert (cupy.cuda.get_current_stream(), cupy.cuda.get_allocator()) == (stream, allocator)
        cupy.cuda.Device().synchronize()  # This fails while any stream is capturing.
        assert (first(x), first(y)) == (1, 1)
        push(threaded, x.fill, 2, writes=[x])
        compile_calls(threaded, lambda: add(x, y)).launch().result(TIMEOUT)
        assert first(x) == 3
        return caught.value

    return check


def test_a_cpu_step(threaded, refused):
    refused(lambda x: threaded.push(nothing, ctx="cpu", name="bad"), r"runs on cpu\(0\)")


def test_two_devices(threaded, refused, cupy):
    need_two_gpus()
    other = de.empty(4, ctx="gpu:1")
    refused(lambda x: threaded.push(nothing, ctx="gpu:1", name="bad"), r"gpu\(1\), but step 'add'")
    refused(
        lambda x: threaded.push(nothing, reads=[other], ctx=GPU, name="bad"), r"array on gpu\(1"
    )
    refused(lambda x: push(threaded, de.empty, 4, "f8", "gpu:1", name="bad"), "on another GPU")


def test_async_steps(threaded, refused):
    async def bad(op_ctx):
        pass

    refused(lambda x: threaded.push(bad, ctx="cpu"), "is async")
    refused(lambda x: threaded.push_async(nothing, name="bad"), "is async")


def test_random_resources(threaded, refused):
    request = de.ResourceRequest.RANDOM
    refused(lambda x: threaded.push(nothing, requests=request, name="bad"), "random resource")
    with threaded.activate():
        tensor = ops.ones(4, ctx=GPU)

    def train(x):
        with ops.record():
            ops.dropout(tensor)

    refused(train, "random resource", "dropout")


def test_host_arrays(threaded, refused):
    host, pinned = np.ones(8), de.empty(8, ctx="cpu_pinned")
    refused(lambda x: de.copy(x, host), r"uses host memory \(src\)", "copy")
    refused(lambda x: de.copy(pinned, x), r"uses host memory \(dst\)", "copy")
    loaded = threaded.push(lambda op_ctx: np.ones(8), name="load")
    refused(lambda x: add(x, loaded), r"host memory \(the result of 'load'\)", "add")


def swallow_a_synchronize(cupy, x):
    with pytest.raises(RuntimeError):
        cupy.cuda.get_current_stream().synchronize()


@pytest.mark.parametrize(
    ("fn", "problem"),
    [
        (lambda cupy, x: x.get(), "capturing"),
        (lambda cupy, x: bool(x[0] > 0), "capturing"),
        (lambda cupy, x: cupy.asarray(np.ones(3)), "capturing"),
        (lambda cupy, x: cupy.cuda.get_current_stream().synchronize(), "StreamCapture"),
        (lambda cupy, x: cupy.cuda.Device().synchronize(), "StreamCapture"),
        (lambda cupy, x: x.reshape(2, 4) @ x.reshape(4, 2), "cuBLAS"),
        (swallow_a_synchronize, "invalidated"),
    ],
)
def test_what_cupy_or_cuda_refuses(threaded, refused, cupy, fn, problem):
    refused(lambda x: push(threaded, lambda: fn(cupy, x), writes=[x], name="bad"), problem)


def test_a_step_that_raises(threaded, refused):
    def bad(op_ctx, x):
        with op_ctx.get_gpu_aux_stream() as aux, aux.get_stream():
            x += 1
            raise Boom("no good")

    error = refused(lambda x: threaded.push(bad, x, writes=[x]), "raised Boom.*no good")
    assert isinstance(error.__cause__, Boom)


def test_running_out_of_memory(threaded, refused, cupy):
    error = refused(lambda x: push(threaded, cupy.empty, 2**45, name="bad"), "no room")
    assert isinstance(error.__cause__, MemoryError)


def test_an_interrupt_ends_the_capture(threaded, cupy):
    def interrupt():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compile_calls(threaded, lambda: push(threaded, interrupt))
    cupy.cuda.Device().synchronize()


def test_a_step_that_pushes_or_waits(threaded, refused):
    def pushing(op_ctx):
        threaded.push(nothing, ctx="cpu")

    refused(lambda x: threaded.push(pushing, name="bad"), "cannot push an op")
    refused(lambda x: push(threaded, threaded.wait_for_var, x, name="bad"), "wait or fence")


def test_a_failed_op_from_outside(threaded, refused):
    failed = threaded.push(boom)
    assert isinstance(failed.exception(TIMEOUT), Boom)
    error = refused(lambda x: add(x, failed), "the result of 'boom'", "add")
    assert isinstance(error.__cause__, Boom)


def test_replacing_an_array_is_refused_and_undone(threaded, refused, cupy):
    old = settled(cupy, 1)
    state, items = SimpleNamespace(x=old), {"x": old}

    def rebind(state):
        state.x = state.x + 1

    @de.task
    def bad(items: de.InOut):
        items["x"] = items["x"] + 1

    refused(lambda x: de.task(rebind, writes=0)(state), "SimpleNamespace.x; change it", "rebind")
    refused(lambda x: push(threaded, rebind, state, name="bad"), "SimpleNamespace.x")
    refused(lambda x: bad(items), "item 'x' of a dict")
    assert state.x is items["x"] is old


class Model:
    def __init__(self, array):
        self.x, self.layers = array, [{"w": array}]

    def __call__(self, op_ctx):
        self.x = self.x + 1

    def update_layer(self, op_ctx):
        self.layers[0]["w"] = self.layers[0]["w"] + 1


def replace_item(op_ctx, items, key="w"):
    items[key] = items[key] + 1


@pytest.mark.parametrize(
    ("call", "place"),
    [
        (lambda model: [model], "Model.x"),
        (lambda model: [model.__call__], "Model.x"),
        (lambda model: [partial(Model.__call__, model)], "Model.x"),
        (lambda model: [lambda op_ctx, model=model: model(op_ctx)], "Model.x"),
        (lambda model: [model.update_layer], "item 'w' of a dict"),
        (lambda model: [replace_item, model.layers[0]], "item 'w' of a dict"),
        (lambda model: [partial(replace_item, items=model.layers[0])], "item 'w' of a dict"),
        (lambda model: [replace_item, [model.x], 0], "item 0 of a list"),
    ],
)
def test_a_plain_push_may_not_replace_an_array_either(threaded, refused, cupy, call, place):
    model = Model(old := settled(cupy, 1))
    refused(lambda x: threaded.push(*call(model), name="bad"), place)
    assert model.x is model.layers[0]["w"] is old


def test_a_stream_that_is_not_joined(threaded, cupy):
    x, own = settled(cupy, 1), cupy.cuda.Stream(non_blocking=True)

    def fork(op_ctx):
        own.wait_event(op_ctx.get_stream().record())
        with own:
            x.fill(2)

    with pytest.raises(de.EngineError, match="stream of its own"):
        compile_calls(threaded, lambda: threaded.push(fork, writes=[x]))
    own.synchronize()
    assert first(x) == 1
