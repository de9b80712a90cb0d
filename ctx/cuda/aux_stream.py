"""A second stream for one op, which is synchronised with the op's own stream before and after."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, Self

from ..errors import EngineError

if TYPE_CHECKING:
    from .allocator import GpuCall


class SyncedGPUAuxStream:
    """The context manager that ``get_gpu_aux_stream()`` returns.

    On entry the auxiliary stream waits for the op's stream, and on exit the op's stream waits for
    it. The host never blocks. On a CPU context the code inside runs in sequence.
    """

    def __init__(self, call: GpuCall | None) -> None:
        self._call = call
        self._depth = 0

    def __enter__(self) -> Self:
        if self._call is not None:
            self._call.fork()
        self._depth += 1
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._depth -= 1
        if self._call is not None:
            self._call.join()

    def get_stream(self) -> Any:
        """Return the auxiliary stream, which a ``with`` block makes current.

        On a CPU context, return a context manager that does nothing. Raises `EngineError` outside
        the ``with`` block of this object.
        """
        if not self._depth:
            raise EngineError(
                "get_stream() works only inside `with op_ctx.get_gpu_aux_stream() as aux:`"
            )
        return nullcontext() if self._call is None else self._call.pair.aux_stream

    def __repr__(self) -> str:
        where = "the host" if self._call is None else self._call.pair.name
        return f"<SyncedGPUAuxStream of {where}>"
