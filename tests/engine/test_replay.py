import contextvars
import gc
import weakref

import numpy as np
import pytest
import trio

import depengine as de
from depengine import operators as ops
from tests import probes, traces
from tests.engine.replays import check_launches
from tests.support import (
    TIMEOUT,
    Boom,
    Gate,
    boom,
    held,
    in_thread,
    next_line,
    notes,
    nothing,
    occupied,
)


def captured(engine, fn=nothing, *args, **options):
    with engine.capture() as graph:
        engine.push(fn, *args, **options)
    return graph


@pytest.mark.parametrize("block", range(4))
def test_launches_equal_the_same_pushes_by_hand(mode, block, eager_switching):
    for seed in range(40 * block, 40 * block + 40):
        check_launches(seed, mode)


def test_a_capture_runs_nothing_and_each_launch_runs_it_all(engine):
    var, log = engine.new_var(), []
    with engine.capture() as graph:
        for number in range(3):
            engine.push(lambda op_ctx, number: log.append(number), number, writes=var)
    engine.wait_for_all(TIMEOUT)
    assert (log, repr(graph)) == ([], "<Graph of 3 op(s)>")
    graph.launch()
    assert graph.launch().result(TIMEOUT) is None
    assert (log, var.version) == ([0, 1, 2, 0, 1, 2], 6)


def test_an_empty_graph_finishes_at_once(engine):
    with engine.capture() as graph:
        pass
    assert graph.launch().done()


def test_launches_overlap_where_their_variables_allow(threaded):
    gates = [Gate(), Gate()]
    taken = iter(gates)
    graph = captured(threaded, lambda op_ctx: next(taken)(), reads=threaded.new_var())
    launches = [graph.launch(), graph.launch()]
    for gate in gates:
        gate.wait_until_entered()
    assert not any(launch.done() for launch in launches)
    for gate in gates:
        gate.open()


def test_a_launch_raises_the_failure_of_any_of_its_ops_with_its_site(engine):
    with engine.capture() as graph:
        site = next_line()
        engine.push(boom)
        engine.push(nothing)
    for _ in range(2):
        with pytest.raises(Boom) as caught:
            graph.launch().result(TIMEOUT)
        assert site in notes(caught.value)


def test_a_launch_is_a_target_and_can_be_cancelled(engine):
    var, log = engine.new_var(), []
    graph = captured(engine, lambda op_ctx: log.append("ran"), reads=var)
    with held(engine, writes=var):
        first, second = graph.launch(), graph.launch()
        assert second.cancel() and second.state == "cancelled"
        after = engine.push(lambda op_ctx: list(log), reads=first)
    assert after.result(TIMEOUT) == ["ran"]
    engine.wait_for_all(TIMEOUT)
    assert log == ["ran"]


def test_cancelling_a_launch_that_has_started_stops_the_rest(threaded):
    var, gate = threaded.new_var(), Gate()
    with threaded.capture() as graph:
        threaded.push(gate, writes=var)
        threaded.push(boom, writes=var)
    launch = graph.launch()
    gate.wait_until_entered()
    assert not launch.cancel()
    gate.open()
    with pytest.raises(de.DependencyError, match="cancelled"):
        launch.result(TIMEOUT)


def test_a_captured_op_serves_only_its_own_capture(engine):
    with engine.capture() as graph:
        op = engine.push(lambda op_ctx: 21)
        log = []
        engine.push(lambda op_ctx, given: log.append(given[0].result()), [op], reads=op)
        with pytest.raises(de.EngineError, match="was captured"):
            op.result()

    def in_another_capture():
        captured(engine, nothing, op)

    for misuse in (
        op.result,
        op.cancel,
        op.as_future,
        in_another_capture,
        lambda: captured(engine, reads=op),
        lambda: engine.push(nothing, reads=op),
        lambda: engine.wait_for_var(op),
        lambda: next(op.__await__()),
    ):
        with pytest.raises(de.EngineError, match="was captured"):
            misuse()
    graph.launch().result(TIMEOUT)
    assert log == [21]


def test_what_cannot_be_captured_is_refused(engine):
    var, other = engine.new_var(), captured(engine)
    with engine.capture() as graph:
        for call, reason in (
            (engine.wait_for_all, "a wait or fence"),
            (lambda: engine.fence(var), "a wait or fence"),
            (engine.clear_failure, "without targets"),
            (lambda: (engine.push(nothing, reads=var), engine.delete_var(var)), "only once"),
            (lambda: engine.seed(1), "seed"),
            (lambda: captured(engine), "nested"),
            (other.launch, "a launch cannot be captured"),
            (graph.launch, "only after its capture"),
        ):
            with pytest.raises(de.EngineError, match=reason):
                call()
    with pytest.raises(Boom), engine.capture() as broken:
        raise Boom
    with pytest.raises(de.EngineError, match="ended well"):
        broken.launch()
    assert engine.push(lambda op_ctx: 1).result(TIMEOUT) == 1


def test_a_refused_launch_pushes_nothing(engine):
    var = engine.new_var("gone")
    with engine.capture() as graph:
        engine.push(boom)
        engine.push(nothing, writes=var)
    engine.delete_var(var)
    with pytest.raises(ValueError, match="'gone' has been deleted"):
        graph.launch()
    engine.close()
    with pytest.raises(de.EngineError, match="closed"):
        graph.launch()


def test_finalisers_and_other_tasks_push_for_real(engine):
    log, var = [], engine.new_var()

    class Buffer:
        def __del__(self):
            engine.push(lambda op_ctx: log.append("freed"))

    async def child():
        engine.push(lambda op_ctx: log.append("child"))

    async def capture():
        with engine.capture() as graph:
            buffer = Buffer()
            buffer.cycle = buffer
            del buffer
            gc.collect()
            engine.delete_var(var, lambda op_ctx: log.append("deleted"))
            async with trio.open_nursery() as nursery:
                nursery.start_soon(child)
            engine.push(nothing)
        return graph

    assert repr(trio.run(capture)) == "<Graph of 1 op(s)>"
    engine.wait_for_all(TIMEOUT)
    assert sorted(log) == ["child", "deleted", "freed"]


def test_a_capture_goes_on_when_a_collection_callback_is_removed_in_mid_collection(engine):
    def leave(phase, details):
        if phase == "stop":
            gc.callbacks.remove(leave)

    gc.disable()
    try:
        gc.callbacks.append(leave)
        with engine.capture() as graph:
            gc.collect()
            engine.push(nothing)
    finally:
        gc.enable()
    assert repr(graph) == "<Graph of 1 op(s)>"


def test_a_container_is_captured_as_earlier_tasks_leave_it(make_engine):
    settings, seen = {}, []
    with make_engine(mode="shuffle").activate() as engine:  # which runs nothing until a wait
        update = de.task(dict.update, writes=0)
        update(settings, rate=1)
        with engine.capture() as graph:
            de.task(lambda settings: seen.append(settings["rate"]))(settings)
        update(settings, rate=2)
        graph.launch().result(TIMEOUT)
    assert seen == [1]


def test_an_argument_may_come_to_hold_later_ops(engine):
    pushed, results = [], []
    with engine.capture() as graph:
        pushed.append(engine.push(lambda op_ctx, pushed: 1, pushed))
        read = lambda op_ctx, pushed: results.append(pushed[0].result())  # noqa: E731
        pushed.append(engine.push(read, pushed, reads=pushed))
    graph.launch().result(TIMEOUT)
    assert results == [1]


def test_other_threads_go_on_pushing(threaded):
    with threaded.capture() as graph:
        push = contextvars.copy_context().run
        with in_thread(push, lambda: threaded.push(lambda op_ctx: 1).result(TIMEOUT)) as pushed:
            assert pushed.result(TIMEOUT) == 1
    assert repr(graph) == "<Graph of 0 op(s)>"


def test_each_launch_starts_from_the_context_of_the_capture(engine):
    variable, log = contextvars.ContextVar("variable"), []
    variable.set(1)
    graph = captured(engine, lambda op_ctx: (log.append(variable.get()), variable.set(3)))
    variable.set(2)
    for _ in range(2):
        graph.launch().result(TIMEOUT)
    assert log == [1, 1]


def test_a_list_is_kept_as_passed_unless_a_captured_task_changes_it(engine):
    seen, given, grown = [], [1], []
    note = de.task(lambda items: seen.append(list(items)))
    grow = de.task(lambda items: items.append(0), writes="items")
    with engine.activate(), engine.capture() as graph:
        note(given)
        with pytest.raises(de.EngineError, match="cannot change a list"):
            grow(given)
        grow(grown)
        note(grown)
    given.append(2)
    graph.launch()
    graph.launch()
    engine.wait_for_all(TIMEOUT)
    assert sorted(seen) == [[0], [0, 0], [1], [1]]


def test_a_buffer_may_move_between_launches(make_engine):
    engine, data = make_engine(2, check=True), bytearray(1)
    graph = captured(engine, lambda op_ctx: data.extend(bytes(100_000)), writes=data)
    for _ in range(3):
        graph.launch().result(TIMEOUT)
    with held(engine, writes=memoryview(data)[-1:]):
        launch = graph.launch()
        assert launch.cancel()


def test_a_launch_waits_for_room(make_engine):
    engine = make_engine(1, max_pending=2)
    graph = captured(engine)
    with occupied(engine):
        graph.launch()
        with in_thread(graph.launch) as third:
            while not probes.is_throttled(engine):
                assert not third.done()
            engine.cancel_pending()


def test_an_op_that_waits_for_a_launch_behind_it_gets_an_error(engine):
    var = engine.new_var()
    graph = captured(engine, reads=var)
    op = engine.push(lambda op_ctx: graph.launch().result(), writes=var)
    with pytest.raises(de.DeadlockError):
        op.result(TIMEOUT)
    engine.fence().exception(TIMEOUT)


async def test_launched_ops_join_the_group_and_loop_of_the_launch(threaded):
    tokens = []

    async def parent(op_ctx):
        tokens.append(trio.lowlevel.current_trio_token())
        threaded.push(boom)

    graph = captured(threaded, parent)
    with pytest.raises(Boom):
        async with threaded.group():
            await graph.launch()
    assert tokens == [trio.lowlevel.current_trio_token()]


def test_a_training_step_replays(engine):
    with engine.activate():
        weights = ops.tensor([4.0])
        weights.attach_grad()
        with engine.capture() as step:
            with ops.record():
                loss = weights * weights
            loss.backward()
            weights -= weights.grad * 0.25
        for _ in range(3):
            step.launch()
        assert (float(weights), float(loss)) == (0.5, 1)


def test_a_trace_shows_each_launch(threaded, file):
    var = threaded.new_var()
    with threaded.capture() as graph:
        for name in "abc":
            threaded.push(nothing, writes=var, name=name)
    with threaded.trace(file):
        graph.launch()
        graph.launch().result(TIMEOUT)
    assert sorted(op["name"] for op in traces.events(file, cat="op")) == list("aabbcc")
    assert ("c", "a", "WAW", "variable 1") in traces.edges(file)


def test_a_graph_in_a_cycle_is_collected(engine):
    class Model:
        @de.task
        def step(self, array):
            return array.sum()

    model, array = Model(), np.ones(3)
    with engine.activate(), engine.capture() as model.graph:
        de.task(print)(model.step(array), end="")
    model.graph.launch().result(TIMEOUT)
    engine.wait_for_all(TIMEOUT)
    engine.close()
    alive = [weakref.ref(model), weakref.ref(array)]
    del model, array
    gc.collect()
    assert [reference() for reference in alive] == [None, None]
