import gc
import os
import signal
import sys

import hypothesis
import pytest

import depengine as de
from tests.support import MODES, TIMEOUT

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")

for name in [name for name in os.environ if name.startswith("DEPENGINE_")]:
    del os.environ[name]

# A background job ignores Ctrl-C, and so would the programs that the tests start.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_report_header():
    return f"depengine: {'compiled' if de.COMPILED else 'interpreted'}"


def pytest_collection_finish():
    # Many tests run the garbage collector, which would walk every imported library each time.
    gc.collect()
    gc.freeze()


@pytest.fixture
def make_engine():
    """Engines whose ops must finish, and whose failures must be reported, by the test's end."""
    engines = []

    def make(*args, **kwargs):
        engines.append(de.Engine(*args, **kwargs))
        return engines[-1]

    yield make
    for engine in engines:
        engine.wait_for_all(TIMEOUT)
        engine.close()


@pytest.fixture(params=MODES)
def mode(request):
    return request.param


@pytest.fixture
def engine(make_engine, mode):
    return make_engine(4, mode=mode, seed=0)


@pytest.fixture
def threaded(make_engine):
    return make_engine(4)


@pytest.fixture
def single(make_engine):
    return make_engine(1)


@pytest.fixture
def file(tmp_path):
    """For a trace."""
    return tmp_path / "trace.json"


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)
