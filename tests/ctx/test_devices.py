import sys
from types import SimpleNamespace

import pytest

import depengine as de
from tests.support import nothing


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        self.status = status


def cupy_that_fails_with(status):
    def count():
        raise CUDARuntimeError(status)

    runtime = SimpleNamespace(getDeviceCount=count, CUDARuntimeError=CUDARuntimeError)
    return SimpleNamespace(cuda=SimpleNamespace(runtime=runtime))


@pytest.mark.parametrize(
    ("cupy", "missing"),
    [(None, "CuPy"), (cupy_that_fails_with(35), "driver"), (cupy_that_fails_with(100), "device")],
)
def test_a_push_says_what_is_missing(engine, monkeypatch, cupy, missing):
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    assert de.num_gpus() == 0
    with pytest.raises(de.DeviceError, match=rf"gpu\(0\).* {missing} is missing"):
        engine.push(nothing, ctx="gpu")
    assert engine.stats()["pushed"] == 0
