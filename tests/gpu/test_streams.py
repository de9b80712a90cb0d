"""Which stream an op gets, and how little the host waits."""

import threading

import numpy as np
import pytest

import depengine as de
from depengine.engine.executors.gpu import MOST_LAUNCHED
from tests.gpu.support import DOWNLOAD, GPU, UPLOAD, launch, need_two_gpus, push, settled, values
from tests.support import TIMEOUT, Boom, boom, eventually, nothing


def count(calls, name):
    return sum(call == name for call, thread in calls)


def test_the_ops_device_and_stream_are_current(engine, cupy):
    def where(op_ctx):
        run_ctx = op_ctx.run_ctx
        assert run_ctx.xp is cupy
        assert run_ctx.stream is op_ctx.get_stream() is cupy.cuda.get_current_stream()
        assert run_ctx.stream.is_non_blocking and run_ctx.aux_stream.is_non_blocking
        with pytest.raises(Boom), op_ctx.get_gpu_aux_stream() as aux, aux.get_stream():
            assert cupy.cuda.get_current_stream() is run_ctx.aux_stream
            raise Boom
        cupy.ones((4, 4))[::2, ::2].get()
        assert cupy.cuda.get_current_stream() is run_ctx.stream
        return run_ctx.ctx.device_id, cupy.cuda.Device().id

    for device in range(de.num_gpus()):
        assert isinstance(engine.push(boom, ctx=de.gpu(device)).exception(TIMEOUT), Boom)
        assert engine.push(where, ctx=f"cuda:{device}").result(TIMEOUT) == (device, device)
    assert (cupy.cuda.Device().id, cupy.cuda.get_current_stream().ptr) == (0, 0)


def test_copies_and_prioritized_ops_have_streams_of_their_own(engine):
    streams = {
        prop: engine.push(lambda op_ctx: op_ctx.get_stream(), ctx=GPU, prop=prop).result(TIMEOUT)
        for prop in de.FnProperty
    }
    assert len(set(streams.values())) == 4
    assert streams[de.FnProperty.PRIORITIZED].priority < streams[de.FnProperty.NORMAL].priority


def test_chains_stay_on_a_stream_and_independent_work_spreads(make_engine, gpu, cupy):
    engine = make_engine(gpu_streams=3)
    chains = {engine.new_var(): set() for _ in range(3)}
    with gpu.stalls() as stall:
        for var, streams in list(chains.items()) * 4:
            launch(
                engine,
                lambda s=streams: (stall(), s.add(cupy.cuda.get_current_stream())),
                writes=var,
            )
    assert [len(streams) for streams in chains.values()] == [1, 1, 1]
    assert len(set.union(*chains.values())) == 3


def test_a_chain_needs_no_event_wait_and_only_the_watcher_synchronises(threaded, cupy, calls):
    x, var = settled(cupy, 0), threaded.new_var()
    calls.clear()
    for _ in range(100):
        push(threaded, x.__iadd__, 1, writes=var)
    threaded.wait_for_var(var, TIMEOUT)
    assert count(calls, "Stream.wait_event") == 0
    waiters = {thread.split()[0] for call, thread in calls if call.endswith("synchronize")}
    assert waiters == {"depengine-watcher"}
    assert values(x) == {100}


def test_the_host_runs_ahead_up_to_a_bound(threaded, gpu):
    var, launched = threaded.new_var(), []
    with gpu.stalls() as stall:
        first = push(threaded, stall, writes=var)
        ops = [push(threaded, launched.append, index, writes=var) for index in range(100)]
        eventually(lambda: "ready, but not started" in threaded.describe() and len(launched) > 30)
        threaded.push(nothing).result(TIMEOUT)
        assert len(launched) == MOST_LAUNCHED - 1
        assert (first.state, first.done(), ops[-1].state) == ("running", False, "pending")
        assert "launched, and waiting for gpu(0)" in threaded.describe()
    threaded.wait_for_all(TIMEOUT)
    assert launched == list(range(100))


def test_many_kernels_on_one_stream_cost_another_one_wait(threaded, gpu, cupy, calls):
    x, var = settled(cupy, 1), threaded.new_var()
    with gpu.stalls() as stall:
        launch(threaded, stall, reads=var, prop=UPLOAD)
        # Freeing a result while the reader copies would add waits of its own.
        _kept = [launch(threaded, lambda: x + x, reads=var, prop=UPLOAD) for _ in range(20)]
        launch(threaded, x.fill, 2, writes=var)
        reader = threaded.push(lambda _: values(x), reads=var)
    assert reader.result(TIMEOUT) == {2}
    assert count(calls, "Stream.wait_event") == 1


def test_a_bulk_stays_on_one_stream_and_shares_an_event(threaded, gpu, cupy, calls):
    start, streams = threaded.new_var(), []

    def note_stream():
        streams.append(cupy.cuda.get_current_stream())

    with gpu.stalls() as stall:
        go = threading.Event()
        push(threaded, lambda: (stall(), go.wait(TIMEOUT)), writes=start)
        with threaded.bulk(10):
            for _ in range(10):
                push(threaded, note_stream, reads=start)
        go.set()
        eventually(lambda: threaded.describe().count("launched") == 11)
    threaded.wait_for_all(TIMEOUT)
    assert len(set(streams)) == 1
    assert count(calls, "Stream.record") == 2


def test_a_bulk_that_is_cut_short_still_finishes(threaded, cupy):
    x, a, b = settled(cupy, 0), threaded.new_var(), threaded.new_var()
    contexts, go = [], threading.Event()
    threaded.push_async(contexts.append, writes=b)
    with threaded.bulk(10):
        push(threaded, lambda: (go.wait(TIMEOUT), x.fill(1)), writes=a)
        push(threaded, lambda: None, reads=b)
    copy = push(threaded, lambda: x + x, reads=a, prop=DOWNLOAD)
    go.set()
    assert values(copy.result(TIMEOUT)) == {2}
    eventually(lambda: contexts)
    contexts.pop().async_on_complete()


def test_gpu_ops_do_not_queue_behind_cpu_ops(single):
    go = threading.Event()
    single.push(lambda _: go.wait(TIMEOUT))
    assert push(single, lambda: 1).result(TIMEOUT) == 1
    go.set()


def test_an_op_and_a_callback_may_wait_for_the_same_stream(make_engine, mode, gpu):
    engine = make_engine(mode=mode, gpu_streams=1)

    def inner():
        return push(engine, lambda: 1).result(TIMEOUT)

    results = [push(engine, inner).result(TIMEOUT)]
    contexts = []
    op = engine.push_async(contexts.append, ctx=GPU)
    op.add_done_callback(lambda _: results.append(inner()))
    while not contexts:
        inner()
    contexts.pop().async_on_complete()
    eventually(lambda: len(results) == 2)
    assert results == [1, 1]


def test_empty_allocates_on_the_device_asked_for(cupy):
    need_two_gpus()
    on_second = de.empty((2, 3), "f4", "gpu:1")
    assert (on_second.device.id, on_second.shape, on_second.dtype) == (1, (2, 3), np.float32)


@pytest.mark.parametrize("ctx", ["cpu", "cpu_pinned", "gpu"])
def test_empty_follows_the_current_context(cupy, ctx):
    with de.Context.parse(ctx):
        array = de.empty(3)
    assert isinstance(array, cupy.ndarray if ctx == "gpu" else np.ndarray)
    assert (array.shape, array.dtype) == ((3,), float)


def test_the_callers_stream_stays_current(engine, cupy):
    stream = cupy.cuda.Stream().use()
    try:
        push(engine, int).result(TIMEOUT)
        assert cupy.cuda.get_current_stream() is stream
    finally:
        cupy.cuda.Stream(null=True).use()
