"""The memory that the steps of a CUDA graph allocate.

A graph has its addresses built in, so it keeps every block for as long as it lives. During the
capture a dropped block is handed out again, but only to a step that follows all its possible users.
"""

from __future__ import annotations

import operator
import sys
import weakref
from collections import deque
from typing import TYPE_CHECKING, Any

from .capture import relaxed_capture_mode

if TYPE_CHECKING:
    from collections.abc import Callable

    from .branches import Branch, Branches, Clock
    from .devices import Device

_SMALLEST_STEP = 512


class GraphBlock:
    """Memory that bypasses CuPy's pool, so no earlier work can be using it. A drop frees it."""

    def __init__(self, device: Device, size: int) -> None:
        self.size, self._cuda = size, device.cupy.cuda
        for is_last_try in (False, True):
            try:
                self._memory = self._cuda.Memory(size)
                return
            except RuntimeError as error:
                if not device.is_out_of_memory(error):
                    raise
            if not is_last_try:
                device.cupy.get_default_memory_pool().free_all_blocks()
        raise MemoryError(f"{device.ctx} has no room for {size:,} more bytes")

    def pointer(self, owner: object) -> Any:
        """Return a pointer that keeps `owner` alive. `owner` must be this block, or hold it."""
        memory = self._cuda.UnownedMemory(
            self._memory.ptr, self.size, owner, self._memory.device_id
        )
        return self._cuda.MemoryPointer(memory, 0)

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            with relaxed_capture_mode():  # Otherwise freeing could invalidate somebody's capture.
                self._memory = None


def _rounded(size: int) -> int:
    """Round a size up, so that sizes within about an eighth of each other can share blocks."""
    step = max(_SMALLEST_STEP, 1 << size.bit_length() >> 4)
    return -(-size // step) * step


class _Lease:
    """Keeps a block alive for an array, which may outlive the graph."""

    __slots__ = ("__weakref__", "block")

    def __init__(self, block: GraphBlock) -> None:
        self.block = block


class GraphPool:
    """The blocks of one graph. Only the capturing thread allocates, but any thread may drop."""

    def __init__(self, device: Device, branches: Branches) -> None:
        self._device, self._branches = device, branches
        self.blocks: list[GraphBlock] = []
        # Each leased block has the branch and the number of the step that allocated it.
        self._leased: dict[weakref.ref[_Lease], tuple[GraphBlock, int, int]] = {}
        self._dropped: deque[weakref.ref[_Lease]] = deque()
        # Free blocks are listed by size, and then by the branch that dropped them. Each comes with
        # the clock that a step must have reached before it may reuse the block.
        self._free: dict[int, dict[int, deque[tuple[GraphBlock, Clock]]]] = {}

    def allocate(self, size: int, branch: Branch, may_reuse: bool) -> Any:
        cuda = self._device.cupy.cuda
        if not size:
            return cuda.MemoryPointer(cuda.Memory(0), 0)
        if cuda.runtime.getDevice() != self._device.ctx.device_id:
            raise ValueError(f"a CUDA graph for {self._device.ctx} cannot allocate on another GPU")
        block = self._reuse(_rounded(size), branch) if may_reuse else None
        if block is None:
            block = GraphBlock(self._device, _rounded(size))
            self.blocks.append(block)
        lease = _Lease(block)
        self._leased[weakref.ref(lease, self._dropped.append)] = block, branch.index, branch.steps
        return block.pointer(lease)

    def take_back(self, branch: Branch) -> None:
        """Make dropped blocks reusable. The branches' main streams must follow all work so far."""
        while self._dropped:
            block, home, step = self._leased.pop(self._dropped.popleft())
            # An array can have reached only those steps that follow the one that made it.
            users = [one.steps if one.clock[home] >= step else 0 for one in self._branches.all]
            by_branch = self._free.setdefault(block.size, {})
            by_branch.setdefault(branch.index, deque()).append((block, tuple(users)))

    def still_leased(self) -> list[Any]:
        """Return a byte array over each block that a live array is still using."""
        cupy = self._device.cupy
        blocks = [block for lease, (block, _, _) in self._leased.items() if lease() is not None]
        return [cupy.ndarray(one.size, "u1", one.pointer(one)) for one in blocks]

    def _reuse(self, size: int, branch: Branch) -> GraphBlock | None:
        """Take a free block that `branch` may use. For speed, only each list's ends are tried."""
        for free in self._free.get(size, {}).values():
            for end in (0, -1) if free else ():
                block, users = free[end]
                if all(map(operator.le, users, branch.clock)):
                    del free[end]
                    return block
        return None
