"""No op pays for all the others. These tests count work, and benchmarks/scaling.py times it."""

import asyncio
import sys
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
import pytest

import depengine as de
from tests import probes
from tests.support import (
    TIMEOUT,
    Boom,
    boom,
    held,
    needs_interpreted,
    no_collection,
    notes,
    nothing,
    run_script,
    started,
)
from tests.traces import events, load

PACKAGE = str(Path(de.__file__).parent)


def raise_one_exception(engine, n):
    future = Future()
    future.set_exception(TypeError())
    for _ in range(n):
        engine.push(lambda _: future.result())


def fail_in_concurrent_groups(engine, n):
    async def request(everyone):
        with pytest.raises(Boom):
            async with engine.group():
                engine.push(boom)
                await everyone.wait()

    async def serve():
        everyone = asyncio.Barrier(n)
        await asyncio.gather(*[request(everyone) for _ in range(n)])

    asyncio.run(serve())


def nest_groups(engine, n):
    with held(engine) as gate, ExitStack() as stack:
        for _ in range(n):
            group = stack.enter_context(engine.group())
            stack.callback(group.cancel)
            engine.push(nothing, reads=gate)


def fence_each_failure(engine, n):
    for _ in range(n):
        engine.push(boom)
        engine.fence()


def clear_each_failure(engine, n):
    with held(engine):
        for row in np.zeros((n, 2)):
            engine.push(boom, writes=row)
            engine.clear_failure()


def use_an_array_of_failed_rows(engine, n):
    array = np.zeros((n, 2))
    for row in array:
        engine.push(boom, writes=row)
    for _ in range(n):
        engine.push(nothing, reads=array)
        assert engine.fence(array).exception() is not None


def heal_a_strided_block(engine, n):
    block = np.zeros((n, 4))[:, :2]
    engine.push(boom, writes=block)
    for row in block:
        engine.push(nothing, overwrites=row)


def cancel_launches(engine, n):
    var = engine.new_var()
    with engine.capture() as graph:
        engine.push(nothing, reads=var)
    with held(engine, writes=var):
        for launch in [graph.launch() for _ in range(n)]:
            assert launch.cancel()


def cancel_after_each_push(engine, n):
    with held(engine) as gate:
        for _ in range(n):
            op = engine.push(nothing, reads=gate)
            engine.cancel_pending()
            assert op.state == "cancelled"


def poll_after_each_push(engine, n):
    var = engine.new_var()
    with held(engine, writes=var):
        for _ in range(n):
            for _ in range(4):
                engine.push(nothing, reads=var)
            with pytest.raises(TimeoutError):
                engine.wait_for_var(var, 0)


def push_inside_ops_under_fences(engine, n):
    with held(engine) as gate:
        for _ in range(n):
            engine.push(lambda _: engine.push(nothing, reads=engine.push(nothing)), reads=gate)
            engine.fence()


def await_ops_that_end_in_turn(engine, n):
    async def main():
        gates = [started(engine) for _ in range(n)]
        tasks = [asyncio.ensure_future(engine.push(nothing, reads=gate)) for gate, _ in gates]
        for _, op_ctx in gates:
            await asyncio.sleep(0)
            op_ctx.async_on_complete()
        await asyncio.gather(*tasks)

    asyncio.run(main())


def lines_per_op(program, n):
    """Serial mode keeps all the work on this thread."""
    lines = 0

    def count(frame, event, arg):
        nonlocal lines
        lines += 1
        return count

    def is_ours(frame):
        name = frame.f_code.co_filename
        return name.startswith(PACKAGE) or frame.f_code.co_name == "walk_tb"

    old = sys.gettrace()
    with no_collection():
        sys.settrace(lambda frame, *_: count if is_ours(frame) else None)
        try:
            with suppress(Boom, TypeError, de.DependencyError), de.Engine(mode="serial") as engine:
                program(engine, n)
        finally:
            sys.settrace(old)
    return lines / n


@needs_interpreted
@pytest.mark.parametrize(
    "program",
    [
        raise_one_exception,
        fail_in_concurrent_groups,
        nest_groups,
        fence_each_failure,
        clear_each_failure,
        use_an_array_of_failed_rows,
        heal_a_strided_block,
        cancel_launches,
        cancel_after_each_push,
        poll_after_each_push,
        push_inside_ops_under_fences,
        await_ops_that_end_in_turn,
    ],
)
def test_the_work_for_an_op_does_not_grow_with_the_job(program):
    assert 0 < lines_per_op(program, 210) < 1.03 * lines_per_op(program, 70)


def test_idle_engines_add_no_rounds_to_the_exit():
    output = run_script("""
        from depengine.engine.lifecycle import Lifecycle

        def finish_and_push(self, interrupted, finish=Lifecycle.finish_at_exit):
            finish(self, interrupted)
            if self is busy._lifecycle:
                print("round")
                busy.push(id)

        busy, idle = de.Engine(mode="serial"), [de.Engine(1) for _ in range(50)]
        Lifecycle.finish_at_exit = finish_and_push
    """).stdout
    assert 2 <= output.count("round") <= 6


def test_a_shared_exception_gets_few_notes_and_one_log_record(single, caplog):
    future = Future()
    future.set_exception(Boom())
    for index in range(200):
        single.push(lambda _: future.result(), name=f"op {index}")
    with pytest.raises(Boom) as caught:
        single.wait_for_all(TIMEOUT)
    assert notes(caught.value).count("raised by op") == 64
    assert ["as did 198 more" in record.getMessage() for record in caplog.records] == [True]


def test_a_fence_reports_all_of_many_failures_and_no_later_one(single):
    for index in range(100):
        single.push(boom, str(index))
    fence = single.fence()
    single.push(boom, "later")
    single.push(nothing).result(TIMEOUT)
    assert fence.exception(TIMEOUT).args == ("0",)
    assert single.stats()["unreported"] == 1
    with pytest.raises(Boom, match="later"):
        single.wait_for_all(TIMEOUT)


def test_reads_of_many_failed_rows_see_each_change(make_engine):
    engine, array = make_engine(mode="serial"), np.zeros((100, 2))
    for row in array:
        engine.push(boom, writes=row).exception()
    assert type(engine.push(nothing, reads=array).exception()) is de.DependencyError
    other = np.zeros(2)
    engine.push(boom, "new", writes=other)
    engine.push(nothing, reads=other, overwrites=array[0])
    assert engine.push(nothing, reads=array).exception().args == ("new",)
    for row in array:
        assert engine.push(nothing, reads=array).exception() is not None
        assert engine.fence(array).exception() is not None
        engine.push(nothing, overwrites=row)
    assert engine.push(nothing, reads=array).exception() is None
    assert engine.fence(array).exception() is None


def test_a_wait_for_many_reported_rows_raises_a_new_failure(make_engine):
    engine, array = make_engine(mode="serial"), np.zeros((100, 2))
    for row in array[1:]:
        engine.push(boom, writes=row).exception()
    for _ in range(2):
        assert type(engine.fence(array).exception()) is de.DependencyError
    engine.push(boom, "new", writes=array[0])
    assert engine.fence(array).exception().args == ("new",)


def test_fences_for_readers_share_their_edges(threaded):
    var, fences = threaded.new_var(), []
    with held(threaded, reads=var):
        for _ in range(50):
            threaded.push(nothing, reads=[var, *fences[:1]])
            fences.append(threaded.fence(var, write=True))
        assert sum(node.predecessors for node in probes.nodes(threaded)) < 4 * 50
        assert fences[-2].cancel()
        assert not any(fence.done() for fence in fences if fence is not fences[-2])
    fences[-1].result(TIMEOUT)


def test_a_fence_for_readers_waits_for_no_other_target_of_an_earlier_fence(threaded):
    x, y = threaded.new_var(), threaded.new_var()
    with held(threaded, reads=y):
        with held(threaded, reads=x):
            both, one = threaded.fence(x, y, write=True), threaded.fence(x, write=True)
        one.result(TIMEOUT)
        assert not both.done()


@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
def test_fences_can_be_withdrawn_in_any_order(threaded, order):
    scheduler, var = threaded._scheduler, threaded.new_var()
    with held(threaded, writes=var):
        fences = [threaded.fence(var) for _ in order]
        for index in order:
            scheduler.lock.call(scheduler.withdraw, fences[index]._node)
            reader = threaded.push(nothing, reads=var)
            probes.check_invariants(threaded)
    reader.result(TIMEOUT)


def test_only_a_brief_wait_among_many_ops_leaves_out_what_it_is_stuck_behind(threaded):
    with held(threaded) as gate:
        ops = [threaded.push(nothing, reads=gate) for _ in range(300)]
        with pytest.raises(TimeoutError, match="301 ops are unfinished"):
            ops[-1].result(0)
        with pytest.raises(TimeoutError, match="stuck behind"):
            ops[-1].result(0.001)


@pytest.mark.parametrize(("before", "after"), [(0, 300), (300, 0), (300, 300)])
@pytest.mark.parametrize("is_cycle", [False, True])
def test_the_deadlock_search_is_exact_however_long_either_side(threaded, before, after, is_cycle):
    mine, theirs = threaded.new_var(), threaded.new_var()

    def waiter(op_ctx):
        for var, count in ((theirs, before), (mine, after)):
            for _ in range(count):
                threaded.push(nothing, writes=var)
        threaded.push(nothing, reads=[theirs, mine] if is_cycle else theirs).result(0)

    with held(threaded, writes=theirs):
        error = threaded.push(waiter, writes=mine).exception(TIMEOUT)
    assert type(error) is (de.DeadlockError if is_cycle else TimeoutError)


def test_a_second_cancel_of_a_group_reaches_what_the_first_spared(make_engine):
    engine = make_engine(mode="serial")
    with held(engine) as gate, engine.group() as group:
        group.cancel()
        child = engine.push(lambda _: engine.push(nothing, reads=gate), no_skip=True).result()
        assert child.state == "pending"
        group.cancel()
        assert child.state == "cancelled"


def test_a_very_deep_nest_of_groups_can_be_freed():
    run_script("""
        from depengine.engine.core.groups import GroupState

        group = None
        for _ in range(300_000):
            group = GroupState(None, group)
        del group
    """)


@pytest.mark.parametrize("rows_first", [True, False])
def test_a_trace_cuts_repeated_wide_lists_short_and_says_so(make_engine, file, rows_first):
    engine, array = make_engine(mode="serial"), np.zeros((300, 2))
    phases = [[{"writes": row} for row in array], [{"reads": array}] * 300]
    with engine.trace(file):
        for phase in phases if rows_first else phases[::-1]:
            for targets in phase:
                engine.push(nothing, **targets)
    lengths = [len(op["args"]["after"]) for op in events(file, cat="op")[300:]]
    assert lengths[:10] == [300] * 10 and min(lengths) == 8 and sum(lengths) < 60 * 300
    assert load(file)["dropped"]["predecessor_lists"] == lengths.count(8)


def test_a_trace_stays_exact_where_a_write_stands_for_many_rows(make_engine, file):
    engine, block = make_engine(mode="serial"), np.zeros((300, 4))[:, :2]
    with engine.trace(file):
        for row in block:
            engine.push(nothing, writes=row)
        for _ in range(100):
            engine.push(nothing, writes=block)
        row_write = 400
        engine.push(nothing, writes=block[7])
        engine.push(nothing, writes=block)
    after = [{edge[0] for edge in op["args"]["after"]} for op in events(file, cat="op")]
    assert after[300] == set(range(300))
    assert after[301:400] == [{ident} for ident in range(300, 399)]
    assert row_write in after[-1] and "predecessor_lists" not in load(file)["dropped"]
