"""What runs on Dask's workers.

A task returns its error among its outputs, rather than raising it. Its arrays therefore go on to
later tasks as they would in one process, and only the engine decides what has failed.
"""

from __future__ import annotations

import copy
import pickle
import time
import traceback
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy
from distributed import get_worker

from ...ctx.context import HOST
from ...ctx.errors import EngineError
from ..arrays.contents import replace_leaves
from ..core.node import new_node
from ..core.scheduler import Scheduler
from ..core.spec import new_spec
from ..core.thread_state import this_thread
from ..runtime.ndarrays import read_only_view
from ..tasks.arguments import Argument
from ..tasks.inputs import accept_result, new_inputs
from ..tasks.modes import call_in_modes
from .pickling import Pickler
from .stand_ins import summary_of
from .tracebacks import Frames, frames_of
from .views import received

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..tasks.modes import Modes
    from ..tasks.parameters import Use

RESULT = -1  # In `Slot.part`, this stands for the source's result rather than one of its arrays.


class Slot(NamedTuple):
    """Where an array or an Op's result comes from."""

    source: int  # This is an index into the task's sources.
    part: int  # This is an index into that source's arrays, or RESULT.
    axes: tuple[int, ...]  # These turn the canonical view into the argument.
    is_written: bool
    is_read_only: bool
    is_dependency: bool  # If so, the task is skipped when the source has failed.


class Placeholder:
    """Marks the place in a pickled argument where the value of a slot belongs."""

    def __init__(self, slot: int) -> None:
        self.slot = slot


class Call(NamedTuple):
    """A task's function and arguments, as they are pickled for a worker."""

    name: str
    fn: Callable[..., Any]
    values: list[Any]
    parameters: list[tuple[str, Use, bool]]  # These are the fields of each `Argument`.
    keywords: tuple[str, ...]  # These name the last values.
    numpy_errors: dict[str, Any]
    modes: Modes | None


class Outputs:
    """The arrays that a task has written, and its pickled result or error.

    Dask tells the driver the class of each finished task's value. The class says how the task
    ended, so the driver seldom needs to fetch the outputs. This base class means it returned None.
    """

    def __init__(self, arrays: list[Any], packed: bytes | None = None) -> None:
        self.arrays = arrays
        self.packed = packed
        self.timing: tuple[str, int, int] | None = None

    def __sizeof__(self) -> int:
        return int(sum(array.nbytes for array in self.arrays)) + len(self.packed or b"") + 200

    def unpack(self) -> Any:
        return None if self.packed is None else pickle.loads(self.packed)


class Returned(Outputs):
    """The task returned something other than None."""


class FailedOutputs(Outputs):
    """The task raised an error, or was skipped."""

    # The driver needs these if it cannot load the error. They are not set for a skipped task.
    worker: str
    summary: str
    frames: Frames


def keep(outputs: Outputs) -> Outputs:
    """Return the argument, so that submitting this function puts data on the cluster.

    Dask can run the task again if a worker dies, whereas scattered data would be lost.
    """
    return outputs


def without_arrays(outputs: Outputs) -> Outputs:
    report = copy.copy(outputs)
    report.arrays = []
    return report


class Payload:
    """A pickled call and its slots. Dask would search a tuple for keys and futures."""

    def __init__(self, call: bytes, slots: list[Slot]) -> None:
        self.call = call
        self.slots = slots


def run(payload: Payload, *sources: Outputs) -> Outputs:
    """Call a task on copies of the arrays that it writes. Dask runs this for each remote op."""
    began = time.time_ns()
    written = {
        place: sources[slot.source].arrays[slot.part].copy()
        for place, slot in enumerate(payload.slots)
        if slot.is_written
    }
    arrays = list(written.values())
    outputs: Outputs
    if any(
        slot.is_dependency and type(sources[slot.source]) is FailedOutputs for slot in payload.slots
    ):
        outputs = FailedOutputs(arrays)
    else:
        try:
            fill = partial(_fill, payload.slots, sources, written)
            result = _call(pickle.loads(payload.call), fill)
            outputs = Outputs(arrays) if result is None else Returned(arrays, _pack(result))
        except BaseException as error:
            outputs = _failed_with(error, arrays)
    outputs.timing = str(get_worker().name), began, time.time_ns()
    return outputs


def _fill(
    slots: list[Slot],
    sources: tuple[Outputs, ...],
    written: dict[int, Any],
    argument: Argument,
    value: Any,
) -> Any:
    if type(value) is not Placeholder:
        return value
    slot = slots[value.slot]
    if slot.part == RESULT:
        return accept_result(argument, sources[slot.source].unpack())
    array = received(written.get(value.slot, sources[slot.source].arrays[slot.part]))
    return (read_only_view(array) if slot.is_read_only else array).transpose(slot.axes)


_NO_ENGINE = Scheduler(None, 0)  # A node needs an owner, but a worker has no engine.


def _call(call: Call, fill: Callable[[Argument, Any], Any]) -> Any:
    inputs = new_inputs()
    arguments = [Argument(*parameter) for parameter in call.parameters]
    filled = [
        replace_leaves(value, partial(fill, argument), {})
        for argument, value in zip(arguments, call.values, strict=True)
    ]
    values = inputs.prepare(arguments, tuple(filled))
    count = len(values) - len(call.keywords)
    thread, op = this_thread(), new_node(new_spec(_NO_ENGINE, "op", call.name))
    op.spec.ctx = HOST
    thread.op = thread.task = op  # Any task that the function calls will then run at once.
    try:
        with numpy.errstate(**call.numpy_errors):
            keywords = dict(zip(call.keywords, values[count:], strict=True))
            fn = partial(call.fn, *values[:count], **keywords)
            result = fn() if call.modes is None else call_in_modes(call.modes, fn)
    finally:
        thread.op = thread.task = None
    inputs.finish(result)
    return result


def _pack(result: object) -> bytes:
    try:
        return Pickler.dumps(result)
    except Exception as error:
        raise TypeError(
            f"the task's result cannot be pickled to leave its worker: {error}"
        ) from error


def _failed_with(error: BaseException, arrays: list[Any]) -> FailedOutputs:
    outputs = FailedOutputs(arrays, _pack_error(error))
    outputs.worker = get_worker().address
    outputs.summary, outputs.frames = summary_of(error), frames_of(error)
    return outputs


def _pack_error(error: BaseException) -> bytes:
    try:
        packed = Pickler.dumps(error)
        pickle.loads(packed)
    except Exception:
        text = "".join(traceback.format_exception(error))
        packed = Pickler.dumps(EngineError(f"the task raised what cannot be pickled:\n{text}"))
    return packed
