"""Captures calls as a CUDA graph, and launches it."""

from __future__ import annotations

from contextlib import suppress
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy

from .allocator import GpuCall
from .branches import Branches
from .graph_pool import GraphBlock, GraphPool

if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

    from .branches import Branch
    from .devices import Device

_DTYPES = {bool: "?", int: "i8", float: "f8", complex: "c16"}
_IN_PLACE = "add sub mul truediv floordiv mod pow and or xor lshift rshift"
_WINDOW = 64  # The host queues at most twice this many repeats ahead of the device.


class CapturedCall(GpuCall):
    """The call of one step's function, whose work is captured and whose memory is the graph's."""

    def __init__(
        self,
        branch: Branch,
        pool: GraphPool,
        allocate_when_short: Callable[[Callable[[], Any]], Any],
    ) -> None:
        super().__init__(branch.pair, allocate_when_short)
        self._branch, self._pool = branch, pool
        self._open_forks = 0
        # If the function allocates on a stream of its own, there is no telling when that stream's
        # work ends. No more blocks are then made reusable until the step is over.
        self._has_own_stream = False

    def run(self, fn: Callable[..., Any], *args: Any) -> Any:
        return super().run(self._run_with_pool, fn, args)

    def fork(self) -> None:
        self._take_back()
        super().fork()
        self._open_forks += 1

    def join(self) -> None:
        super().join()
        self._open_forks -= 1

    def _run_with_pool(self, fn: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        with self.pair.device.cupy.cuda.using_allocator(self._allocate_in_pool):
            return fn(*args)

    def _allocate_in_pool(self, size: int) -> Any:
        cuda = self.pair.device.cupy.cuda
        stream = cuda.get_current_stream()
        is_ours = stream == self.pair.stream or (
            self._open_forks and stream == self.pair.aux_stream
        )
        self._has_own_stream |= not is_ours
        self._take_back()
        allocate = partial(self._pool.allocate, size, self._branch, bool(is_ours))
        with suppress(MemoryError):
            return allocate()
        try:
            cuda.Stream.null.use()  # What is dropped on a capturing stream is freed only later.
            return self._wait_for_memory(allocate, None)
        finally:
            stream.use()

    def _take_back(self) -> None:
        if not (self._open_forks or self._has_own_stream):
            self._pool.take_back(self._branch)


@cache
def _number_class(ndarray: type) -> type:
    """Return an array class whose in-place operators make a new value, as those of a number do.

    All steps share a parameter's array, so ``dt *= 2`` in one step must not change it.
    """

    def make_plain(array: Any, source: object) -> None:
        array.__class__ = ndarray  # CuPy gives a result the class of its operands.

    members = {f"__i{name}__": getattr(ndarray, f"__{name}__") for name in _IN_PLACE.split()}
    return type(
        "Parameter", (ndarray,), {**members, "__slots__": (), "__array_finalize__": make_plain}
    )


class Scalar:
    """A parameter of a CUDA graph. It is a 0-d array, which is set in stream order."""

    def __init__(self, device: Device, kind: type) -> None:
        cupy, block = device.cupy, GraphBlock(device, 16)
        memory = block.pointer(block)
        self.array = cupy.ndarray((), _DTYPES[kind], memory)
        self.array.__class__ = _number_class(cupy.ndarray)
        self._words = [cupy.ndarray((), "i8", memory + at) for at in range(0, self.array.nbytes, 8)]

    def set(self, value: object) -> None:
        """Queue a change of the value.

        This uses fills, because a copy would read the host's memory later. It fills with the
        value's bits as integers, because filling with -0.0 would give 0.0.
        """
        bits = numpy.array([value, 0], self.array.dtype).tobytes().ljust(8, b"\0")
        for word, number in zip(self._words, numpy.frombuffer(bits, "i8"), strict=False):
            word.fill(number)


class GraphCapture:
    """A capture in progress. The device must be current during every call."""

    def __init__(self, device: Device, kinds: Mapping[str, type]) -> None:
        self._device = device
        self.scalars = {name: Scalar(device, kind) for name, kind in kinds.items()}
        self.branches = Branches(device)
        self.pool = GraphPool(device, self.branches)
        self.kept: list[object] = []  # The captured work may use the memory of these.

    def end(self) -> CudaGraph:
        return CudaGraph(self._device, self.branches.end(), self)


class CudaGraph:
    """A captured graph, which keeps alive the memory that it uses. Launches must not overlap."""

    def __init__(self, device: Device, graph: Any, capture: GraphCapture) -> None:
        self._device, self._graph, self._scalars = device, graph, capture.scalars
        self._kept = capture.kept, capture.pool.blocks
        self.branches = len(capture.branches.all)
        self.pool_bytes = sum([block.size for block in capture.pool.blocks])
        self.outputs = capture.pool.still_leased()  # These hold arrays that outlive their steps.

    def launch(self, times: int, values: Mapping[str, object], stop: Callable[[], bool]) -> bool:
        """Queue the repeats on the current stream. If `stop` cuts them short, return False."""
        for name, scalar in self._scalars.items():
            scalar.set(values[name])
        stream, behind = self._device.cupy.cuda.get_current_stream(), None
        for repeat in range(1, times + 1):
            if stop():
                return False
            self._graph.launch(stream)
            if not repeat % _WINDOW:
                if behind is not None:
                    behind.synchronize()
                behind = self._device.record(stream)
        return True
