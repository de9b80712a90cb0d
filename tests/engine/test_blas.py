import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import depengine as de
from tests.support import TIMEOUT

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


def test_nothing_changes_unasked(engine):
    engine.push(limits).result(TIMEOUT)
    assert limits() == {4}
