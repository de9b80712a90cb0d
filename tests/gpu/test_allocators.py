"""The engine with CuPy's real pool, its other allocators and a second device."""

import gc
import threading

import pytest

import depengine as de
from tests.gpu.real import needs_counter, needs_cupy
from tests.gpu.support import GPU, need_two_gpus, push, run_gpu_script, settled, values
from tests.support import TIMEOUT, no_collection

pytestmark = needs_cupy


@pytest.fixture
def pool(cupy):
    gc.collect()
    usual, pool = cupy.cuda.get_allocator(), cupy.get_default_memory_pool()
    pool.free_all_blocks()
    yield pool
    pool.set_limit(0)
    cupy.cuda.set_allocator(usual)


@pytest.mark.parametrize("made_on", ["aux", "main", "own"])
@pytest.mark.parametrize("dropped", ["inside", "after", "by the next op"])
def test_malloc_async_frees_after_the_last_reader(make_engine, gpu, cupy, pool, made_on, dropped):
    engine, nest = make_engine(gpu_streams=1), [[[]]]
    own, queued = cupy.cuda.Stream(non_blocking=True), threading.Event()
    cupy.cuda.set_allocator(cupy.cuda.malloc_async)

    def read():
        stall()
        doubled = nest[0][0].pop() * 2
        queued.set()
        return doubled

    def make(op_ctx):
        with op_ctx.get_gpu_aux_stream() as aux:
            with {"aux": aux.get_stream(), "main": op_ctx.get_stream(), "own": own}[made_on]:
                nest[0][0].append(settled(cupy, 1))
            if dropped == "inside":
                with op_ctx.get_stream() if made_on == "aux" else aux.get_stream():
                    return read()
        return read() if dropped == "after" else None

    var = engine.new_var()
    with gpu.stalls() as stall:
        op = engine.push(make, ctx=GPU, writes=var)
        if dropped == "by the next op":
            op = push(engine, read, writes=var)
        assert queued.wait(TIMEOUT)
    assert values(op.result(TIMEOUT)) == {2}


@pytest.mark.parametrize("streams", [1, 2, 4])
def test_small_results_pin_no_large_blocks(make_engine, cupy, pool, streams):
    engine = make_engine(gpu_streams=streams)
    pool.set_limit(pool.total_bytes() + 5 * 2**20)
    ops = [push(engine, lambda i: cupy.full(2**18, float(i))[:4].sum() + 1, i) for i in range(8)]
    assert [float(op.result(TIMEOUT)) for op in ops] == [4 * i + 1 for i in range(8)]


def test_running_out_of_memory_names_the_remedy(engine, cupy, pool):
    pool.set_limit(2**20)
    error = push(engine, cupy.empty, 2**20).exception(TIMEOUT)
    assert isinstance(error, MemoryError) and "gpu_streams" in " ".join(error.__notes__)


def test_later_engines_do_not_grow_the_pool(cupy, pool):
    sizes = []
    for _ in range(5):
        with de.Engine(gpu_streams=1) as engine:
            push(engine, lambda: cupy.ones(2**18).size + cupy.ones(8).size)
        sizes.append(pool.total_bytes())
    assert max(sizes) == sizes[0]


def test_running_ahead_near_the_limit_runs_no_collection(make_engine, gpu, cupy, pool):
    engine, state, collections = make_engine(gpu_streams=1), {"x": settled(cupy, 0, 2**17)}, []
    pool.set_limit(pool.total_bytes() + 3 * 2**20)
    var = engine.new_var()

    def step(state):
        gpu.delay()
        state["x"] = state["x"] + 1

    with no_collection():
        gc.callbacks.append(lambda phase, info: collections.append(phase))
        try:
            for _ in range(30):
                push(engine, step, state, writes=var)
            engine.wait_for_all(TIMEOUT)
        finally:
            gc.callbacks.pop()
    pool.set_limit(0)
    assert values(state["x"]) == {30}
    assert len(collections) <= 4  # A start and a stop each, for what a watcher has yet to drop.


@needs_counter  # Only the stand-in's memory can be made small.
def test_running_ahead_on_a_full_device_seldom_runs_a_collection(monkeypatch):
    monkeypatch.setenv("HOSTCUDA_MEMORY_MB", "4")
    result = run_gpu_script("""
        import gc
        state, collections = {"x": gpu.cupy.zeros(2**17)}, []
        def step(op_ctx, state):
            for _ in range(10):
                gpu.delay()
            state["x"] = state["x"] + 1
        gc.disable()
        gc.callbacks.append(lambda phase, info: phase == "start" and collections.append(1))
        with de.Engine(gpu_streams=1) as engine:
            var = engine.new_var()
            for _ in range(40):
                engine.push(step, state, writes=var, ctx="gpu")
        print(state["x"].get()[0], len(collections) <= 3)
    """)
    assert result.stdout == "40.0 True\n"


@needs_counter
def test_compiling_a_cuda_graph_waits_for_memory(monkeypatch):
    monkeypatch.setenv("HOSTCUDA_MEMORY_MB", "7")  # Three arrays fit.
    result = run_gpu_script("""
        import gc, threading
        from tests.gpu.cuda_graphs import add, compile_calls
        cupy, size = gpu.cupy, 2**18
        x, double = cupy.ones(size), de.task(lambda x: x * 2)
        gc.disable()

        def triple():
            return compile_calls(engine, lambda: add(x, double(x))).launch()

        def leave_cycle(op_ctx):
            cycle = [cupy.empty(2 * size)]
            cycle.append(cycle)

        def use_scratch(op_ctx):
            op_ctx.requested[0].get_space(2 * size)

        with de.Engine() as engine:
            for hold in (leave_cycle, use_scratch):
                engine.push(hold, ctx="gpu", requests=de.ResourceRequest.TEMP_SPACE)
                engine.wait_for_all()
                triple().result()
                engine.wait_for_all()
            for _ in range(4):  # Each pool lives until its launch has finished.
                triple()
            engine.wait_for_all()

            go, done = threading.Event(), threading.Event()
            op = engine.push(lambda op_ctx: go.wait() and leave_cycle(op_ctx), ctx="gpu")
            op.add_done_callback(lambda op: (triple(), done.set()))  # It runs on the watcher.
            go.set()
            done.wait()
        print(x.get()[0])
    """)
    assert result.stdout == f"{3.0**7}\n"


def test_managed_memory_keeps_its_methods(engine, cupy, pool):
    cupy.cuda.set_allocator(cupy.cuda.MemoryPool(cupy.cuda.malloc_managed).malloc)
    memory = push(engine, cupy.empty, 8).result(TIMEOUT).data.mem
    assert memory.identity == "ManagedMemory"
    assert memory.prefetch.__self__.ptr == memory.advise.__self__.ptr == memory.ptr


def test_pushing_to_the_second_gpu_never_selects_the_first(threaded, cupy, monkeypatch):
    need_two_gpus()
    restored = []

    class Spy(cupy.cuda.Device):
        def __exit__(self, *exc_info):
            super().__exit__(*exc_info)
            restored.append(cupy.cuda.runtime.getDevice())

    monkeypatch.setattr(cupy.cuda, "Device", Spy)
    assert push(threaded, lambda: cupy.ones(8).device.id, ctx="gpu:1").result(TIMEOUT) == 1
    push(threaded, cupy.ones, 8, ctx="gpu:1").result(TIMEOUT)
    assert 0 not in restored and cupy.cuda.runtime.getDevice() == 0
