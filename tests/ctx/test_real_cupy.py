"""Holds the model against the real CuPy, which imports without a driver."""

import importlib.util
import inspect
import operator

import pytest

from tests.gpu import model
from tests.gpu.backends import has_gpu
from tests.support import run_script

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("cupy"), reason="needs CuPy")

SIGNATURES = """
    cuda.Stream cuda.Stream.record cuda.Stream.wait_event cuda.Stream.synchronize
    cuda.Stream.from_external cuda.Event cuda.Event.record cuda.Event.synchronize
    cuda.using_allocator random.default_rng empty
"""
IN_DOCSTRINGS = """
    cuda.Device cuda.UnownedMemory cuda.MemoryPointer.copy_from_device_async
    cuda.get_current_stream cuda.get_elapsed_time ndarray.get ndarray.set
"""


def modelled(path):
    return operator.attrgetter(path)(model.make_modules()["cupy"])


@pytest.mark.parametrize("path", SIGNATURES.split())
def test_signatures(path):
    import cupy

    def parameters(fn):
        listed = inspect.signature(fn).parameters.values()
        return [(p.name, p.default) for p in listed if p.kind is not p.KEYWORD_ONLY]

    assert parameters(modelled(path)) == parameters(operator.attrgetter(path)(cupy))


@pytest.mark.parametrize("path", IN_DOCSTRINGS.split())
def test_signatures_that_only_docstrings_give(path):
    import cupy

    declared = operator.attrgetter(path)(cupy).__doc__.splitlines()[0].split("(", 1)[1]
    names = [part.split("=")[0].split()[-1] for part in declared.rsplit(")", 1)[0].split(",")]
    assert list(inspect.signature(modelled(path)).parameters) == names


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
