"""A launch of a compiled graph is one op."""

import ctypes
import functools
import gc
import itertools
import threading
import time
import weakref
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar

import numpy as np
import pytest

import depengine as de
from tests.engine.compiled.kernels import assign, compiled, mix, native
from tests.support import (
    TIMEOUT,
    Boom,
    Gate,
    blocks_leaked,
    boom,
    eventually,
    held,
    needs_compiled,
    next_line,
    notes,
    nothing,
    occupied,
)

FOR_EVER = 10**15


@pytest.fixture(params=["python", "native"])
def step(request):
    return mix if request.param == "python" else native("mix")


def cells(count):
    return np.zeros((count, 1), np.uint64)


def endless(engine, step, data):
    """Start a launch that would never end, and return once it is under way."""
    graph = compiled(engine, lambda: [step(1, row[:0], row) for row in data])
    op = graph.launch(times=FOR_EVER)
    eventually(data.all)
    return op


def test_it_counts_as_one_op_and_is_ordered_as_one(engine, step):
    a, b, c = cells(3)
    graph = compiled(engine, lambda: (step(1, a, b), step(1, b, c)))
    with engine.activate(), held(engine, writes=a):
        assign(10, a[:0], a)
        pushed = engine.stats()["pushed"]
        op = graph.launch()
        assert engine.stats()["pushed"] == pushed + 1
        assign(0, c, a)
        assert op.state == "pending"
    engine.wait_for_all(TIMEOUT)
    assert (a, b, c) == (12, 11, 12)


def test_it_does_not_wait_for_the_gaps_between_its_views(engine, step):
    data = np.zeros((6, 6), np.uint64)
    graph = compiled(engine, lambda: [step(1, row[:0], row[1:-1]) for row in data[::2]])
    with held(engine, writes=[data[1::2], data[:, 0]]):
        graph.launch().result(TIMEOUT)
    assert data.sum() == 12


@needs_compiled
@pytest.mark.parametrize("workers", [2, 5])
def test_native_steps_run_at_once_on_all_workers(make_engine, workers):
    engine, arrived = make_engine(workers), ctypes.c_int64()
    meet, address = native("meet"), ctypes.addressof(arrived)
    graph = compiled(engine, lambda: [meet(address, workers, 0) for _ in range(workers)])
    for _ in range(20):
        arrived.value = 0
        graph.launch().result(TIMEOUT)
    assert engine.stats()["threads"] == workers


@needs_compiled
def test_python_steps_that_block_overlap(threaded):
    barrier = threading.Barrier(4, timeout=TIMEOUT)
    graph = compiled(threaded, lambda: [threaded.push(lambda _: barrier.wait()) for _ in range(4)])
    graph.launch(times=5).result(TIMEOUT)


@needs_compiled
def test_native_steps_run_while_another_thread_holds_the_gil(threaded):
    arrived, meet = ctypes.c_int64(), native("meet")
    address = ctypes.addressof(arrived)
    op = compiled(threaded, lambda: meet(address, 2, 0)).launch(times=1000)
    eventually(lambda: arrived.value == 1)
    # This call lets the first step go, and keeps the GIL until all the others have run.
    numbers = [ctypes.c_int64(number) for number in (address, 1001, 0)]
    args = (ctypes.c_void_p * 3)(*map(ctypes.addressof, numbers))
    ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(meet.__wrapped__._address)(args)
    op.result(TIMEOUT)


@needs_compiled
def test_there_is_no_barrier_between_repeats(threaded):
    counts, is_ahead = itertools.count(1), threading.Event()

    def pushes():
        threaded.push(lambda _: is_ahead.wait(TIMEOUT) or boom(None))
        threaded.push(lambda _: next(counts) == 3 and is_ahead.set())

    compiled(threaded, pushes).launch(times=3).result(2 * TIMEOUT)


@pytest.mark.parametrize("workers", [1, 3])
def test_other_ops_and_launches_get_workers_during_a_launch(make_engine, step, workers):
    engine, data = make_engine(workers), cells(1)
    first = endless(engine, step, cells(4))
    second = endless(engine, step, cells(4))
    assert engine.push(lambda _: 7).result(TIMEOUT) == 7
    compiled(engine, lambda: step(1, data[0][:0], data[0])).launch().result(TIMEOUT)
    assert "launched, and waiting for its steps" in engine.describe()
    first.cancel()
    second.cancel()


def test_a_failure_stops_it_and_fails_all_that_it_writes(engine, step):
    source, early, failing, late = cells(4)
    with engine.activate(), engine.capture() as graph:
        assign(1, source, early)
        site = next_line()
        step(de.param("salt", -3), early, failing)
        assign(1, failing, late)
    graph = graph.compile()
    with pytest.raises(de.EngineError, match="the result 3") as caught:
        graph.launch(times=5).result(TIMEOUT)
    assert f"raised by op 'mix' pushed at {site}" in notes(caught.value)
    assert late == 0
    engine.wait_for_var(source, TIMEOUT)
    for written in (early, failing, late):
        with pytest.raises(de.DependencyError, match="'mix' pushed at"):
            engine.wait_for_var(written, TIMEOUT)
    with pytest.raises(de.DependencyError):
        graph.launch(salt=1).result(TIMEOUT)
    engine.clear_failure(failing)  # The graph overwrites the other two before it reads them.
    graph.launch(salt=1).result(TIMEOUT)
    engine.wait_for_var(late, TIMEOUT)
    assert late == 3


@needs_compiled
def test_steps_that_fail_together_are_all_told_of(threaded, caplog):
    arrived, meet = ctypes.c_int64(), native("meet")
    graph = compiled(threaded, lambda: [meet(ctypes.addressof(arrived), 2, n) for n in (5, 6)])
    with pytest.raises(de.EngineError, match="the result 5"):
        graph.launch().result(TIMEOUT)
    threaded.wait_for_all(TIMEOUT)
    assert "the result 6" in caplog.text


def test_variables_are_read_written_and_healed(engine):
    read, written, overwritten, cleared = (engine.new_var() for _ in range(4))

    def pushes():
        engine.clear_failure(cleared)
        engine.push(nothing, reads=[read, cleared], writes=written, overwrites=overwritten)
        engine.push(nothing, writes=overwritten)

    graph = compiled(engine, pushes)
    assert engine.push(boom, writes=[overwritten, cleared]).exception(TIMEOUT)
    graph.launch().result(TIMEOUT)
    engine.fence(overwritten, cleared).result(TIMEOUT)
    assert (read.version, written.version) == (0, 1)
    engine.delete_var(read)
    with pytest.raises(ValueError, match="has been deleted"):
        graph.launch()


@pytest.mark.parametrize("workers", [1, 3])
def test_cancel_stops_it_and_fails_its_writes(make_engine, step, workers):
    engine, data = make_engine(workers), cells(4)
    op = endless(engine, step, data)
    assert not op.cancel()
    with pytest.raises(CancelledError):
        op.result(TIMEOUT)
    stopped_at = data.copy()
    with pytest.raises(de.DependencyError, match="cancelled"):
        engine.wait_for_var(data[2], TIMEOUT)
    assert (data == stopped_at).all()


def test_cancel_needs_no_worker(single, step):
    op = endless(single, step, cells(2))
    with occupied(single):
        assert not op.cancel()
        with pytest.raises(CancelledError):
            op.result(TIMEOUT)


def test_a_step_sees_the_cancel_and_the_graph_can_run_again(engine):
    ops, told, calls, gate = [], [], itertools.count(1), engine.new_var()

    def step(op_ctx):
        call = next(calls)
        op_ctx.on_cancel(lambda: told.append(call))
        if call == 3:
            ops[0].cancel()
            assert op_ctx.cancel_requested

    graph = compiled(engine, lambda: engine.push(step, reads=gate))
    with held(engine, writes=gate):
        ops.append(graph.launch(times=FOR_EVER))
    with pytest.raises(CancelledError):
        ops[0].result(TIMEOUT)
    graph.launch(times=2).result(TIMEOUT)
    assert (told, next(calls)) == ([3], 6)


def test_a_python_step_has_its_own_context(engine):
    seen, colour = [], ContextVar("colour")

    def step(op_ctx):
        space = op_ctx.requested[0].get_space(3)
        current = de.current_op()
        seen.append((current.is_train, str(op_ctx.run_ctx.ctx), space.shape, colour.get()))
        assert de.current_engine() is engine
        colour.set("changed")

    def pushes():
        colour.set("red")
        engine.push(step, is_train=True, ctx=de.cpu(1), requests=de.ResourceRequest.TEMP_SPACE)

    compiled(engine, pushes).launch(times=2).result(TIMEOUT)
    assert seen == [(True, str(de.cpu(1)), (3,), "red")] * 2


def test_results_reach_the_steps_of_their_own_repeat(engine):
    counts, seen = itertools.count(), []

    @de.task
    def collect(values, into: de.InOut):
        into.append(values)

    def pushes():
        number = engine.push(lambda _: next(counts))
        double = engine.push(lambda _, op: 2 * op.result(), number, reads=number)
        collect([number, {"double": double}, earlier], seen)

    earlier = engine.push(lambda _: "earlier")
    compiled(engine, pushes).launch(times=50).result(TIMEOUT)
    assert seen == [[n, {"double": 2 * n}, "earlier"] for n in range(50)]


@pytest.mark.parametrize("is_known", [False, True])
def test_a_step_reads_the_array_that_an_earlier_op_returned(make_engine, is_known):
    engine, (data, copy) = make_engine(mode="shuffle", seed=1), cells(2)
    source = engine.push(lambda _: data)
    if is_known:
        source.result(TIMEOUT)
    graph = compiled(engine, lambda: (mix(1, data[:0], data), mix(0, source, copy)))
    graph.launch(times=4).result(TIMEOUT)
    assert (data, copy) == (40, 142)


def test_a_step_can_push_and_wait(make_engine, mode):
    engine, seen = make_engine(1, mode=mode), []

    def step(op_ctx):
        seen.append(engine.push(lambda _: de.current_op().is_train).result(TIMEOUT))
        seen.append(de.current_op().is_train)
        if len(seen) == 2:
            with pytest.raises(de.DeadlockError):
                graph.launch().result(TIMEOUT)

    graph = compiled(engine, lambda: engine.push(step, is_train=True))
    graph.launch().result(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    assert seen == [False, True] * 2


def test_what_a_step_pushes_joins_the_group_of_the_launch(engine):
    graph = compiled(engine, lambda: engine.push(lambda _: engine.push(boom)))
    with pytest.raises(Boom), engine.group():
        graph.launch()


def test_a_task_still_cannot_write_what_it_only_reads(engine):
    data = cells(1)
    graph = compiled(engine, lambda: de.task(lambda out: out.fill(1))(data))
    with pytest.raises(ValueError, match="read-only") as caught:
        graph.launch().result(TIMEOUT)
    assert "mark what it changes" in notes(caught.value)


def test_check_mode_checks_each_step(make_engine):
    engine, data = make_engine(2, check=True), cells(1)

    def pushes():
        engine.push(nothing, writes=data)
        engine.push(lambda _: data.fill(1), reads=data, name="sneak")

    with pytest.raises(de.EngineError, match="of op 'sneak' is declared as only read"):
        compiled(engine, pushes).launch().result(TIMEOUT)


def test_serial_mode_keeps_the_order_and_shuffle_mode_follows_its_seed(make_engine):
    def order(**settings):
        engine, log = make_engine(**settings), []
        graph = compiled(
            engine, lambda: [engine.push(lambda _, n: log.append(n), n) for n in "abc"]
        )
        graph.launch(times=4).result(TIMEOUT)
        return "".join(log)

    assert order(mode="serial") == "abc" * 4
    assert order(mode="shuffle", seed=1) == order(mode="shuffle", seed=1)
    assert len({order(mode="shuffle", seed=seed) for seed in range(5)}) == 5


def test_async_steps_are_refused_by_name(engine):
    async def fetch(op_ctx):
        pass

    with pytest.raises(de.EngineError, match=r"step 'fetch' pushed at .* is async"):
        compiled(engine, lambda: engine.push(fetch))
    with pytest.raises(de.EngineError, match=r"step 'nothing' pushed at .* is async"):
        compiled(engine, lambda: engine.push_async(nothing))


def test_other_misuse(engine):
    graph = compiled(engine, lambda: engine.push(nothing))
    with engine.capture() as unready:
        with pytest.raises(de.EngineError, match="a launch cannot be captured"):
            graph.launch()
        with pytest.raises(de.EngineError, match="only after its capture has ended"):
            unready.compile()
    with pytest.raises(TypeError, match=r"graph\.compile"):
        de.CompiledGraph()
    engine.close()
    with pytest.raises(de.EngineError, match="closed"):
        graph.launch()


@needs_compiled
def test_describe(threaded):
    a, b, c = cells(3)

    def pushes():
        native("mix")(1, a, b)
        for _ in range(2):
            mix(1, b, c)
        threaded.push(nothing)

    counts, heading, task, pushed = compiled(threaded, pushes).describe().splitlines()
    assert counts == "4 step(s), and the longest chain has 3"
    assert heading == "3 step(s) take the GIL:"
    assert "'mix'" in task and "(2 steps): its function is not a numba function" in task
    assert "'nothing'" in pushed and "it is not a task" in pushed


def test_many_threads_launch_one_graph(engine, eager_switching):
    data, one = cells(2)
    one += 1

    @de.task
    def add(amount, into: de.InOut):
        into += amount

    def pushes():
        add(de.param("amount", 0), data)
        native("assign")(1, data[:0], one)

    graph = compiled(engine, pushes)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: graph.launch(times=2, amount=n).result(TIMEOUT), range(100)))
    assert data == 2 * sum(range(100))


def test_a_launch_keeps_its_graph_alive_and_then_lets_go(threaded, step):
    data, gate, total = np.ones(1000, np.uint64), Gate(), cells(1)[0]

    def pushes(data):
        threaded.push(gate, writes=data)
        step(0, data, total)

    op = compiled(threaded, lambda data=data: pushes(data)).launch()
    alive = weakref.ref(data)
    del data
    gc.collect()
    gate.open()
    op.result(TIMEOUT)
    assert total == 1000
    eventually(lambda: alive() is None)


def test_a_graph_in_a_cycle_with_its_data_is_collected(engine):
    class Model:
        def step(self, op_ctx):
            pass

    model = Model()
    model.graph = compiled(engine, lambda step=model.step: engine.push(step))
    model.graph.launch().result(TIMEOUT)
    alive = weakref.ref(model)
    del model
    eventually(lambda: gc.collect() is not None and alive() is None)


def test_nothing_leaks(make_engine, step):
    engine, data = make_engine(2), cells(40)

    def pushes():
        for row in data:
            step(1, data, row)

    def compile_and_launch():
        compiled(engine, pushes).launch().result(TIMEOUT)
        gc.collect(0)

    graph = compiled(engine, lambda: step(1, data[0], data[1]))
    assert blocks_leaked(lambda: graph.launch(times=2).result(TIMEOUT), batch=20) < 0.3
    assert blocks_leaked(compile_and_launch, batches=5, batch=3) < 10


def protected_memory(tmp_path):
    np.save(tmp_path / "data.npy", np.zeros(4, np.uint64))
    yield np.load(tmp_path / "data.npy", mmap_mode="r")
    yield np.broadcast_to(np.zeros(1, np.uint64), 4)
    yield np.frombuffer(bytes(32), np.uint64)
    yield memoryview(bytes(32)).cast("Q")
    yield bytes(32)


def test_a_kernel_is_not_given_read_only_memory_to_write(engine, tmp_path):
    assign, source = native("assign"), np.ones(1, np.uint64)
    for target in protected_memory(tmp_path):
        graph = compiled(engine, functools.partial(assign, 1, source, target))
        with engine.activate():
            for push in (functools.partial(assign, 1, source, target), graph.launch):
                with pytest.raises(ValueError, match="argument 2 is declared as written"):
                    push().result(TIMEOUT)
        assert not any(target)


def test_a_kernel_must_be_given_the_arguments_that_it_writes(engine):
    with (
        engine.activate(),
        pytest.raises(TypeError, match="writes argument 2, but is given only 2"),
    ):
        native("mix")(1, np.zeros(1, np.uint64))


def test_later_ops_do_not_starve_a_launch(single):
    order = []

    def use_up_a_turn(op_ctx, name):
        time.sleep(0.002)
        order.append(name)

    graph = compiled(single, lambda: single.push(use_up_a_turn, "step"))
    with occupied(single):
        graph.launch(times=5)
        for _ in range(20):
            single.push(use_up_a_turn, "op")
    single.fence().result(TIMEOUT)
    assert order[-1] == "op"
    assert order.index("op") < len(order) - order[::-1].index("step")
