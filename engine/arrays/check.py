"""Check mode: finds missing declarations by checksumming the arrays of each op."""

from __future__ import annotations

import ctypes
import inspect
import zlib
from typing import TYPE_CHECKING, Any, TypeVar

import numpy

from ...ctx.cuda.capture import is_capturing
from ...ctx.errors import EngineError
from ...ctx.memory import is_capturing_on, read_back
from .claims import Claim
from .index import Index
from .parts import claim_whole, claims_of
from .region_set import claims_of_op
from .regions import Regions

if TYPE_CHECKING:
    from collections.abc import Iterable

    from ..core.node import OpNode
    from .footprint import Footprint

Function = TypeVar("Function")

STILL_RUNNING = object()  # An op's function returns this if it has only started the op's work.
_PASSING_ON: list[object] = []


def passes_results_on(fn: Function) -> Function:
    """Mark a function of the engine's own that returns what another op has returned.

    Check mode lets such a function return a view of its arguments.
    """
    _PASSING_ON.append(fn)
    return fn


def _checksum(claim: Claim) -> int:
    if claim.gpu is not None:
        return zlib.crc32(read_back(claim.holder).tobytes())
    if claim.twin is not None:
        claim = claim_whole(claim.holder)  # Its memory may have moved.
    layout = claim.layout
    if layout.is_empty:
        return 0
    memory: Any = (ctypes.c_char * layout.span).from_address(claim.start)
    shape = [*[size for _, size in layout.dims], layout.run]
    strides = [*[stride for stride, _ in layout.dims], 1]
    return zlib.crc32(numpy.ndarray(shape, numpy.uint8, memory, 0, strides).tobytes())


def _arrays(op: OpNode) -> list[Claim]:
    return [
        claim
        for claim in claims_of_op(op)
        if not claim.layout.is_empty and (claim.on_host or claim.gpu is not None)
    ]


def _may_write(claim: Claim) -> bool:
    return claim.mode.writes or claim.mode.changes


def _place(claim: Claim) -> object:
    return claim.start, claim.layout.run, claim.layout.dims


def _overlapping(claims: Iterable[Claim], others: list[Claim]) -> set[Footprint]:
    """Return the items of `claims` that share a byte with any of `others`."""
    if not others:
        return set()
    index, found = Index(), list[Any]()
    entries = [index.add(claim) for claim in claims]
    try:
        for other in others:
            index.search(other, found)
    finally:
        for entry in entries:  # The collector cannot see the cycles in an index.
            index.remove(entry)
    return set(found)


def check_arrays_of(regions: Regions, op: OpNode) -> None:
    """Wrap the op's function in `Checked`. In check mode, the pusher calls this for each op."""
    if op.targets is not None and op.call is not None:
        op.set_call(Checked(op, op.call.fn, regions), op.call.args, op.call.context_vars)


class Checked:
    """Calls an op's function, and compares checksums of its arrays from before and after."""

    def __init__(self, op: OpNode, fn: Any, regions: Regions) -> None:
        """This runs on the pusher's thread, without the lock."""
        self._op, self._fn = op, fn
        # These have the checksums that the op should find, and those that it leaves. Each is in a
        # list, which stays empty until the checksum is known.
        self._expected: dict[Claim, list[int]] = {}
        self._left: dict[Claim, list[int]] = {
            claim: [] for claim in _arrays(op) if claim.mode.writes
        }
        self._left_at = {_place(claim): checksum for claim, checksum in self._left.items()}
        self._writes = regions.writes
        for claim in _arrays(op):
            pending = regions.scheduler.lock.read(regions.writers_of, claim)
            if not pending:
                if claim.gpu is None or not is_capturing_on(claim.gpu):
                    self._expected[claim] = [_checksum(claim)]
            elif len(pending) == 1 and isinstance(
                writer := getattr(pending[0].call, "fn", None), Checked
            ):
                self._expected[claim] = writer._left_at.get(_place(claim), [])

    def __call__(self, op_ctx: Any, *args: Any) -> Any:
        op = self._op
        arrays = _arrays(op)
        before = {claim: _checksum(claim) for claim in arrays}
        for claim, expected in self._expected.items():
            # Another thread may have pushed a writer between the checksum and the link.
            if expected and expected[0] != before[claim] and claim.writes_before == self._writes:
                raise EngineError(
                    f"{_label(claim, op)} changed after the op was pushed. Call de.wait() on it "
                    "before changing it, or declare it in the op that does"
                )
        result = self._fn(op_ctx, *args)
        if not (op.spec.needs_completion or result is STILL_RUNNING or inspect.iscoroutine(result)):
            if (stream := op_ctx.get_stream()) is not None:
                if is_capturing(stream):
                    return result  # The op fails for leaving its capture open.
                stream.synchronize()
            self._check_reads(before)
            if id(getattr(self._fn, "fn", None)) not in map(id, _PASSING_ON):
                self._check_result(result, arrays)
            for claim, checksum in self._left.items():
                checksum.append(_checksum(claim))
        return result

    def _check_reads(self, before: dict[Claim, int]) -> None:
        reads = [claim for claim in before if not _may_write(claim)]
        written = _overlapping(reads, list(filter(_may_write, before)) if reads else [])
        for claim in reads:
            if claim not in written and _checksum(claim) != before[claim]:
                raise EngineError(
                    f"{_label(claim, self._op)} is declared as only read, but changed while the op "
                    "ran. If the op changes it, mark it de.InOut or list it in writes"
                )

    def _check_result(self, result: object, arrays: list[Claim]) -> None:
        """Raise if the result has a view of an argument.

        Arrays inside objects are left out on both sides, since objects often share them on purpose.
        """
        holders = {id(own.holder) for own in arrays if _may_write(own)}
        parts = [p for p in claims_of(result) if not (p.is_inner or id(p.holder) in holders)]
        arrays = [claim for claim in arrays if not claim.is_inner]
        viewed = _overlapping(arrays, [part for part in parts if not part.layout.is_empty])
        for claim in arrays:
            if claim in viewed:
                raise EngineError(
                    f"a view of {_label(claim, self._op)} was returned, and a later write "
                    "would change that result. Return a copy"
                )


def _label(claim: Claim, op: OpNode) -> str:
    return f"argument {claim.argument!r} of op {op.spec.name!r}"
