"""What the tests of CUDA graphs share."""

import pytest

import depengine as de
from tests.gpu.backends import has_gpu
from tests.gpu.support import GPU

needs_cupy = pytest.mark.skipif(not has_gpu(), reason="the model of CuPy has no stream capture")


def compile_calls(engine, calls):
    """Capture what `calls()` pushes, on the GPU unless it says otherwise, and compile it."""
    with engine.activate(), GPU, engine.capture() as graph:
        calls()
    return graph.compile(cuda_graph=True)


@de.task
def add(x: de.InOut, amount):
    x += amount


def first(array):
    return array.get().flat[0]
