"""Compiling and launching CUDA graphs."""

import gc
import re
import runpy
import sys
import threading
import weakref
from concurrent.futures import CancelledError
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests import traces
from tests.gpu.cuda_graphs import add, compile_calls, first
from tests.gpu.real import needs_counter, needs_cupy
from tests.gpu.support import GPU, launch, push, settled
from tests.operators.test_stateful import Split
from tests.support import (
    TIMEOUT,
    Boom,
    boom,
    eventually,
    in_thread,
    no_collection,
    nothing,
    occupied,
    run,
    started,
)

pytestmark = needs_cupy
ROOT = Path(__file__).parents[2]


@de.task
def grow(x: de.InOut):
    x += (x + 1) * 2


def figure(compiled, pattern):
    return int(re.search(pattern, compiled.describe())[1].replace(",", ""))


def pool_bytes(compiled):
    return figure(compiled, r"([\d,]+) bytes")


def test_functions_run_once_in_compile_and_change_nothing(engine, cupy):
    x, calls = settled(cupy, 1), []

    def step(op_ctx):
        assert op_ctx.get_stream() is cupy.cuda.get_current_stream()
        calls.append((op_ctx.run_ctx.ctx, op_ctx.is_train, de.current_op().need_grad))
        add(x, 2.0)

    task = de.task(lambda x: step(de.current_op()), writes="x")
    compiled = compile_calls(
        engine,
        lambda: (
            engine.push(lambda op_ctx: calls.append(op_ctx.is_train), is_train=1),
            task(x),
        ),
    )
    assert first(x) == 1
    compiled.launch(times=3)
    compiled.launch().result(TIMEOUT)
    assert (first(x), calls) == (9, [True, (GPU, False, False)])


@needs_counter
def test_the_cuda_calls_of_a_launch_do_not_depend_on_the_size(make_engine, cupy):
    engine = make_engine(mode="serial")  # No call then depends on timing.
    count = runpy.run_path(str(ROOT / "benchmarks/cuda_calls.py"))["calls_so_far"]

    def calls_for(steps):
        rows, dt = cupy.zeros((steps, 4)), de.param("dt", 1.0)
        compiled = compile_calls(engine, lambda: [(add(row, dt), grow(row)) for row in rows])
        compiled.launch().result(TIMEOUT)
        cupy.cuda.Device().synchronize()
        with no_collection():
            before = count()
            compiled.launch(dt=2.0).result(TIMEOUT)
            calls = count() - before
        assert rows.get().min() == 23
        return calls

    small = calls_for(1)
    assert small["cudaGraphLaunch"] == 1 and small == calls_for(10) == calls_for(200)


def test_launches_in_flight_keep_their_own_values(threaded, gpu, cupy):
    names = {"flag": False, "n": 1, "f": 1.0, "z": 1j}
    log = {name: cupy.zeros(3, type(value)) for name, value in names.items()}

    @de.task
    def note(row: de.InOut, value):
        assert isinstance(value, cupy.ndarray) and (value.shape, value.dtype) == ((), row.dtype)
        row[:-1] = row[1:].copy()
        row[-1] = value

    compiled = compile_calls(
        threaded, lambda: [note(log[name], de.param(name, names[name])) for name in names]
    )
    compiled.launch().result(TIMEOUT)
    with gpu.stalls() as stall:
        launch(threaded, stall, writes=list(log.values()))
        compiled.launch(flag=True, n=-(2**63), f=-0.0, z=2 - 3j)
        compiled.launch()
        last = compiled.launch(flag=1, n=2**62 + 1, f=3, z=0)
        eventually(lambda: last.state == "running")
    threaded.wait_for_all(TIMEOUT)
    assert {name: row.get().tolist() for name, row in log.items()} == {
        "flag": [True, False, True],
        "n": [-(2**63), 1, 2**62 + 1],
        "f": [0, 1, 3],
        "z": [2 - 3j, 1j, 0],
    }
    assert np.signbit(first(log["f"]))
    with pytest.raises(OverflowError, match="n does not fit in 64 bits"):
        compiled.launch(n=2**63)


def test_an_augmented_assignment_leaves_a_parameter_as_it_was(threaded, cupy):
    x, axpy = settled(cupy, 0), cupy.ElementwiseKernel("T a", "T y", "y += a", "add_parameter")

    @de.task
    def step(x: de.InOut, n, dt):
        assert {type(one) for one in (x * dt, dt * 2, dt[None], dt.copy())} == {cupy.ndarray}
        axpy(dt, x)
        n /= 2
        dt **= 2
        dt += n
        x += dt

    n, dt = de.param("n", 1), de.param("dt", 3.0)
    compiled = compile_calls(threaded, lambda: (step(x, n, dt), step(x, n, dt)))
    compiled.launch(times=2).result(TIMEOUT)
    assert first(x) == 4 * (3 + 9.5)


def test_independent_steps_are_branches_that_share_no_temporaries(threaded, cupy):
    rows, blocks = cupy.zeros((3, 4)), [set(), set(), set()]

    @de.task
    def step(index, row: de.InOut):
        temporary = row + 1
        blocks[index].add(temporary.data.ptr)
        row += temporary

    compiled = compile_calls(threaded, lambda: [step(at % 3, rows[at % 3]) for at in range(12)])
    assert [len(one) for one in blocks] == [1, 1, 1] and len(set.union(*blocks)) == 3
    assert compiled.describe().splitlines() == [
        "12 step(s), and the longest chain has 4",
        "no step takes the GIL: they form one CUDA graph on gpu(0)",
        "it has 3 branch(es), and its pool has 1,536 bytes",
    ]
    compiled.launch().result(TIMEOUT)
    assert (rows.get() == 15).all()


def test_a_result_is_not_reused_while_another_branch_reads_it(threaded, cupy):
    (x, y, z), blocks = cupy.zeros((3, 4)), []

    @de.task
    def make(x):
        made = x + 1
        blocks.append(made.data.ptr)
        return made

    def calls():
        shared = make(x)
        add(y, shared), add(z, shared)
        make(z)  # It follows only one of the two readers.
        add(z, y)
        make(z), make(z)

    compile_calls(threaded, calls)
    assert blocks[0] != blocks[1] and blocks[0] in blocks[2:]


def test_the_pool_does_not_grow_with_the_length_of_chains(threaded, cupy):
    rows, following = cupy.zeros((2, 4)), de.task(lambda x: (x + 1) + 1)

    def chains(length):
        values = list(rows)
        for _ in range(length):
            values = [following(value) for value in values]
        for row, value in zip(rows, values, strict=True):
            add(row, value)

    with no_collection():
        short, long = (compile_calls(threaded, lambda n=n: chains(n)) for n in (5, 50))
    assert pool_bytes(short) == pool_bytes(long)
    long.launch().result(TIMEOUT)
    assert (rows.get() == 100).all()


def test_memory_lives_through_a_launch_and_is_freed_after_it(threaded, gpu, cupy):
    total, megabytes = settled(cupy, 0), 16 * 2**20

    def free_memory():
        return cupy.cuda.runtime.memGetInfo()[0]

    @de.task
    def step(x, total: de.InOut):
        big = cupy.empty(megabytes // 8)
        big[:8] = x
        total += big[:8]

    x = settled(cupy, 2)
    compiled = compile_calls(threaded, lambda x=x: step(x, total))
    compiled.launch().result(TIMEOUT)
    alive = weakref.ref(x)
    with no_collection():
        before = free_memory()
        with gpu.stalls() as stall:
            launch(threaded, stall, writes=[total])
            op = compiled.launch()
            del compiled, x
            eventually(lambda: op.state == "running")
            assert alive() is not None and free_memory() <= before
        op.result(TIMEOUT)
        eventually(lambda: alive() is None and free_memory() >= before + megabytes)
    assert first(total) == 4


def test_an_array_left_in_an_object_is_a_target_and_outlives_the_graph(threaded, gpu, cupy):
    x, seen, holder = settled(cupy, 1), settled(cupy, 0), SimpleNamespace()

    @de.task
    def store(x, k, holder: de.InOut):
        holder.y = x * k

    compiled = compile_calls(threaded, lambda: store(x, de.param("k", 2.0), holder))
    compiled.launch().result(TIMEOUT)
    with gpu.stalls() as stall:
        y, prop = holder.y, de.FnProperty.PRIORITIZED
        launch(threaded, lambda: (stall(), cupy.copyto(seen, y)), reads=[y], prop=prop)
        op = compiled.launch(k=3.0)
        with pytest.raises(TimeoutError):
            op.result(0.1)
    threaded.wait_for_all(TIMEOUT)
    del compiled
    gc.collect()
    assert (first(seen), first(holder.y)) == (2, 3)


def test_compiling_beside_running_ops(threaded, gpu, cupy):
    x, y = settled(cupy, 0), settled(cupy, 0)
    inside, resume = threading.Event(), threading.Event()

    @de.task
    def pausing(x: de.InOut):
        x += x + 1
        inside.set()
        assert resume.wait(TIMEOUT)
        x += x + 1

    with occupied(threaded, writes=[x]):
        with in_thread(compile_calls, threaded, lambda: pausing(x)) as compiling:
            assert inside.wait(TIMEOUT)
            with threaded.activate():
                grow(y), grow(y)
            threaded.wait_for_var(y, TIMEOUT)
            other = compile_calls(threaded, lambda: grow(y))
            other.launch().result(TIMEOUT)
            del other
            assert (first(x), first(y + 0)) == (0, 26)
            resume.set()
        op = compiling.result().launch()
        assert op.state == "pending"
    op.result(TIMEOUT)
    assert first(x) == 3


def test_an_array_of_an_earlier_op_may_be_dropped_during_the_capture(threaded, cupy):
    x = settled(cupy, 0)
    arrays = [push(threaded, lambda: x + 1).result(TIMEOUT)]
    threaded.wait_for_all(TIMEOUT)
    compiled = compile_calls(
        threaded, lambda: (add(x, 1.0), push(threaded, lambda: arrays.clear()), add(x, 1.0))
    )
    compiled.launch().result(TIMEOUT)
    assert first(x) == 2


def test_pending_ops_from_outside_are_inputs(engine, cupy):
    x = settled(cupy, 1)
    with engine.activate():
        doubled = de.task(lambda x: x * 2)(x)
        undeclared = push(engine, lambda: 10.0)
        compiled = compile_calls(
            engine,
            lambda: (
                add(x, doubled),
                push(engine, lambda: x.__iadd__(undeclared.result()), writes=[x]),
            ),
        )
        compiled.launch()
        add(doubled, 1.0)
        compiled.launch().result(TIMEOUT)
    assert first(x) == 26


def test_a_training_step_on_tensors(engine, cupy):
    def train(weights, x):
        with ops.record(is_train=False):
            error = ops.dropout(x) * weights - 1.0
            loss = ops.sum(error * error)
        loss.backward()
        weights -= weights.grad * 0.125
        return loss

    found = {}
    for ctx in ("cpu", "gpu"):
        with engine.activate():
            weights, x = ops.zeros(4, ctx=ctx), ops.ones(4, ctx=ctx)
            weights.attach_grad()
            with engine.capture() as graph:
                loss = train(weights, x)
            graph.compile(cuda_graph=ctx == "gpu").launch(times=3)
            found[ctx] = weights.numpy().tolist(), float(loss)
    assert found["gpu"] == found["cpu"] == ([1 - 0.75**3] * 4, 4 * 0.75**4)


def test_later_draws_are_those_that_follow_the_separate_steps(make_engine, cupy):
    draws = []
    for is_compiled in (False, True):
        engine = make_engine(seed=1)
        with engine.activate():
            x = ops.ones(4, ctx=GPU)
            with engine.capture() as graph:
                ops.dropout(x)
            (graph.compile(cuda_graph=True) if is_compiled else graph).launch(times=3)
        request = de.ResourceRequest.RANDOM
        draw = engine.push(
            lambda op_ctx: op_ctx.requested[0].get_random().random(), requests=request
        )
        draws.append(draw.result(TIMEOUT))
    assert draws[0] == draws[1]


def test_a_failed_input_skips_the_launch_and_fails_its_writes(engine, cupy):
    x, y = settled(cupy, 1), settled(cupy, 0)
    compiled = compile_calls(engine, lambda: add(y, x))
    engine.push(boom, writes=[x])
    op = compiled.launch()
    with pytest.raises(Boom):
        engine.wait_for_var(y, TIMEOUT)
    assert (op.state, first(y)) == ("skipped", 0)
    clearing = compile_calls(engine, lambda: (engine.clear_failure(x, y), add(y, x)))
    clearing.launch()
    compiled.launch().result(TIMEOUT)
    assert first(y) == 2


def test_cancelling_a_group_cancels_a_pending_launch(threaded, cupy):
    x = settled(cupy, 0)
    compiled = compile_calls(threaded, lambda: add(x, 1.0))
    with occupied(threaded, writes=[x], ctx="cpu"), threaded.group() as group:
        op = compiled.launch()
        group.cancel()
    threaded.wait_for_all(TIMEOUT)
    assert (op.state, first(x)) == ("cancelled", 0)


@pytest.mark.parametrize("behind_another", [False, True])
def test_cancelling_stops_a_launch_between_repeats(threaded, cupy, behind_another):
    x = settled(cupy, 0)
    compiled = compile_calls(threaded, lambda: add(x, 1.0))
    if behind_another:
        compiled.launch(times=50)
    op = compiled.launch(times=2**60)
    later = compiled.launch()
    eventually(lambda: op.state == "running")
    assert not op.cancel()
    with pytest.raises(CancelledError):
        op.result(TIMEOUT)
    threaded.wait_for_all(TIMEOUT)
    assert (op.state, later.state) == ("cancelled", "skipped")
    threaded.clear_failure(x)
    stopped_at = first(x)
    compiled.launch(times=200).result(TIMEOUT)
    assert first(x) == stopped_at + 200


def test_a_trace_shows_a_launch_as_one_gpu_op(engine, cupy, file):
    x = settled(cupy, 0)
    with engine.trace(file):
        compiled = compile_calls(engine, lambda: (add(x, 1.0), add(x, 1.0)))
        compiled.launch()
        push(engine, lambda: x + 1, reads=[x], name="next").result(TIMEOUT)
    found = traces.ops(file)
    assert set(found) == {"launch", "next"}
    assert "gpu(0)" in traces.track_names(file)[found["launch"]["tid"]]
    assert [edge[:3] for edge in traces.edges(file)] == [("launch", "next", "RAW")]


def test_check_mode_finds_an_undeclared_write(make_engine, cupy):
    engine, x, y = make_engine(check=True), settled(cupy, 0), settled(cupy, 1)
    compile_calls(engine, lambda: (grow(x), add(x, y))).launch().result(TIMEOUT)
    assert first(x) == 3
    wrong = compile_calls(engine, lambda: de.task(lambda y: y.fill(5))(y))
    with pytest.raises(de.EngineError, match=r"argument 'y' .* declared as only read"):
        wrong.launch().result(TIMEOUT)


def test_graphs_without_work(engine):
    empty = compile_calls(engine, lambda: None)
    idle = compile_calls(engine, lambda: engine.push(nothing))
    assert [one.launch(times=2).result(TIMEOUT) for one in (empty, idle)] == [None, None]
    assert [figure(one, r"(\d+) step") for one in (empty, idle)] == [0, 1]


def test_a_graph_on_the_last_gpu(threaded, cupy):
    last = de.num_gpus() - 1
    with cupy.cuda.Device(last):
        x = settled(cupy, 0)
    with threaded.activate(), threaded.capture() as graph:
        add(x, de.param("k", 1.0)), grow(x)
    graph.compile(cuda_graph=True).launch(k=2.0).result(TIMEOUT)
    assert (first(x), cupy.cuda.Device().id) == (8, 0)


def test_the_benchmark_runs():
    output = run([sys.executable, str(ROOT / "benchmarks/gpu.py"), "--tiny"]).stdout
    rows = re.findall(r"^(\w+)(?: +\d+\.\d+){5}$", output, re.MULTILINE)
    assert {"SmallKernels", "Dropout", "GraphChain", "GraphBranches"} <= set(rows)


def test_a_step_may_wait_for_a_running_op_and_delete_a_variable(threaded, cupy):
    x, var = settled(cupy, 0), threaded.new_var()
    pending, op_ctx = started(threaded)

    def step():
        with pytest.raises(TimeoutError):
            pending.result(0.01)
        op_ctx.async_on_complete(result=4.0)
        x.fill(pending.result(TIMEOUT))
        threaded.delete_var(var)

    compile_calls(threaded, lambda: push(threaded, step, writes=[x])).launch().result(TIMEOUT)
    assert first(x) == 4


def test_an_op_may_compile_and_launch(engine, cupy):
    x, stream = settled(cupy, 0), cupy.cuda.get_current_stream
    with engine.activate(), engine.capture() as graph:
        grow(x)

    def compiling(op_ctx):
        graph.compile(cuda_graph=True).launch()
        assert stream() is op_ctx.get_stream() and de.current_op().get_stream() is stream()

    engine.push(compiling, ctx=GPU).result(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert first(x) == 2


def test_compiling_and_dropping_leave_the_hosts_own_capture_alone(threaded, cupy):
    x, y, stream = settled(cupy, 0), settled(cupy, 0), cupy.cuda.Stream(non_blocking=True)
    with threaded.activate(), threaded.capture() as graph:
        grow(x), add(x, de.param("k", 1.0))
    with stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            y += 1
            graph.compile(cuda_graph=True)
            y += 1
        finally:
            own = stream.end_capture()
        own.launch()
        assert (first(x), first(y)) == (0, 2)


def test_a_stateful_operator(threaded, cupy):
    with threaded.activate():
        split, found = Split.create(), []
        a, b = ops.tensor([1.0, 2.0], GPU), ops.tensor([3.0, 4.0], GPU)
        expected = [one.numpy().tolist() for one in split(a, b)]
        compile_calls(threaded, lambda: found.extend(split(a, b))).launch(times=2)
        assert [one.numpy().tolist() for one in found] == expected
