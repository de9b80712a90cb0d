"""Each race has a control: the same work without the engine's wait, which must go wrong."""

import threading

import numpy as np
import pytest

import depengine as de
from tests.gpu.support import DOWNLOAD, GPU, UPLOAD, launch, need_two_gpus, push, settled, values
from tests.support import TIMEOUT, Boom, eventually, in_thread, nothing


@pytest.fixture(params=[True, False], ids=["ordered", "control"])
def ordered(request, gpu):
    yield request.param
    if not request.param:
        gpu.races.clear()


def finish_if_free(op, ordered):
    """Let a control overtake the stalled work. An ordered op cannot."""
    if not ordered:
        op.result(TIMEOUT)


@pytest.mark.parametrize("other", [{"prop": DOWNLOAD}, {"ctx": "gpu:1"}], ids=["stream", "device"])
def test_a_reader_follows_a_writer_on_another(threaded, gpu, cupy, ordered, other):
    if "ctx" in other:
        need_two_gpus()
    x, var = settled(cupy, 0), threaded.new_var()
    y = de.empty(8, float, other.get("ctx", GPU))
    with gpu.stalls() as stall:
        launch(threaded, lambda: (stall(), x.fill(1)), writes=var)
        copy = y.data.copy_from_device_async
        op = launch(threaded, copy, x.data, x.nbytes, reads=[var] * ordered, **other)
        finish_if_free(op, ordered)
    op.result(TIMEOUT)
    assert (values(y) == {1}) == ordered


@pytest.mark.parametrize("slow", [UPLOAD, DOWNLOAD])
def test_a_writer_follows_the_readers_on_every_stream(threaded, gpu, cupy, ordered, slow):
    x, var, reads = settled(cupy, 1), threaded.new_var(), []
    with gpu.stalls() as stall:
        for prop in (UPLOAD, DOWNLOAD):
            pause = stall if prop is slow else int
            reads.append(launch(threaded, lambda p=pause: (p(), x + x)[1], reads=var, prop=prop))
        finish_if_free(launch(threaded, x.fill, 5, writes=[var] * ordered), ordered)
    assert ([values(read.result(TIMEOUT)) for read in reads] == [{2}, {2}]) == ordered


@pytest.mark.parametrize("null", [True, False], ids=["null stream", "own stream"])
def test_an_op_follows_the_pushers_stream(threaded, gpu, cupy, ordered, null):
    if null and not ordered:
        pytest.skip("all threads share the null stream")
    x = settled(cupy, 0)
    with gpu.stalls() as stall, cupy.cuda.Stream(null=null, non_blocking=not null):
        stall()
        x.fill(1)
        if ordered:
            op = launch(threaded, lambda: x + x)
        else:
            with in_thread(launch, threaded, lambda: x + x) as elsewhere:
                op = elsewhere.result(TIMEOUT)
        finish_if_free(op, ordered)
    assert (values(op.result(TIMEOUT)) == {2}) == ordered


def test_a_first_write_follows_the_last_use_of_the_block(threaded, gpu, cupy):
    old = settled(cupy, 1)
    address = old.data.ptr
    with gpu.stalls() as stall:
        stall()
        doubled = old + old
        del old
        new = cupy.empty(8)
        assert new.data.ptr == address
        op = launch(threaded, new.fill, 7)
    op.result(TIMEOUT)
    assert (values(doubled), values(new)) == ({2}, {7})


def test_the_host_goes_by_finished_not_launched(make_engine, gpu, cupy):
    engine = make_engine()
    x, var, host = settled(cupy, 3), engine.new_var(), de.empty(8, float, "cpu_pinned")
    host[:] = 0
    called = threading.Event()
    with gpu.stalls() as stall:
        op = launch(engine, lambda: (stall(), x.get(out=host, blocking=False)), writes=var)
        op.add_done_callback(lambda _: called.set())
        fence = engine.fence(var)
        followers = [engine.push(lambda _: host[0], reads=var)]
        followers.append(engine.delete_var(var, lambda _: host[0]))
        eventually(lambda: "launched" in engine.describe())
        engine.push(nothing).result(TIMEOUT)
        assert host[0] == 0  # the control
        assert not (op.done() or fence.done() or called.is_set())
        assert [follower.state for follower in followers] == ["pending", "pending"]
    assert [follower.result(TIMEOUT) for follower in followers] == [3, 3]


def test_a_pinned_source_is_not_changed_in_flight(threaded, gpu, cupy, ordered):
    x, var, host = settled(cupy, 0), threaded.new_var(), de.empty(8, float, "cpu_pinned")
    host[:] = 1
    with gpu.stalls() as stall:
        upload = launch(threaded, lambda: (stall(), x.set(host)), reads=var, prop=UPLOAD)
        finish_if_free(threaded.push(lambda _: host.fill(2), writes=[var] * ordered), ordered)
    upload.result(TIMEOUT)
    assert (values(x) == {1}) == ordered


def test_a_successor_waits_for_the_whole_function(threaded, gpu, cupy):
    x, var, go = settled(cupy, 0), threaded.new_var(), threading.Event()
    push(threaded, lambda: (x.fill(1), go.wait(TIMEOUT), gpu.delay(), x.fill(2)), writes=var)
    reader = push(threaded, lambda: x + x, reads=var, prop=DOWNLOAD)
    push(threaded, int, prop=DOWNLOAD).result(TIMEOUT)
    assert reader.state == "pending"
    go.set()
    assert values(reader.result(TIMEOUT)) == {4}


def test_the_aux_stream_follows_the_ops_stream(threaded, gpu, cupy, ordered):
    x, y = settled(cupy, 0), settled(cupy, 0)

    def op(op_ctx):
        stall()
        x.fill(1)
        if ordered:
            with op_ctx.get_gpu_aux_stream() as aux, aux.get_stream():
                y[:] = x
        else:
            with op_ctx.run_ctx.aux_stream as aux:
                y[:] = x
                aux.synchronize()
        queued.set()

    queued = threading.Event()
    with gpu.stalls() as stall:
        threaded.push(op, ctx=GPU)
        assert queued.wait(TIMEOUT)
    threaded.wait_for_all(TIMEOUT)
    assert (values(y) == {1}) == ordered


@pytest.mark.parametrize("raises", [False, True])
def test_the_ops_stream_follows_the_aux_stream(threaded, gpu, cupy, ordered, raises):
    x, queued = settled(cupy, 0), threading.Event()

    def branch():
        stall()
        x.fill(1)
        if raises:
            raise Boom

    def op(op_ctx):
        try:
            if ordered:
                with op_ctx.get_gpu_aux_stream(), op_ctx.get_gpu_aux_stream() as aux:  # noqa: SIM117
                    with aux.get_stream():
                        branch()
            else:
                with op_ctx.run_ctx.aux_stream:
                    branch()
        except Boom:
            pass
        doubled = x + x
        queued.set()
        return doubled

    with gpu.stalls() as stall:
        pushed = threaded.push(op, ctx=GPU)
        assert queued.wait(TIMEOUT)
        finish_if_free(pushed, ordered)
    assert (values(pushed.result(TIMEOUT)) == {2}) == ordered


@pytest.mark.parametrize("foreign", [False, True], ids=["own stream", "other stream"])
def test_an_async_op_is_launched_when_completed(threaded, gpu, cupy, ordered, foreign):
    if not (foreign or ordered):
        pytest.skip("its own stream cannot be left out")
    x, var, contexts = settled(cupy, 0), threaded.new_var(), []
    threaded.push_async(contexts.append, writes=var, ctx=GPU)
    queued = threading.Event()
    reader = push(threaded, lambda: (x + x, queued.set())[0], reads=var, prop=DOWNLOAD)
    eventually(lambda: contexts)
    stream = cupy.cuda.Stream(non_blocking=True) if foreign else contexts[0].get_stream()
    with gpu.stalls() as stall:
        with stream:
            stall()
            x.fill(1)
        assert reader.state == "pending"
        contexts[0].async_on_complete(stream=stream if foreign and ordered else None)
        assert queued.wait(TIMEOUT)
        finish_if_free(reader, ordered)
    assert (values(reader.result(TIMEOUT)) == {2}) == ordered


def test_stream_must_be_a_stream_of_a_gpu_op(threaded, cupy):
    def complete(op_ctx, stream):
        op_ctx.async_on_complete(stream=stream)

    with pytest.raises(TypeError, match="stream must be a CUDA stream"):
        threaded.push_async(complete, 0, ctx=GPU).result(TIMEOUT)
    with pytest.raises(ValueError, match="pushed to a GPU"):
        threaded.push_async(complete, cupy.cuda.Stream()).result(TIMEOUT)


def test_draws_on_any_stream_repeat_from_the_seed(cupy, mode):
    def draws(mode):
        def draw(op_ctx):
            return op_ctx.requested[0].get_random().random(4)

        with de.Engine(mode=mode, seed=3) as engine:
            options = {"ctx": GPU, "requests": de.ResourceRequest.RANDOM}
            ops = [engine.push(draw, prop=prop, **options) for prop in list(de.FnProperty) * 2]
        return np.array([op.result().get() for op in ops])

    expected = draws("serial")
    assert np.array_equal(draws(mode), expected) and len(np.unique(expected)) == 32
