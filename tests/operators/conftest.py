import pytest

from depengine.operators.entry import ENTRIES


@pytest.fixture(autouse=True)
def current(make_engine):
    known = dict(ENTRIES)
    with make_engine(2, seed=0).activate() as engine:
        yield engine
    ENTRIES.clear()
    ENTRIES.update(known)
