import gc
import sys
import threading
from functools import partial

import pytest

from tests.gpu.backends import backend


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    """Real CuPy if there is a GPU, else the model."""
    gpu = backend(partial(monkeypatch.setitem, sys.modules))
    yield gpu
    assert gpu.races == []


@pytest.fixture
def cupy(gpu):
    return gpu.cupy


@pytest.fixture
def calls(cupy, monkeypatch):
    """Every wait that is made, with the name of the thread that makes it."""
    gc.collect()  # or freeing an earlier test's arrays would add to the log
    log = []

    def spy(kind, name):
        method = getattr(kind, name)

        def logged(*args):
            log.append((f"{kind.__name__}.{name}", threading.current_thread().name))
            return method(*args)

        monkeypatch.setattr(kind, name, logged)

    for name in ("wait_event", "synchronize", "record"):
        spy(cupy.cuda.Stream, name)
    spy(cupy.cuda.Event, "synchronize")
    return log
