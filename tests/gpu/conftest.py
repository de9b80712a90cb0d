import gc
import sys
import threading
from functools import partial

import pytest

from tests.gpu.backends import backend, has_gpu

# In these tests streams share memory, so the model's clocks find a missing wait on every run.
# The keys are files, and the values are parts of their tests' names.
ON_THE_MODEL = {
    "test_arrays.py": ["sequential_run", "results_pass_between", "copy_in_every_direction"],
    "test_memory.py": ["reused", "outlives", "starved_op", "not_shared", "may_rebind"],
    "test_operators.py": ["between_contexts", "stateful"],
    "test_races.py": ["follows", "waits_for", "launched", "in_flight"],
    "test_random_programs.py": ["sequential_run"],
    "test_replay.py": ["launches_equal"],
    "test_streams.py": ["many_kernels", "cut_short"],
    "test_values.py": ["reductions", "split_and_changed"],
}


@pytest.fixture(autouse=True)
def gpu(request, monkeypatch):
    """The real CuPy if it has a device, else the model for the tests that gain from it."""
    parts = ON_THE_MODEL.get(request.path.name, [])
    if not (has_gpu() or any(part in request.node.originalname for part in parts)):
        pytest.skip("needs the real CuPy; see `make test-cupy`")
    gpu = backend(partial(monkeypatch.setitem, sys.modules))
    yield gpu
    assert gpu.races == []


@pytest.fixture
def cupy(gpu):
    return gpu.cupy


@pytest.fixture
def calls(cupy, monkeypatch):
    """Every wait that is made, with the name of the thread that makes it."""
    gc.collect()  # Otherwise freeing an earlier test's arrays would add to the log.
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
