from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import depengine as de
from tests.support import TIMEOUT, Gate, eventually

pytest.importorskip("sklearn.cluster")  # which brings OpenMP


def limits(op_ctx=None):
    return {pool["num_threads"] for pool in threadpool_info()}


@pytest.fixture(autouse=True)
def four_threads():
    with threadpool_limits(4):
        assert {pool["user_api"] for pool in threadpool_info()} == {"blas", "openmp"}
        yield


def test_the_cap_holds_in_ops_and_close_restores_it(mode):
    with de.Engine(mode=mode, blas_threads=1) as engine:
        assert engine.push(limits).result(TIMEOUT) == {1}
    assert limits() == {4}


def test_engines_may_close_in_any_order():
    first, second = de.Engine(blas_threads=1), de.Engine(blas_threads=2)
    assert limits() == {1}
    first.close()
    assert limits() == {2}
    second.close()
    assert limits() == {4}


def blas_limits(op_ctx=None):
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def test_any_thread_may_open_and_close_an_engine():
    with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
        first = one.submit(de.Engine, blas_threads=2).result()
        second = other.submit(de.Engine, blas_threads=1).result()
        assert first.push(blas_limits).result(TIMEOUT) == {1}
        one.submit(second.close).result()
        assert blas_limits() == {2}
        other.submit(first.close).result()
        assert blas_limits() == {4}
        with threadpool_limits(3):  # No thread has kept control of the limit.
            assert limits() == {3}


def test_a_thread_gets_its_own_openmp_limit_back():
    def close_with_another_limit(engine):
        with ThreadpoolController().select(user_api="openmp").limit(limits=3):
            engine.close()
            return limits()

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(close_with_another_limit, de.Engine(blas_threads=1)).result() == {3, 4}
    de.Engine(blas_threads=1).close()
    assert limits() == {4}


def test_nothing_changes_unasked(engine):
    engine.push(limits).result(TIMEOUT)
    assert limits() == {4}


def openmp_limits():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "openmp"}


def test_dropping_an_engine_restores_the_limits(mode):
    op = de.Engine(mode=mode, blas_threads=1).push(limits)
    assert op.result(TIMEOUT) == {1}
    eventually(lambda: limits() == {4})


def test_a_dropped_engine_caps_only_its_workers_until_its_ops_finish():
    engine, gate = de.Engine(1, blas_threads=1), Gate()
    engine.push(gate)
    op = engine.push(limits)
    del engine
    assert openmp_limits() == {4}
    de.Engine(blas_threads=2).close()
    assert openmp_limits() == {4}
    gate.open()
    assert op.result(TIMEOUT) == {1}
    eventually(lambda: limits() == {4})
