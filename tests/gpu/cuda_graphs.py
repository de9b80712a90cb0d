"""What the tests of CUDA graphs share."""

import depengine as de
from tests.gpu.support import GPU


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
