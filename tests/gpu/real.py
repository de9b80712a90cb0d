"""For tests of what only the real CuPy has, on hardware or on the stand-in."""

import ctypes

import pytest

from tests.gpu.backends import has_gpu


def counts_calls():
    return has_gpu() and hasattr(ctypes.CDLL("libcuda.so.1"), "hostcuda_call_counts")


needs_cupy = pytest.mark.skipif(not has_gpu(), reason="needs the real CuPy")
needs_counter = pytest.mark.skipif(not counts_calls(), reason="only the stand-in counts calls")
