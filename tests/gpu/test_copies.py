"""Copies, allocations and views of unusual layouts and dtypes."""

import weakref

import numpy as np
import pytest

import depengine as de
from tests.gpu.real import needs_cupy
from tests.gpu.support import need_two_gpus, push, settled
from tests.support import TIMEOUT, Boom, eventually


def test_a_download_refuses_read_only_memory(engine, cupy):
    data = bytes(64)
    with engine.activate():
        with pytest.raises(ValueError, match="read-only"):
            de.copy(np.frombuffer(data), settled(cupy, 1))
        with pytest.raises(ValueError, match="read-only"):
            de.copy(np.frombuffer(data), push(engine, cupy.ones, 8)).result(TIMEOUT)
    assert not any(data)


@pytest.mark.parametrize("made_on", ["cpu", "gpu:0", "gpu:1"])
@pytest.mark.parametrize("target", ["cpu_pinned", "gpu:0", "gpu:1"])
def test_a_transposed_result_is_copied_from_wherever_it_really_is(engine, cupy, made_on, target):
    need_two_gpus()
    expected = np.arange(6.0).reshape(3, 2)

    def load():
        with cupy.cuda.Device(1):
            made = cupy.asarray(expected).T
            cupy.cuda.get_current_stream().synchronize()
            return made

    out, host = de.empty((2, 3), float, target), np.zeros((2, 3))
    with engine.activate():
        de.copy(out, de.task(load).options(ctx=made_on)())
        de.copy(host, out).result(TIMEOUT)
    assert np.array_equal(host, expected.T)


@pytest.mark.parametrize("step", [1, -1])
def test_a_copy_between_overlapping_views(engine, cupy, monkeypatch, step):
    x, expected, copyto = cupy.arange(9.0), np.arange(9.0), cupy.copyto

    def copy_without_overlap(dst, src):
        assert src.data.mem is not dst.data.mem  # The stand-in's memcpy would allow it.
        copyto(dst, src)

    monkeypatch.setattr(cupy, "copyto", copy_without_overlap, raising=False)
    dst, src = [slice(1, None), slice(-1)][::step]
    with engine.activate():
        de.copy(x[dst], x[src]).result(TIMEOUT)
    expected[dst] = expected[src]
    assert np.array_equal(x.get(), expected)


@pytest.mark.parametrize("dtype", [">f8", ">f4", ">i4", np.longdouble])
def test_host_dtypes_that_a_gpu_lacks(engine, cupy, dtype):
    x, back = settled(cupy, 0), np.zeros(8, float if dtype == ">i4" else dtype)
    with engine.activate():
        de.copy(x, np.arange(8).astype(dtype))
        de.copy(back, x).result(TIMEOUT)
    assert x.get().tolist() == back.tolist() == list(range(8))


@pytest.mark.parametrize("ctx", ["cpu_pinned", "gpu"])
def test_empty_takes_the_shapes_that_numpy_does(ctx):
    for shape in (np.int64(3), np.array([2, 3]), [np.int8(2), 3], (), 0):
        assert de.empty(shape, "f4", ctx).shape == np.empty(shape).shape
    with pytest.raises(ValueError, match="negative"):
        de.empty((-2, -3), "f4", ctx)


@pytest.mark.parametrize("ctx", ["cpu_pinned", "gpu"])
@pytest.mark.parametrize("dtype", [object, [("a", "f8"), ("b", object)]])
def test_empty_refuses_python_objects(ctx, dtype):
    with pytest.raises(TypeError, match="Python objects"):
        de.empty(4, dtype, ctx)


@needs_cupy
@pytest.mark.parametrize("made_by", ["host", "op", "malloc_async"])
def test_a_failure_outlives_a_view_that_has_no_base(engine, cupy, made_by):
    @de.task
    def fail(x: de.InOut):
        raise Boom

    usual = cupy.cuda.get_allocator()
    with cupy.cuda.using_allocator(cupy.cuda.malloc_async if made_by == "malloc_async" else usual):
        x = cupy.zeros(8)
    if made_by == "op":
        x = push(engine, cupy.zeros, 8).result(TIMEOUT)
    view = cupy.lib.stride_tricks.as_strided(x, (4,), (16,))
    with engine.activate():
        assert isinstance(fail(view).exception(TIMEOUT), Boom)
        reference = weakref.ref(view)
        del view
        assert de.task(cupy.sum)(x).exception(TIMEOUT) is not None
        eventually(lambda: reference() is None)
        assert de.task(cupy.sum)(x).exception(TIMEOUT) is not None


def test_check_mode_reads_a_view_on_another_gpu(make_engine, cupy):
    need_two_gpus()
    with cupy.cuda.Device(1), cupy.cuda.Stream(non_blocking=True):
        view = settled(cupy, 1)[::2]
    with make_engine(check=True).activate(), cupy.cuda.Stream(non_blocking=True):
        assert de.task(lambda x: x.size).options(ctx="gpu:0")(view).result(TIMEOUT) == 4
        with pytest.raises(de.EngineError, match=r"de\.InOut"):
            de.task(lambda x: x.fill(2))(view).result(TIMEOUT)
