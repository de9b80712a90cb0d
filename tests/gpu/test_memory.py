"""CuPy's pool reuses a dropped block at once, whatever other streams still do with it."""

import functools
import gc
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import pytest

import depengine as de
from depengine.ctx.cuda.devices import owner_of
from tests import probes
from tests.gpu.backends import has_gpu
from tests.gpu.support import DOWNLOAD, GPU, UPLOAD, launch, push, settled, values
from tests.support import FREE_THREADED, TIMEOUT, Boom, boom, eventually, no_collection, nothing

SIZE = 2**12


def scribble(cupy):
    """Take whatever blocks the current stream has free, and fill them."""
    arrays = [cupy.full(SIZE, 9.0) for _ in range(4)]
    cupy.cuda.get_current_stream().synchronize()
    return arrays


@contextmanager
def in_aux_block(op_ctx, stream):
    """With the "main" or the "aux" stream current."""
    with op_ctx.get_gpu_aux_stream() as aux, aux.get_stream() if stream == "aux" else nullcontext():
        yield


def test_the_control_without_an_engine_reads_reused_memory(gpu, cupy):
    x, reader = settled(cupy, 1, SIZE), cupy.cuda.Stream(non_blocking=True)
    with gpu.stalls() as stall:
        with reader:
            stall()
            doubled = x + x
        del x
        scribble(cupy)
    reader.synchronize()
    assert values(doubled) != {2}
    gpu.races.clear()


def test_a_failure_does_not_pass_to_memory_that_is_reused_before_its_owner_dies(make_engine, cupy):
    """CuPy frees a block before its owner, and another thread may allocate between the two."""
    engine, old = make_engine(mode="serial"), cupy.zeros(SIZE)
    address, _owner = old.data.ptr, owner_of(old)
    with pytest.raises(Boom):
        engine.push(boom, writes=old).result(TIMEOUT)
    del old
    gc.collect()
    new = cupy.zeros(SIZE)
    assert new.data.ptr == address
    assert engine.push(nothing, reads=new).exception(TIMEOUT) is None


def test_a_failure_passes_to_memory_that_is_reused_by_a_borrower(make_engine, cupy):
    class Borrowed(cupy.cuda.UnownedMemory):
        pass

    engine, array = make_engine(mode="serial"), cupy.zeros(SIZE)
    memory = Borrowed(array.data.ptr, array.nbytes, array, 0)
    if has_gpu():
        alias = cupy.ndarray(SIZE, float, cupy.cuda.MemoryPointer(memory, 0))
    else:
        alias = cupy.ndarray(memory, array._view)
    engine.push(boom, writes=array).exception(TIMEOUT)
    assert isinstance(engine.push(nothing, reads=alias).exception(TIMEOUT), de.DependencyError)


class Tensor:
    def __init__(self, engine, array):
        self.var, self.array = engine.new_var(), array

    def __depengine_var__(self):
        return self.var

    def double(self, op_ctx):
        self.array = self.array + self.array

    __call__ = double


@pytest.mark.parametrize("way", ["argument", "closure", "target", "rebound", "rebound in a dict"])
def test_what_the_pusher_drops_outlives_the_op(make_engine, gpu, cupy, way):
    engine = make_engine(gpu_streams=1)
    tensor = Tensor(engine, settled(cupy, 1, SIZE))
    ref, proxy = weakref.ref(tensor), weakref.proxy(tensor)
    with gpu.stalls() as stall:
        launch(engine, stall)
        if way == "argument":
            op = push(engine, lambda x: x + x, tensor.array)
        elif way == "closure":
            op = push(engine, (lambda x: lambda: x + x)(tensor.array))
        elif way == "target":
            op = push(engine, lambda: proxy.array + proxy.array, reads=tensor)
        elif way == "rebound":
            op = engine.push(tensor.double, ctx=GPU)
            kept = tensor
        else:
            op = push(engine, lambda d: d.setdefault(1, d[0] + d.pop(0)), {0: tensor.array})
        del tensor
        eventually(lambda: engine.describe().count("launched") == 2)
        scribble(cupy)
    result = op.result(TIMEOUT)
    assert values(kept.array if way == "rebound" else result) == {2}
    eventually(lambda: way == "rebound" or ref() is None)


def test_what_an_op_drops_is_not_reused_by_the_stream_that_made_it(threaded, gpu, cupy):
    nest = [[[push(threaded, cupy.ones, SIZE, prop=UPLOAD).result(TIMEOUT)]]]

    def consume():
        stall()
        return nest[0][0].pop() * 2

    with gpu.stalls() as stall:
        op = launch(threaded, consume, prop=DOWNLOAD)
        scribbling = push(threaded, scribble, cupy, prop=UPLOAD)
        if not FREE_THREADED:  # where a late drop makes its stream follow the stalled one
            scribbling.result(TIMEOUT)
    scribbling.result(TIMEOUT)
    assert values(op.result(TIMEOUT)) == {2}


def test_a_result_that_the_host_uses_and_drops_is_not_reused_early(make_engine, gpu, cupy):
    engine, go = make_engine(gpu_streams=1), threading.Event()
    results = []
    push(engine, lambda: results.append(cupy.ones(SIZE))).result(TIMEOUT)
    queued = threading.Event()
    push(engine, lambda: (go.wait(TIMEOUT), cupy.full(SIZE, 9.0), queued.set()))
    with gpu.stalls() as stall:
        stall()
        doubled = results.pop() * 2
        go.set()
        assert queued.wait(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert values(doubled) == {2}


@pytest.mark.parametrize("made", ["before", "inside"])
def test_what_is_dropped_in_an_aux_block_is_not_reused_before_the_join(threaded, gpu, cupy, made):
    queued = threading.Event()

    def op(op_ctx):
        temporary = cupy.ones(SIZE) if made == "before" else cupy.empty(SIZE)
        with op_ctx.get_gpu_aux_stream() as aux:
            if made == "inside":
                temporary = cupy.empty(SIZE)
            with aux.get_stream():
                stall()
                temporary.fill(1)
                doubled = temporary * 2
            address = temporary.data.ptr
            del temporary
            others = scribble(cupy)
        queued.set()
        return doubled, address, others, cupy.empty(SIZE)

    with gpu.stalls() as stall:
        pushed = threaded.push(op, ctx=GPU)
        assert queued.wait(TIMEOUT)
    doubled, address, others, _ = pushed.result(TIMEOUT)
    assert address not in [other.data.ptr for other in others]
    assert values(doubled) == {2}


@pytest.mark.parametrize("stream", ["main", "aux"])
def test_what_the_collector_frees_is_not_reused_early(threaded, gpu, cupy, stream):
    nest = [[[]]]
    made, dropped, reused = threading.Event(), threading.Event(), threading.Event()

    def make_and_reuse(op_ctx):
        with in_aux_block(op_ctx, stream):
            nest[0][0].append(settled(cupy, 1, SIZE))
            made.set()
            assert dropped.wait(TIMEOUT)
            gc.collect()
            cupy.full(SIZE, 9.0)
            reused.set()

    def consume():
        assert made.wait(TIMEOUT)
        cycle = [nest[0][0].pop()]
        cycle.append(cycle)
        gpu.delay()
        doubled = cycle[0] * 2
        del cycle
        dropped.set()
        assert reused.wait(TIMEOUT)
        return doubled

    with no_collection():
        threaded.push(make_and_reuse, ctx=GPU)
        assert values(push(threaded, consume, prop=DOWNLOAD).result(TIMEOUT)) == {2}
        threaded.wait_for_all(TIMEOUT)


def test_an_ops_own_temporaries_are_reused_at_once(engine, cupy):
    def addresses():
        return {cupy.ones(SIZE).data.ptr for _ in range(10)}

    assert len(push(engine, addresses).result(TIMEOUT)) == 1


@pytest.fixture
def limit(cupy):
    pool = cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield lambda size: pool.set_limit(pool.used_bytes() + size)
    pool.set_limit(0)


def test_a_loop_that_fits_sequentially_still_fits(engine, gpu, cupy, limit):
    gpu.fall_behind()
    limit(3 * 2**20 + 2**19)
    state, var = {"x": settled(cupy, 0, 2**17)}, engine.new_var()

    def step(state):
        gpu.delay()
        state["x"] = state["x"] + 1

    for _ in range(40):
        push(engine, step, state, writes=var)
    engine.wait_for_all(TIMEOUT)
    assert values(state["x"]) == {40}


def test_memory_that_a_sleeping_thread_allocated_is_freed_in_time(engine, cupy, limit):
    limit(2**20 + 2**19)
    arrays, var = [], engine.new_var()
    with no_collection(), ThreadPoolExecutor(1) as sleeper:
        sleeper.submit(lambda: arrays.append(settled(cupy, 0, 2**17))).result(TIMEOUT)
        push(engine, list.clear, arrays, writes=var)
        assert values(push(engine, cupy.ones, 2**17, writes=var).result(TIMEOUT)) == {1}


def test_idle_scratch_of_another_stream_is_freed_in_time(engine, cupy, limit):
    def use_scratch(op_ctx):
        op_ctx.requested[0].get_space(2**17)

    limit(2**20 + 2**19)
    engine.push(use_scratch, ctx=GPU, prop=UPLOAD, requests=de.ResourceRequest.TEMP_SPACE)
    engine.wait_for_all(TIMEOUT)
    assert values(push(engine, cupy.ones, 2**17).result(TIMEOUT)) == {1}


def test_memory_in_a_dead_cycle_is_freed_in_time(engine, cupy, limit):
    def leave_cycle():
        cycle = [cupy.ones(2**17)]
        cycle.append(cycle)

    limit(2**20 + 2**19)
    with no_collection():
        push(engine, leave_cycle, prop=UPLOAD).result(TIMEOUT)
        assert values(push(engine, cupy.ones, 2**17).result(TIMEOUT)) == {1}


def test_what_is_freed_for_a_starved_op_is_no_longer_read_by_it(engine, gpu, cupy, limit):
    def op(op_ctx):
        cycle = [cupy.ones(2**17)]
        cycle.append(cycle)
        with op_ctx.get_gpu_aux_stream() as aux:
            with aux.get_stream():
                gpu.delay()
                doubled = cycle[0] * 2
            del cycle
            cupy.full(2**17, 9.0)
        return doubled

    limit(2 * 2**20 + 2**19)
    with no_collection():
        assert values(engine.push(op, ctx=GPU).result(TIMEOUT)) == {2}


@pytest.mark.parametrize("stream", ["main", "aux"])
def test_temporaries_of_an_aux_block_are_freed_in_time(engine, cupy, limit, stream):
    def op(op_ctx):
        with in_aux_block(op_ctx, stream):
            for _ in range(4):
                cupy.ones(2**17)
            return cupy.ones(2**17)

    limit(2 * 2**20 + 2**19)
    assert values(engine.push(op, ctx=GPU).result(TIMEOUT)) == {1}


@pytest.mark.parametrize("stream", ["main", "aux"])
def test_a_starved_op_gives_up_what_it_dropped_once_read(threaded, gpu, cupy, limit, stream):
    nest = [[[]]]  # deeper than an op keeps what its function holds
    freed, reused = threading.Event(), threading.Event()

    def consume(op_ctx):
        with in_aux_block(op_ctx, stream):
            gpu.delay()
            doubled = nest[0][0].pop() * 2
            cupy.empty(2**17)
        freed.set()
        assert reused.wait(TIMEOUT)
        return doubled

    limit(2 * 2**20 + 2**19)
    push(threaded, lambda: nest[0][0].append(cupy.ones(2**17)), prop=UPLOAD).result(TIMEOUT)
    op = threaded.push(consume, ctx=GPU)
    assert freed.wait(TIMEOUT)
    launch(threaded, cupy.full, 2**17, 9.0, prop=UPLOAD)
    reused.set()
    assert values(op.result(TIMEOUT)) == {2}


def test_running_out_of_memory_fails_that_op_only(engine, cupy, limit):
    limit(2**20)
    with pytest.raises(cupy.cuda.memory.OutOfMemoryError):
        push(engine, cupy.empty, 2**20).result(TIMEOUT)
    assert values(push(engine, cupy.ones, 8).result(TIMEOUT)) == {1}


def test_scratch_is_on_the_device_and_not_shared_while_in_use(threaded, gpu, cupy):
    addresses = []

    def use(op_ctx, pause):
        pause()
        space = op_ctx.requested[0].get_space((2, 4), "f8")
        assert isinstance(space, cupy.ndarray)
        space.fill(1)
        addresses.append(space.data.ptr)

    options = {"ctx": GPU, "requests": de.ResourceRequest.TEMP_SPACE}
    with gpu.stalls() as stall:
        threaded.push(use, stall, **options)
        eventually(lambda: addresses)
        threaded.push(use, int, prop=UPLOAD, **options).result(TIMEOUT)
    threaded.wait_for_all(TIMEOUT)
    eventually(
        lambda: threaded.push(use, int, **options).result(TIMEOUT) or addresses[-1] in addresses[:2]
    )
    assert addresses[0] != addresses[1]


@pytest.mark.parametrize(
    "wrap",
    [lambda t: t, lambda t: functools.partial(Tensor.double, t), lambda t: lambda c, t=t: t(c)],
    ids=["callable", "partial", "default"],
)
def test_any_kind_of_function_may_rebind_what_it_holds(make_engine, gpu, cupy, wrap):
    engine = make_engine(gpu_streams=1)
    tensor = Tensor(engine, settled(cupy, 1, SIZE))
    with gpu.stalls() as stall:
        launch(engine, stall)
        op = engine.push(wrap(tensor), ctx=GPU)
        eventually(lambda: engine.describe().count("launched") == 2)
        scribble(cupy)
    op.result(TIMEOUT)
    assert values(tensor.array) == {2}


def test_pinned_memory_that_an_op_drops_lives_until_it_finishes(threaded, gpu, cupy):
    x, refs = settled(cupy, 0), []

    def upload():
        stall()
        refs.append(weakref.ref(de.empty(8, float, "cpu_pinned")))
        x.set(refs[0]())

    with gpu.stalls() as stall:
        launch(threaded, upload)
        assert refs[0]() is not None
    eventually(lambda: refs[0]() is None)


def test_an_op_waits_for_the_memory_of_a_running_one(threaded, cupy, limit):
    limit(2**20 + 2**19)
    holding = threading.Event()

    def hold():
        array = cupy.empty(2**17)
        holding.set()
        eventually(lambda: probes.is_short_of_gpu_memory(threaded))
        del array

    push(threaded, hold, prop=UPLOAD)
    assert holding.wait(TIMEOUT)
    assert push(threaded, lambda: cupy.empty(2**17).size).result(TIMEOUT) == 2**17


def test_a_result_may_be_collected_inside_a_threads_first_cuda_call(engine, cupy, monkeypatch):
    errors, cycles, usual = [], [], gc.get_threshold()
    monkeypatch.setattr(sys, "unraisablehook", errors.append)

    def drop_and_call(allocations):
        gc.collect(0)
        cycle = [cycles.pop()]
        cycle.append(cycle)
        del cycle
        gc.set_threshold(allocations)  # each value starts the collection at another point
        try:
            cupy.cuda.get_current_stream()
        finally:
            gc.set_threshold(*usual)

    for allocations in range(1, 20):
        push(engine, lambda: cycles.append(cupy.ones(SIZE))).result(TIMEOUT)
        thread = threading.Thread(target=drop_and_call, args=[allocations])
        thread.start()
        thread.join(TIMEOUT)
    assert errors == []
