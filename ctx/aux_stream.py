"""A second stream for one op, joined to the op's own at both ends."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any, Self

from .errors import EngineError


class SyncedGPUAuxStream:
    """The context manager that ``get_gpu_aux_stream()`` returns.

    On a CPU context the code inside it runs in sequence.
    """

    def __init__(self) -> None:
        self._depth = 0

    def __enter__(self) -> Self:
        self._depth += 1
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._depth -= 1

    def get_stream(self) -> Any:
        """The auxiliary stream, to enter with ``with``."""
        if not self._depth:
            raise EngineError(
                "get_stream() works only inside `with op_ctx.get_gpu_aux_stream() as aux:`"
            )
        return nullcontext()
