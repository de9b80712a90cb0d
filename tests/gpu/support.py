import threading
from pathlib import Path

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT, run_script

GPU = de.gpu()
UPLOAD, DOWNLOAD = de.FnProperty.COPY_TO_GPU, de.FnProperty.COPY_FROM_GPU


def push(engine, fn, *args, **options):
    return engine.push(lambda op_ctx, *args: fn(*args), *args, **{"ctx": GPU, **options})


def launch(engine, fn, *args, **options):
    """Push a GPU op, and return once its function has."""
    returned = threading.Event()

    def call(*args):
        try:
            return fn(*args)
        finally:
            returned.set()

    op = push(engine, call, *args, **options)
    assert returned.wait(TIMEOUT)
    return op


def settled(cupy, value, size=8):
    """An array that no stream is still working on."""
    array = cupy.full(size, float(value))
    cupy.cuda.get_current_stream().synchronize()
    return array


def values(array):
    return set(np.unique(array.get()).tolist())


def need_two_gpus():
    if de.num_gpus() < 2:
        pytest.skip("needs two GPUs")


def run_gpu_script(source, **options):
    prelude = "\n        from tests.gpu.backends import backend\n        gpu = backend()"
    return run_script(prelude + source, cwd=Path(__file__).parents[2], **options)
