"""The engine leaves a stream capture alone, whoever began it and in whichever mode."""

import gc
import threading
from contextlib import contextmanager, nullcontext

import numpy as np
import pytest

import depengine as de
from tests.gpu.real import needs_cupy
from tests.gpu.support import DOWNLOAD, GPU, launch, push, settled, values
from tests.support import TIMEOUT, Boom, in_thread, no_collection

pytestmark = needs_cupy


@pytest.fixture(params=["Relaxed", "ThreadLocal", "Global"])
def capture_mode(request, cupy):
    return getattr(cupy.cuda.runtime, f"streamCaptureMode{request.param}")


@pytest.fixture(params=["pool", "malloc_async", "no pool"])
def allocator(request, cupy):
    usual = cupy.cuda.get_allocator()
    choices = {"pool": usual, "malloc_async": cupy.cuda.malloc_async, "no pool": None}
    cupy.cuda.set_allocator(choices[request.param])
    yield
    cupy.cuda.set_allocator(usual)


@contextmanager
def capturing(cupy, stream, x, mode=None, is_raw=False):
    """Capture two increments of `x` around the block, and then launch them."""
    runtime = cupy.cuda.runtime
    if is_raw:  # Another library would go past the stream's own methods like this.
        runtime.streamBeginCapture(stream.ptr, mode or runtime.streamCaptureModeRelaxed)
    else:
        stream.begin_capture(mode)
    try:
        with stream:
            x += 1
        yield
        with stream:
            x += 1
    finally:
        graph = cupy.cuda.Stream.end_capture(stream) if is_raw else stream.end_capture()
    graph.launch(stream)
    stream.synchronize()


@pytest.mark.parametrize("is_current", [True, False], ids=["current", "not current"])
@pytest.mark.parametrize("non_blocking", [True, False], ids=["non-blocking", "blocking"])
@pytest.mark.parametrize("check", [False, True], ids=["unchecked", "checked"])
def test_the_host_uses_the_engine_during_its_capture(
    make_engine, mode, cupy, file, capture_mode, is_current, non_blocking, check
):
    engine, stream = (
        make_engine(mode=mode, check=check),
        cupy.cuda.Stream(non_blocking=non_blocking),
    )
    x, y, host = settled(cupy, 0), settled(cupy, 1), np.zeros(8)
    results = []
    for _ in range(2):
        push(engine, lambda: results.append(y + y)).result(TIMEOUT)
    gc.collect()
    with (
        engine.activate(),
        engine.trace(file),
        capturing(cupy, stream, x, capture_mode),
        stream if is_current else nullcontext(),
    ):
        doubled = de.task(lambda y: y + y)(y)
        de.copy(host, doubled).result(TIMEOUT)
        results.pop()
        cycle = [results.pop()]
        cycle.append(cycle)
        del cycle
        gc.collect(1)
        engine.wait_for_all(TIMEOUT)
    assert values(x) == set(host) == {2}


def test_a_push_during_a_blocking_capture_still_follows_the_default_stream(threaded, gpu, cupy):
    y, stream = settled(cupy, 0), cupy.cuda.Stream()
    with gpu.stalls() as stall:
        stall()
        y.fill(1)
        stream.begin_capture()
        op = launch(threaded, lambda: y + y)
        stream.end_capture()
    assert values(op.result(TIMEOUT)) == {2}


@pytest.mark.parametrize("is_raw", [False, True], ids=["CuPy's", "another library's"])
def test_other_threads_go_on_during_an_ops_capture(
    make_engine, gpu, cupy, capture_mode, allocator, is_raw
):
    engine, x, results = make_engine(gpu_streams=1), settled(cupy, 0), []
    inside, done, contexts = threading.Event(), threading.Event(), []

    def capture(op_ctx):
        with capturing(cupy, op_ctx.get_stream(), x, capture_mode, is_raw):
            inside.set()
            assert done.wait(TIMEOUT)

    for _ in range(3):
        push(engine, lambda: results.append(cupy.ones(8))).result(TIMEOUT)
    pending = engine.push_async(contexts.append, ctx=GPU)
    other = cupy.cuda.Stream(non_blocking=True)
    with no_collection():
        op = engine.push(capture, ctx=GPU)
        assert inside.wait(TIMEOUT)
        gpu.delay()
        results.pop()
        push(engine, lambda: results.pop().size, prop=DOWNLOAD).result(TIMEOUT)
        cycle = [results.pop()]
        cycle.append(cycle)
        del cycle
        gc.collect(0)
        contexts.pop().async_on_complete(stream=other)
        done.set()
        op.result(TIMEOUT)
    pending.result(TIMEOUT)
    assert values(x) == {2}


@pytest.mark.parametrize("is_raw", [False, True], ids=["CuPy's", "another library's"])
@pytest.mark.parametrize("is_traced", [False, True], ids=["untraced", "traced"])
def test_captures_inside_a_bulk(threaded, cupy, file, is_raw, is_traced):
    x, var = settled(cupy, 0), threaded.new_var()

    def capture(op_ctx):
        with capturing(cupy, op_ctx.get_stream(), x, is_raw=is_raw):
            for _ in range(50):
                x.__iadd__(1)

    with threaded.trace(file) if is_traced else nullcontext():
        with threaded.bulk(10):
            for fn in [lambda _: x.__iadd__(1), capture] * 10:
                threaded.push(fn, writes=var, ctx=GPU)
        threaded.wait_for_all(TIMEOUT)
    assert values(x) == {530}


def test_an_earlier_op_of_the_bulk_finishes_during_the_capture(threaded, cupy):
    x, var = settled(cupy, 0), threaded.new_var()
    go, finished = threading.Event(), threading.Event()

    def capture(op_ctx):
        with capturing(cupy, op_ctx.get_stream(), x):
            assert finished.wait(TIMEOUT)

    with threaded.bulk(2):
        first = push(threaded, go.wait, TIMEOUT, writes=var)
        second = threaded.push(capture, writes=var, ctx=GPU)
    first.add_done_callback(lambda _: finished.set())
    go.set()
    second.result(TIMEOUT)
    assert values(x) == {2}


@pytest.mark.parametrize("is_raw", [False, True], ids=["CuPy's", "another library's"])
def test_an_op_that_runs_while_the_capturing_one_waits_is_not_captured(
    make_engine, mode, cupy, is_raw
):
    engine, x, y = make_engine(mode=mode, gpu_streams=1), settled(cupy, 0), settled(cupy, 0)

    def capture(op_ctx):
        with capturing(cupy, op_ctx.get_stream(), x, is_raw=is_raw):
            return push(engine, lambda: values(y.__iadd__(1))).result(TIMEOUT)

    assert engine.push(capture, ctx=GPU).result(TIMEOUT) == {1}
    assert (values(x), values(y)) == ({2}, {1})


def test_the_host_may_capture_an_engines_stream(make_engine, cupy):
    engine, x = make_engine(gpu_streams=1), settled(cupy, 0)
    stream = engine.push(lambda op_ctx: op_ctx.get_stream(), ctx=GPU).result(TIMEOUT)
    with capturing(cupy, stream, x):
        assert push(engine, lambda: values(cupy.ones(8))).result(TIMEOUT) == {1}
    assert values(x) == {2}


def test_another_thread_pushes_during_a_global_capture(threaded, cupy):
    x, stream = settled(cupy, 0), cupy.cuda.Stream(non_blocking=True)
    with (
        capturing(cupy, stream, x, cupy.cuda.runtime.streamCaptureModeGlobal),
        in_thread(lambda: push(threaded, cupy.ones, 2**18).result(TIMEOUT)) as elsewhere,
    ):
        ones = elsewhere.result(TIMEOUT)
    assert (values(x), values(ones)) == ({2}, {1})


def test_waiting_for_memory_inside_a_capture(engine, cupy):
    x, pool = settled(cupy, 0), cupy.get_default_memory_pool()

    def capture(op_ctx):
        with capturing(cupy, op_ctx.get_stream(), x), pytest.raises(MemoryError):
            cupy.empty(2**20)

    pool.set_limit(2**22)
    try:
        engine.push(capture, ctx=GPU).result(TIMEOUT)
    finally:
        pool.set_limit(0)
    assert values(x) == {2}


@pytest.mark.parametrize("raises", [False, True])
@pytest.mark.parametrize("check", [False, True])
def test_a_capture_that_is_left_open_fails_that_op_only(make_engine, mode, cupy, raises, check):
    engine, x = make_engine(mode=mode, gpu_streams=1, check=check), settled(cupy, 0)

    def capture(op_ctx):
        op_ctx.get_stream().begin_capture()
        x.fill(1)
        if raises:
            raise Boom

    with pytest.raises(Boom) if raises else pytest.raises(de.EngineError, match="without ending"):
        engine.push(capture, writes=x[:4], ctx=GPU).result(TIMEOUT)
    assert push(engine, values, x).result(TIMEOUT) == {0}


def test_another_librarys_open_capture_fails_that_op_only(make_engine, mode, cupy):
    engine, runtime = make_engine(mode=mode, gpu_streams=1), cupy.cuda.runtime
    streams = []

    def capture(op_ctx):
        streams.append(op_ctx.get_stream())
        runtime.streamBeginCapture(streams[0].ptr, runtime.streamCaptureModeRelaxed)

    assert isinstance(engine.push(capture, ctx=GPU).exception(TIMEOUT), de.DeviceError)
    assert push(engine, lambda: values(cupy.ones(8))).result(TIMEOUT) == {1}
    with pytest.raises(RuntimeError):
        streams[0].end_capture()


def test_an_async_op_cannot_end_on_a_capturing_stream(threaded, cupy):
    x, stream = settled(cupy, 0), cupy.cuda.Stream(non_blocking=True)
    with capturing(cupy, stream, x), pytest.raises(de.DeviceError, match="being captured"):
        op = threaded.push_async(lambda op_ctx: op_ctx.async_on_complete(stream=stream), ctx=GPU)
        op.result(TIMEOUT)
    assert values(x) == {2}


def test_a_dlpack_target_is_claimed_during_a_capture(threaded, cupy):
    class Foreign:
        def __dlpack_device__(self):
            return y.__dlpack_device__()

        def __dlpack__(self, **options):
            with own:
                return y.__dlpack__(**options)

    x, y = settled(cupy, 0), settled(cupy, 0)
    stream, own = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    with capturing(cupy, stream, x), stream:
        push(threaded, y.fill, 1, writes=[Foreign()]).result(TIMEOUT)
    assert (values(x), values(y)) == ({2}, {1})
