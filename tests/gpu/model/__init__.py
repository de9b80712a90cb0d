"""A model of CuPy that finds races on every run, where the real one shows them only by chance.

Work is deferred until the host waits for it. Each stream has a vector clock, and so has the host:
any two accesses to the same bytes, one of them a write, that the clocks do not order are a race.
Host threads share one clock, since what one has waited for is over for all of them.
It has no faults, random numbers or stream capture: test those on the real CuPy.
"""

from types import ModuleType, SimpleNamespace

import numpy as np

from . import arrays, cuda, machine, memory


def make_modules(devices=2):
    """Start a new machine, and return its entries for ``sys.modules``."""
    machine.Machine.current = machine.Machine(devices)
    cupy, cupyx = ModuleType("cupy"), ModuleType("cupyx")
    cupy.__getattr__ = arrays.function
    cupy.ndarray, cupy.empty, cupy.asarray = arrays.ndarray, arrays.empty, arrays.asarray
    cupy.array, cupy.asnumpy, cupy.float32 = arrays.array, arrays.asnumpy, np.float32
    cupy.cuda = SimpleNamespace(
        Device=cuda.Device,
        Event=cuda.Event,
        Stream=cuda.Stream,
        get_current_stream=cuda.get_current_stream,
        get_elapsed_time=cuda.get_elapsed_time,
        nvtx=SimpleNamespace(RangePush=lambda message: None, RangePop=lambda: None),
        MemoryPointer=memory.MemoryPointer,
        UnownedMemory=memory.UnownedMemory,
        get_allocator=memory.get_allocator,
        using_allocator=memory.using_allocator,
        memory=SimpleNamespace(OutOfMemoryError=memory.OutOfMemoryError),
        driver=SimpleNamespace(
            CUDADriverError=machine.CUDADriverError,
            ctxGetCurrent=lambda: machine.Machine.current.thread.device + 1,
            ctxSetCurrent=lambda context: cuda.Device(context - 1).use(),
        ),
        runtime=SimpleNamespace(
            CUDARuntimeError=machine.CUDARuntimeError,
            getDevice=lambda: machine.Machine.current.thread.device,
            getDeviceCount=lambda: devices,
        ),
    )
    cupy.get_default_memory_pool = lambda: memory.pool_of(cuda.Device().id)
    cupyx.empty_pinned = arrays.empty_pinned
    return {"cupy": cupy, "cupyx": cupyx}
