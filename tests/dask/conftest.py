import pytest


@pytest.fixture
def engine(engine):
    """An engine of each mode, made current."""
    with engine.activate():
        yield engine


@pytest.fixture
def threaded(threaded):
    with threaded.activate():
        yield threaded


@pytest.fixture
def single(single):
    with single.activate():
        yield single
