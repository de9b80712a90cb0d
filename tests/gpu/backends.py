"""What the GPU tests need besides CuPy, on the real package and on the model."""

import functools
import os
import sys
import threading
from contextlib import contextmanager

import numpy as np

import depengine as de
from tests.gpu import model
from tests.gpu.model.machine import Machine


@functools.cache
def has_gpu():
    """Whether the real CuPy has a device, be it hardware or the stand-in.

    Every skip and every use of the model asks this first, so REQUIRE_GPU rules them all out.
    """
    found, required = de.num_gpus() > 0, os.environ.get("REQUIRE_GPU")
    if required and not found:
        raise RuntimeError("there is no GPU that CuPy can use; see `depengine info`")
    if required == "hostcuda" and not on_stand_in():
        raise RuntimeError("CuPy does not run on the stand-in; see tests/hostcuda/README.md")
    if required and required != "hostcuda" and on_stand_in():
        raise RuntimeError("CuPy runs on the stand-in, and not on hardware")
    return found


def on_stand_in():
    import cupy

    return cupy.cuda.runtime.getDeviceProperties(0)["name"].startswith(b"hostcuda")


def backend(set_module=sys.modules.__setitem__):
    if has_gpu():
        return RealCupy()
    for name, module in model.make_modules().items():
        set_module(name, module)
    return Model()


class Model:
    def __init__(self):
        self.cupy = sys.modules["cupy"]
        self._machine = Machine.current
        self.races = self._machine.races

    @contextmanager
    def stalls(self):
        """Gives a function that holds up the current stream until the block ends."""
        released = threading.Event()
        try:
            yield lambda: self._queue(released)
        finally:
            released.set()

    def fall_behind(self):
        """Make the device slow from here on."""
        self._machine.patience = 0.001

    def delay(self):
        """Hold up the current stream for a moment. All work here is deferred anyway."""

    def _queue(self, work):
        self._machine.enqueue(self.cupy.cuda.get_current_stream().queue, work)


KERNELS = r"""
extern "C" __global__ void spin(const volatile int* released, long long cycles) {
    long long start = clock64();
    while (!*released && clock64() - start < cycles) {}
}
extern "C" __global__ void trap() { __trap(); }
"""


class RealCupy:
    def __init__(self):
        import cupy
        import cupyx

        self.cupy, self._pinned = cupy, cupyx.zeros_pinned
        self.races = []  # Here they show only as wrong data.
        self._module = cupy.RawModule(code=KERNELS)
        self._never = self._pinned(1, np.int32)
        # Loading a kernel can wait for the whole device, which would never end behind a stall.
        for device in range(de.num_gpus()):
            with cupy.cuda.Device(device):
                self.delay()
                x = cupy.zeros(8)
                x.fill(1)
                x += 1
                x[:] = x * 2 + x + cupy.ones(8) + cupy.full(8, 2.0)
                cupy.cuda.Device().synchronize()

    @contextmanager
    def stalls(self):
        released = self._pinned(1, np.int32)
        try:
            yield lambda: self._spin(released, 20 * 10**9)
        finally:
            released[0] = 1
            self.cupy.cuda.Device().synchronize()

    def fall_behind(self):
        pass

    def delay(self):
        self._spin(self._never, 200_000)

    def trap(self):
        self._module.get_function("trap")((1,), (1,), ())

    def _spin(self, flag, cycles):
        self._module.get_function("spin")(
            (1,), (1,), (np.uint64(flag.ctypes.data), np.int64(cycles))
        )
