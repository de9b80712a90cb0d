import pytest


@pytest.fixture
def serial(make_engine):
    engine = make_engine(mode="serial")
    with engine.activate():
        yield engine
