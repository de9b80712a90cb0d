import pytest


@pytest.fixture
def engine(make_engine, mode):
    with make_engine(4, mode=mode, seed=0).activate() as engine:
        yield engine


@pytest.fixture
def threaded(make_engine):
    with make_engine(2).activate() as engine:
        yield engine
