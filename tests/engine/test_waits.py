import threading

import pytest

import depengine as de
from tests.support import TIMEOUT, Boom, boom, held, in_thread, next_line, nothing, occupied


def test_waiting_for_an_unused_variable_returns(engine):
    var = engine.new_var()
    engine.wait_for_var(var, 0)
    engine.wait_to_write(var, 0)
    assert engine.fence(var).done() and engine.fence().done()


@pytest.mark.parametrize("prop", de.FnProperty)
def test_every_wait_waits_for_a_writer(engine, prop):
    var = engine.new_var()
    with held(engine, writes=var, prop=prop):
        for wait in (engine.wait_for_var, engine.wait_to_write):
            with pytest.raises(TimeoutError):
                wait(var, 0)
    engine.wait_for_var(var, TIMEOUT)
    assert var.version == 1


def test_only_wait_for_var_ignores_a_reader(engine):
    var = engine.new_var()
    with held(engine, reads=var):
        engine.wait_for_var(var, 0)
        with pytest.raises(TimeoutError):
            engine.wait_to_write(var, 0)
        with pytest.raises(TimeoutError):
            engine.wait_for_all(0)


def test_a_wait_needs_no_free_worker(single):
    var = single.new_var()
    single.push(nothing, writes=var)
    with occupied(single):
        single.wait_for_var(var, TIMEOUT)
        assert single.fence(var, write=True).done()


def test_fences_cover_only_what_came_before_and_delay_nothing(make_engine):
    engine = make_engine(mode="serial")
    a, b = engine.new_var(), engine.new_var()
    with held(engine, reads=a):
        with held(engine, writes=b):
            fences = [engine.fence(a, b), engine.fence(a, b, write=True), engine.fence()]
            assert engine.push(nothing, reads=a).done()
            assert [fence.done() for fence in fences] == [False, False, False]
        assert [fence.done() for fence in fences] == [True, False, False]
        contexts = []
        engine.push_async(contexts.append, writes=[a, b])
    assert [fence.done() for fence in fences] == [True, True, True]
    contexts.pop().async_on_complete()


def test_a_fence_is_a_target(engine):
    with held(engine) as first:
        op = engine.push(lambda _: first.done(), reads=engine.fence())
    assert op.result(TIMEOUT) is True


def test_a_fence_reports_as_its_wait_would(engine):
    var = engine.new_var()
    engine.push(boom, writes=var)
    fence = engine.fence(var)
    assert isinstance(fence.exception(TIMEOUT), Boom)
    assert fence.exception(0) is fence.exception(0)
    assert isinstance(engine.fence(var).exception(TIMEOUT), de.DependencyError)
    assert engine.fence().exception(TIMEOUT) is None


def test_wait_for_all_covers_what_ops_push(engine):
    depths = []

    def descend(op_ctx, depth):
        depths.append(depth)
        if depth < 3000:
            engine.push(descend, depth + 1)

    engine.push(descend, 0)
    engine.wait_for_all(TIMEOUT)
    assert depths == list(range(3001))


def test_another_threads_pushes_do_not_prolong_wait_for_all(threaded):
    var, stop, going = threaded.new_var(), threading.Event(), threading.Event()

    def relay():
        """Always keeps an op unfinished."""
        contexts = []
        while not stop.is_set():
            threaded.push_async(contexts.append, reads=var)
            threaded.push(nothing).result(TIMEOUT)
            while len(contexts) > 1:
                contexts.pop(0).async_on_complete()
            going.set()
        return contexts

    with in_thread(relay) as future:
        assert going.wait(TIMEOUT)
        try:
            threaded.wait_for_all(TIMEOUT)
        finally:
            stop.set()
    contexts = future.result()
    while threaded.stats()["pending"] or threaded.stats()["running"]:
        while contexts:
            contexts.pop().async_on_complete()


def test_a_timeout_names_the_chain_with_its_sites(engine):
    a, b = engine.new_var("a"), engine.new_var("b")
    with held(engine, writes=a, name="load"):
        site = next_line()
        engine.push(nothing, reads=a, writes=b, name="scrub")
        engine.push(nothing, reads=a, name="unrelated")
        with pytest.raises(TimeoutError) as raised:
            engine.wait_for_var(b, 0.01)
        description = engine.describe()
    for text in (str(raised.value), description):
        assert f"'scrub' pushed at {site}: pending, behind 'load' on variable 'a'" in text
        assert "waiting for async_on_complete" in text
    assert "unrelated" in description and "unrelated" not in str(raised.value)
    engine.wait_for_all(TIMEOUT)
    assert engine.describe() == "no unfinished ops"


@pytest.mark.parametrize(("timeout", "error"), [("1", TypeError), (float("nan"), ValueError)])
def test_a_bad_timeout_is_refused(threaded, timeout, error):
    for wait in (threaded.wait_for_all, threaded.push(nothing).result):
        with pytest.raises(error, match="timeout"):
            wait(timeout)


def test_an_infinite_timeout_is_no_timeout(engine):
    assert engine.push(lambda _: 1).result(float("inf")) == 1
