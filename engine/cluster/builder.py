"""Turns a task's call into a Dask task."""

from __future__ import annotations

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy

from ..arrays.claims import Claim, claim_ndarray
from ..arrays.contents import replace_leaves
from ..arrays.kinds import is_changed_by_use
from ..arrays.overlap import overlaps
from ..arrays.parts import claims_of
from ..arrays.region_set import claims_of_op
from ..arrays.regions import failed_claims
from ..core.node import Outcome
from ..core.scheduler import scheduler_of
from ..tasks.arguments import Argument
from ..tasks.binding import CallBinding
from ..tasks.definition import TaskDefinition
from ..tasks.inputs import accept_result
from ..tasks.task import CompositeTask, Task
from . import remote
from .pickling import Pickler
from .remote import RESULT, Call, FailedOutputs, Outputs, Payload, Placeholder, Slot
from .sharing import SharedArray, SharedArrays
from .tiles import Tile, Tiles, canonical_view, identity
from .versions import Version, fetch, submit
from .views import bytes_to_send, copy_to_send, is_read_only, overlaps_itself

if TYPE_CHECKING:
    from distributed import Client

    from ..core.access import Use
    from ..core.node import OpNode
    from ..tasks.parameters import Selections

MOST_DEPTH = 256  # Once a task has this many generations of ancestors, they are cut off.
_SHARED_BYTES = 2**16  # A read array of this size or more is sent once for all its readers.


class Skipped(Exception):
    """One of the op's inputs has failed since the op became ready."""


def can_run_remotely(op: OpNode) -> bool:
    """Whether the op is a task that would have the same effect if it ran on a worker."""
    binding = None if op.call is None else op.call.fn
    if (
        not isinstance(binding, CallBinding)
        or binding.is_local
        or op.spec.no_skip
        or (op.run and op.run.resources)
    ):
        return False
    if any(argument.mode.writes for argument, _ in binding.implied):
        return False
    if not all(isinstance(target, Outcome) for target in op.kept or ()):
        return False  # One of its arguments stands for a variable.
    if not all(map(_is_only_order, op.all_uses())):
        return False
    claims = claims_of_op(op)
    if not all(_can_be_sent(claim, claims) for claim in claims):
        return False
    # An array in a default argument would be pickled with the function, even if it were stale.
    return all(claim.is_object() for _, value in binding.implied for claim in claims_of(value))


def _is_only_order(use: Use) -> bool:
    """Whether the use only orders the op, rather than standing for data on the driver.

    That rules out a variable of the user's, and a change to another op's result.
    """
    var = use.var
    return var.is_result or (var.is_internal and not (use.mode.writes and var.carries_failure))


def _can_be_sent(claim: Claim, claims: list[Claim]) -> bool:
    if claim.only_orders and claim.mode.writes and not is_changed_by_use(claim.holder):
        # Either another claim covers the data, or this is a sparse matrix that a read may sort.
        return True
    if claim.is_object():
        is_path = isinstance(claim.holder, str)  # A worker may not see the driver's files.
        return not (claim.mode.writes or is_path)
    if claim.is_inner:  # The array is pickled as part of the object that holds it.
        return claim.on_host and not claim.mode.writes
    if type(claim.holder) is not numpy.ndarray or claim.holder.dtype.hasobject:
        return False
    return not claim.mode.writes or _is_written_alone(claim, claims)


def _is_written_alone(written: Claim, claims: list[Claim]) -> bool:
    """Whether a worker can write a copy of the array, which needs it to overlap nothing."""
    array = written.holder
    if is_read_only(array) or written.layout.is_empty:
        return False
    if array.nbytes > written.layout.span or overlaps_itself(array):
        return False
    return not any(other is not written and overlaps(other, written) for other in claims)


class TaskBuilder:
    """Finds where each argument of one call is, and submits the call to Dask."""

    def __init__(
        self, op: OpNode, client: Client, tiles: Tiles, shared: SharedArrays, ready_at: int
    ) -> None:
        self._op, self._ready_at = op, ready_at
        self._client, self._tiles, self._shared = client, tiles, shared
        self._slots: list[Slot] = []
        self._embedded = Outputs([])  # These arrays travel inside the task, as source 0.
        self._sources: dict[Version, int] = {}  # The other sources are numbered from 1.
        self.written: list[Claim] = []
        self.dependencies: list[Version] = []  # If one of these fails, the op is skipped.
        self._borrowed: list[SharedArray] = []

    def submit(self, binding: CallBinding, args: tuple[Any, ...]) -> Version:
        """Submit the call and return its outputs. Raise `Skipped` if an input has failed."""
        op = self._op
        values = [
            replace_leaves(value, partial(self._prepare, argument), {})
            for argument, value in zip(binding.arguments, args, strict=True)
        ]
        # A tile may have failed and been unlisted since this op became ready.
        if scheduler_of(op).lock.call(failed_claims, op):
            raise Skipped
        parameters = [(one.name, one.mark, one.is_protected) for one in binding.arguments]
        errors = {
            kind: mode for kind, mode in numpy.geterr().items() if mode not in ("call", "log")
        }
        call = _pickled(
            Call(
                op.spec.name,
                binding.fn,
                values,
                parameters,
                binding.keywords,
                errors,
                binding.modes,
            )
        )
        self._cut_ancestry()
        futures = [version.future for version in self._sources]
        payload = Payload(call, self._slots)
        future = submit(
            self._client,
            op.spec.name,
            remote.run,
            payload,
            self._embedded,
            *futures,
            priority=op.spec.priority,
        )
        depth = 1 + max([version.depth for version in self._sources], default=0)
        version = Version(future, depth, op.generation)
        for part, claim in enumerate(self.written):
            self._shared.outdate(claim)
            self._tiles.publish(claim, op, version, part)
        self._sources.clear()
        self._embedded = Outputs([])
        return version

    def give_back(self) -> None:
        """Release the shared arrays and the versions that the task needed."""
        self._shared.give_back(self._borrowed)
        self.dependencies.clear()

    def _prepare(self, argument: Argument, value: Any) -> Any:
        """Return what to pickle for one value: a `Placeholder` for an array or a remote result."""
        if isinstance(value, Outcome):
            version = getattr(value._node.job, "version", None)
            if version is None:
                # The Op may have failed and dropped its job since this op became ready.
                if value._node.phase.state in ("failed", "skipped", "cancelled"):
                    raise Skipped
                accept_result(argument, value._value)
                return replace_leaves(value._value, partial(self._prepare, argument), {})
            self.dependencies.append(version)
            return self._add(Slot(self._number(version), RESULT, (), False, False, True))
        if type(value) is not numpy.ndarray or value.dtype.hasobject:
            if arrays := [claim for claim in claims_of(value) if not claim.is_object()]:
                self._write_back(self._tiles.overlapping(arrays), argument)
            return value
        claim, (view, axes) = claim_ndarray(value), canonical_view(value)
        version, part = self._find(claim, view, argument)
        if argument.mode.writes:
            self.written.append(claim)
        usage = axes, argument.mode.writes, is_read_only(value)
        if version is None:
            self._embedded.arrays.append(copy_to_send(view))
            return self._add(Slot(0, len(self._embedded.arrays) - 1, *usage, False))
        is_dependency = argument.mode.reads and self._may_have_failed(version)
        if is_dependency:
            self.dependencies.append(version)
        return self._add(Slot(self._number(version), part, *usage, is_dependency))

    def _find(self, claim: Claim, view: Any, argument: Argument) -> tuple[Version | None, int]:
        """Return the version that has the view and its index there, or None to embed the view."""
        tiles = self._tiles.overlapping([claim])
        if len(tiles) == 1 and tiles[0].identity == identity(view):
            (tile,) = tiles
            if not tile.version.is_dead():
                return tile.version, tile.part
        self._write_back(tiles, argument)
        if argument.mode.writes or bytes_to_send(view) < _SHARED_BYTES:
            return None, 0
        return self._shared.borrow(claim, view, self._borrowed), 0

    def _write_back(self, tiles: list[Tile], argument: Argument) -> None:
        for version, outputs in self._tiles.write_back(tiles).items():
            is_bad = isinstance(outputs, FailedOutputs) or not isinstance(outputs, Outputs)
            if is_bad and argument.mode.reads and self._may_have_failed(version):
                raise Skipped

    def _may_have_failed(self, version: Version) -> bool:
        """Whether the version's task may have a failure that should make this op skip.

        It cannot if it retired before this op became ready, or failures have been cleared since.
        """
        is_unknown = version.retired_at is None or version.retired_at > self._ready_at
        return is_unknown and version.generation == self._op.generation

    def _number(self, version: Version) -> int:
        return self._sources.setdefault(version, 1 + len(self._sources))

    def _add(self, slot: Slot) -> Placeholder:
        self._slots.append(slot)
        return Placeholder(len(self._slots) - 1)

    def _cut_ancestry(self) -> None:
        """Replace deep sources by checkpoints, so that Dask can forget their ancestors."""
        if any(version.depth >= MOST_DEPTH for version in self._sources):
            # Sources of half that depth are replaced too, or they would soon need a checkpoint.
            deep = [version for version in self._sources if version.depth >= MOST_DEPTH // 2]
            for version, outputs in fetch(self._client, deep).items():
                version.future = submit(self._client, "checkpoint", remote.keep, outputs)
                version.depth = 0


class _TaskOnWorker(CompositeTask[Any]):
    """A task that a remote task calls.

    Its definition is made on first use, because its function may be only partly unpickled when
    this object is made.
    """

    def __init__(self, fn: Any, selections: Selections) -> None:
        self.__wrapped__, self._selections = fn, selections

    @cached_property
    def _definition(self) -> TaskDefinition:  # type: ignore[override]
        return TaskDefinition(self.__wrapped__, self._selections)


class _CallPickler(Pickler):
    is_driver = True

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, Task):
            return _TaskOnWorker, (thing.__wrapped__, thing._definition.selections)  # type: ignore[attr-defined]
        return super().reducer_override(thing)


def _pickled(call: Call) -> bytes:
    try:
        return _CallPickler.dumps(call)
    except Exception as error:
        culprit = "its function, or something that it refers to,"
        for (name, *_), value in zip(call.parameters, call.values, strict=True):
            try:
                _CallPickler.dumps(value)
            except Exception:
                culprit = f"its argument {name!r}"
        raise TypeError(
            f"{call.name} cannot go to the cluster, as {culprit} cannot be pickled ({error}); "
            f"keep it in this process with {call.name}.options(local=True)"
        ) from error
