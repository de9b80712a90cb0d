import threading

import pytest

from tests.support import TIMEOUT, Boom, boom, held, in_thread, nothing


def is_bulk(engine):
    return engine.push(lambda op_ctx: op_ctx.run_ctx.is_bulk).result(TIMEOUT)


def test_it_covers_this_threads_pushes_until_the_block_is_left(engine):
    with pytest.raises(Boom), engine.bulk(4):
        assert is_bulk(engine)
        with in_thread(is_bulk, engine) as elsewhere:
            assert not elsewhere.result(TIMEOUT)
        assert not engine.push(lambda _: is_bulk(engine)).result(TIMEOUT)
        with engine.bulk(0):
            assert not is_bulk(engine)
        assert is_bulk(engine)
        raise Boom
    assert not is_bulk(engine)


def test_waits_inside_see_current_values(engine):
    var, total = engine.new_var(), [0]

    def add(count):
        for _ in range(count):
            engine.push(lambda _: total.append(total.pop() + 1), writes=var)

    with engine.bulk(10):
        add(4)
        engine.wait_for_var(var, TIMEOUT)
        assert total == [4]
        add(100)
    engine.wait_for_var(var, TIMEOUT)
    assert total == [104]


def test_a_failure_does_not_spread_to_its_bulk(engine):
    with engine.bulk(5):
        ops = [engine.push(boom if i == 2 else nothing, writes=engine.new_var()) for i in range(5)]
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)
    assert [op.state for op in ops] == ["done", "done", "failed", "done", "done"]


def test_it_adds_no_dependency(threaded):
    both = threading.Barrier(2)
    with held(threaded) as first, threaded.bulk(5):
        blocked = threaded.push(nothing, reads=first)
        for op in [threaded.push(lambda _: both.wait(TIMEOUT)) for _ in range(2)]:
            op.result(TIMEOUT)
        assert blocked.state == "pending"


def test_a_worker_takes_its_ops_back_to_back(single):
    var, log = single.new_var(), []

    def push(name, **targets):
        single.push(lambda _: log.append(name), **targets)

    with held(single, writes=var), single.bulk(2):
        push("first", reads=var)
        with in_thread(lambda: push("outsider", reads=var)):
            pass
        push("second", reads=var)
        push("third", reads=var)
    single.wait_for_all(TIMEOUT)
    assert log == ["first", "second", "outsider", "third"]


def test_a_negative_size_is_refused(threaded):
    with pytest.raises(ValueError, match="size"), threaded.bulk(-1):
        pass


def test_tasks_may_leave_their_blocks_in_any_order(engine):
    first, second = engine.bulk(4), engine.bulk(4)
    for step in (first.__enter__, second.__enter__):
        step()
    for block in (first, second):
        block.__exit__(None, None, None)
    assert not is_bulk(engine)
