"""What needs the real CuPy but no device: the model's names, and the error without a driver."""

import importlib.util

import pytest

from tests.gpu import model
from tests.gpu.backends import has_gpu
from tests.support import run_script

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")


def test_the_model_invents_no_name():
    import cupy

    def missing(ours, real):
        for name, value in vars(ours).items():
            if not hasattr(real, name) and not name.startswith("__"):
                yield name
            elif type(value).__name__ == "SimpleNamespace":
                yield from missing(value, getattr(real, name))

    assert list(missing(model.make_modules()["cupy"], cupy)) == []


def test_the_message_without_a_driver():
    if has_gpu():
        pytest.skip("there is a driver")
    result = run_script("de.Engine().push(id, ctx='gpu')", status=1)
    assert "DeviceError: cannot use gpu(0): the NVIDIA driver is missing" in result.stderr
    assert "Exception ignored" not in result.stderr
