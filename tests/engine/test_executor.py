import asyncio
import concurrent.futures as cf
import gc
import threading
import weakref
from functools import partial

import numpy as np
import pytest

import depengine as de
from tests import traces
from tests.support import (
    TIMEOUT,
    Boom,
    Gate,
    blocks_leaked,
    boom,
    eventually,
    held,
    in_thread,
    next_line,
    no_collection,
    nothing,
    occupied,
    run_script,
)


def test_arguments_arrive_as_they_are(engine):
    given = ([], np.zeros(2), engine.push(nothing), de.param("n", 1))
    names = dict.fromkeys(["fn", "name", "reads", "self", "func", "ctx"], object())
    with engine.executor() as executor:
        assert isinstance(executor, cf.Executor)
        args, kwargs = executor.submit(lambda *a, **k: (a, k), *given, **names).result(TIMEOUT)
    assert list(map(id, args)) == list(map(id, given)) and kwargs == names


def test_map_wait_and_as_completed(engine):
    with engine.executor() as executor:
        assert list(executor.map(pow, range(4), [2] * 4, timeout=TIMEOUT)) == [0, 1, 4, 9]
        futures = [executor.submit(abs, -n) for n in range(20)]
        assert cf.wait(futures, TIMEOUT, cf.FIRST_COMPLETED).done
        assert not cf.wait(futures, TIMEOUT).not_done
        futures = [executor.submit(abs, -n) for n in range(20)]
        assert sorted(f.result() for f in cf.as_completed(futures, TIMEOUT)) == list(range(20))


def test_a_wait_may_mix_jobs_with_other_futures(engine):
    other = cf.Future()
    job = engine.executor().submit(int)
    assert cf.wait([other, job], TIMEOUT, cf.FIRST_COMPLETED) == ({job}, {other})
    engine.executor().submit(other.set_result, 1).add_done_callback(id)
    assert not cf.wait([other, job], TIMEOUT).not_done


def test_shuffled_jobs_repeat_from_the_seed(make_engine):
    def order(seed):
        ran, executor = [], make_engine(mode="shuffle", seed=seed).executor()

        def parent(n):
            cf.wait([executor.submit(ran.append, (n, k)) for k in range(5)], TIMEOUT)

        cf.wait([executor.submit(parent, n) for n in range(20)], TIMEOUT)
        return ran

    assert order(1) == order(1) != order(2)


def test_run_in_executor(engine):
    async def main(executor):
        run = partial(asyncio.get_running_loop().run_in_executor, executor)
        async with asyncio.timeout(TIMEOUT):
            with pytest.raises(Boom):
                await run(boom, None)
            return await asyncio.gather(*[run(abs, -n) for n in range(20)])

    with engine.executor() as executor:
        assert asyncio.run(main(executor)) == list(range(20))


@pytest.mark.parametrize("mode", ["threaded", "shuffle"])
def test_the_loop_goes_on_while_jobs_run_and_the_engine_is_full(make_engine, mode):
    executor, gate = make_engine(1, mode=mode, max_pending=2).executor(), Gate()

    async def main():
        loop = asyncio.get_running_loop()
        jobs = [loop.run_in_executor(executor, gate) for _ in range(5)]
        await asyncio.to_thread(gate.wait_until_entered)
        gate.open()
        return await asyncio.gather(*jobs)

    assert asyncio.run(main()) == [None] * 5


WAITS = {
    "result": lambda futures: futures,
    "wait": lambda futures: cf.wait(futures, TIMEOUT).done,
    "as_completed": lambda futures: cf.as_completed(futures, TIMEOUT),
}


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_jobs_wait_for_jobs_with_one_worker(make_engine, mode, wait):
    def fib(n):
        if n < 2:
            return n
        return sum(f.result(TIMEOUT) for f in wait([executor.submit(fib, n - k) for k in (1, 2)]))

    with make_engine(1, mode=mode).executor() as executor:
        assert executor.submit(fib, 7).result(TIMEOUT) == 13


@pytest.mark.parametrize("wait", WAITS.values(), ids=WAITS)
def test_a_callback_may_wait_for_a_job(make_engine, mode, wait):
    engine, results = make_engine(1, mode=mode), []

    def callback(op):
        results.extend(f.result(TIMEOUT) for f in wait([engine.executor().submit(abs, -1)]))

    engine.push(nothing).add_done_callback(callback)
    engine.wait_for_all(TIMEOUT)
    eventually(lambda: results == [1])


def test_cancelling(single):
    executor, gate, ran = single.executor(), Gate(), []
    running = executor.submit(gate)
    gate.wait_until_entered()
    first, second = executor.submit(ran.append, 1), executor.submit(ran.append, 2)
    assert running.running() and not running.cancel()
    assert first.cancel() and first.cancel()
    single.cancel_pending()
    assert cf.wait([first, second], 0).done == {first, second} and second.cancelled()
    with pytest.raises(cf.CancelledError):
        first.result()
    gate.open()
    executor.shutdown()
    assert ran == [] and single.stats()["cancelled"] == 2


def test_cancelling_races_with_starting(threaded, eager_switching):
    ran, cancelled = [], []
    with threaded.executor() as executor:
        futures = []
        for n in range(1000):
            futures.append(executor.submit(ran.append, n))
            if futures[-1].cancel():
                cancelled.append(n)
    assert sorted(ran + cancelled) == list(range(1000)) and not cf.wait(futures, 0).not_done


def test_timeouts(single):
    with single.executor() as executor, occupied(single):
        future = executor.submit(int)
        with pytest.raises(TimeoutError, match="'int' pushed at"):
            future.result(0.01)
        assert cf.wait([future], 0.01).not_done == {future}
        with pytest.raises(TimeoutError):
            next(cf.as_completed([future], 0.01))
        with pytest.raises(TimeoutError):
            next(executor.map(abs, [1], timeout=0.01))
    assert future.result(0) == 0


def test_a_timeout_holds_while_the_callback_of_another_job_runs(single):
    executor, gate = single.executor(), Gate()
    with occupied(single):
        futures = [executor.submit(int) for _ in range(2)]
        for future in futures:
            future.add_done_callback(lambda future: gate())
        with in_thread(single.cancel_pending):
            gate.wait_until_entered()
            (unset,) = [future for future in futures if not future.done()]
            with pytest.raises(TimeoutError):
                unset.result(0.01)
            gate.open()


@pytest.mark.parametrize("is_in_body", [True, False])
def test_ctrl_c_that_leaves_the_block_cancels_its_jobs(make_engine, is_in_body):
    def interrupt():
        raise KeyboardInterrupt

    engine = make_engine(mode="shuffle")
    with pytest.raises(KeyboardInterrupt), engine.executor() as executor:
        futures = [executor.submit(interrupt) for _ in range(5)]
        if is_in_body:
            interrupt()
    assert sum(future.cancelled() for future in futures) == (5 if is_in_body else 4)


def test_shutdown_waits_for_its_own_jobs_and_callbacks_only(engine):
    called = []
    with held(engine) as other:
        with engine.executor() as executor:
            for n in range(20):
                executor.submit(abs, n).add_done_callback(called.append)
        assert len(called) == 20 and not other.done()
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(int)
    assert engine.executor().submit(int).result(TIMEOUT) == 0


def test_shutdown_without_waiting_can_cancel(single):
    executor, gate = single.executor(), Gate()
    running = executor.submit(gate)
    gate.wait_until_entered()
    queued = executor.submit(int)
    executor.shutdown(wait=False, cancel_futures=True)
    assert queued.cancelled() and running.running()
    gate.open()
    executor.shutdown()
    assert running.done()


def test_shutdown_waits_for_a_submit_that_is_under_way(make_engine):
    executor, gate = make_engine(mode="serial").executor(), Gate()
    with in_thread(executor.submit, gate) as submitting:
        gate.wait_until_entered()
        with in_thread(executor.shutdown) as shutting_down:
            eventually(lambda: "shut down" in repr(executor))
            assert not shutting_down.done()
            gate.open()
    assert submitting.result().done()


def test_a_job_cannot_wait_for_its_own_shutdown(engine):
    executor = engine.executor()
    assert isinstance(executor.submit(executor.shutdown).exception(TIMEOUT), de.DeadlockError)


@pytest.mark.parametrize("kind", [Boom, SystemExit, cf.CancelledError])
def test_an_error_belongs_to_its_future(engine, caplog, kind):
    error = kind()

    def fail():
        raise error

    future = engine.executor().submit(fail)
    engine.wait_for_all(TIMEOUT)
    assert future.exception() is error
    del future
    gc.collect()
    assert caplog.records == []


def test_an_error_that_nobody_asks_for_is_logged_once(engine, caplog):
    with engine.executor() as executor:
        executor.submit(boom, None)
    eventually(lambda: gc.collect() is None or caplog.records)
    (record,) = caplog.records
    assert "'boom' pushed at" in record.getMessage() and record.exc_info[0] is Boom


def test_map_raises_one_error_and_logs_no_other(engine, caplog):
    with engine.executor() as executor:
        results = executor.map(boom, range(5))
    with pytest.raises(Boom):
        list(results)
    engine.wait_for_all(TIMEOUT)
    gc.collect()
    assert caplog.records == []


def test_shutdown_does_not_hide_the_error_of_a_job_that_it_cannot_cancel(single, caplog):
    executor, gate = single.executor(), Gate()
    executor.submit(lambda: gate() or boom(None))
    gate.wait_until_entered()
    executor.shutdown(wait=False, cancel_futures=True)
    gate.open()
    eventually(lambda: gc.collect() is None or caplog.records)


def test_an_error_is_logged_if_its_future_lasts_until_exit():
    result = run_script("future = de.Engine().executor().submit(int, 'one')")
    assert result.stderr.count("invalid literal") == 1 and "nobody asked" in result.stderr


@pytest.mark.parametrize("mode", ["serial", "shuffle"])
def test_ctrl_c_in_a_job_reaches_the_thread_that_runs_it(engine):
    def interrupted():
        raise KeyboardInterrupt

    with engine.executor() as executor, pytest.raises(KeyboardInterrupt):
        executor.submit(interrupted).result()


def test_a_broken_engine_fails_its_jobs():
    result = run_script("""
        engine = de.Engine(mode="shuffle")
        with engine.executor() as executor:
            future = executor.submit(int)
            engine._scheduler.lock.fail(MemoryError())
        print(type(future.exception()).__name__)
    """)
    assert result.stdout == "EngineError\n"


def test_what_cannot_be_a_job_is_refused(engine):
    async def later():
        pass

    with engine.executor() as executor:
        for fn, text in [(1, "callable"), (partial(later), "async"), (de.task(abs_of), "itself")]:
            with pytest.raises(TypeError, match=text):
                executor.submit(fn)
        with pytest.raises(TypeError, match="coroutine"):
            executor.submit(lambda: later()).result(TIMEOUT)
        with engine.capture(), pytest.raises(de.EngineError, match="cannot be captured"):
            executor.submit(int)


def abs_of(x):
    return abs(x)


def test_a_closed_engine_refuses_jobs():
    with de.Engine() as engine:
        executor = engine.executor()
    with executor, pytest.raises(RuntimeError, match="closed"):
        executor.submit(int)


def test_a_trace_has_the_names_and_lines_of_jobs(engine, file):
    sites = {}

    async def main():
        sites["float"] = next_line()
        await asyncio.get_running_loop().run_in_executor(executor, float)

    with engine.trace(file), engine.executor() as executor:
        sites["int"] = next_line()
        executor.submit(partial(int, "1"))
        sites["abs"] = next_line()
        list(executor.map(abs, [1]))
        asyncio.run(main())
    assert {name: op["args"]["site"] for name, op in traces.ops(file).items()} == sites


def test_a_finished_job_keeps_neither_its_arguments_nor_its_future(engine):
    executor, argument = engine.executor(), threading.Event()
    with no_collection():
        future = executor.submit(id, argument)
        future.result(TIMEOUT)
        argument = weakref.ref(argument)
        eventually(lambda: argument() is None)
        future = weakref.ref(future)
        eventually(lambda: future() is None)


def test_finished_jobs_leave_nothing_behind(engine):
    executor = engine.executor()
    assert blocks_leaked(lambda: cf.wait([executor.submit(int)]), 10, 50) < 0.5
