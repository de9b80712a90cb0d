"""Recovers a task's error whose pickle loads on its worker, but not on the driver.

That happens when the error holds an object from a module that only the workers have, for example.
One such object makes a whole pickle fail. So the driver asks the worker to pickle the error again
in *pieces*, which load separately, and puts a stand-in in place of each piece that fails.

Pieces cost much more than one pickle does, which is why they are made only on request.
"""

from __future__ import annotations

import asyncio
import io
import pickle
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...ctx.errors import EngineError
from .exceptions import ExceptionReducer, State, new_instance, reduce_to_empty, restore
from .pickling import SCALARS, Pickler, PickleTrials
from .stand_ins import MOST_DEPTH, StandIn, attributes_to_copy, summary_of
from .tracebacks import traceback_of

if TYPE_CHECKING:
    from distributed import Client

    from .remote import FailedOutputs

_MOST_PARTS = 100  # An object or container with more parts is not divided, to limit the cost.
_CLASS_IS_MISSING = "this error's class cannot be loaded in this process"


def load_error(client: Client, outputs: FailedOutputs) -> BaseException | None:
    """Return as much of the task's error as can be had, or None if the task was skipped."""
    # Loading runs users' code, which may even raise SystemExit. No signal reaches this thread.
    try:
        return outputs.unpack()  # type: ignore[no-any-return]
    except BaseException as error:
        problem = summary_of(error)
    with suppress(BaseException):  # The worker may have gone.
        # Unlike a task, this call does not have to wait until the worker has a free thread.
        (packed,) = client.run(_repack, outputs.packed, workers=[outputs.worker]).values()
        return pickle.loads(packed)  # type: ignore[no-any-return]
    substitute = EngineError(
        f"the task raised an error that cannot be loaded in this process: {outputs.summary}"
    )
    substitute.add_note(f"loading it raised {problem}")
    return substitute.with_traceback(traceback_of(outputs.frames))


async def _repack(packed: bytes) -> bytes:
    """Dask calls this on the worker's event loop, which users' code must not block."""
    return await asyncio.to_thread(_pickle_in_pieces, packed)


def _pickle_in_pieces(packed: bytes) -> bytes:
    file = io.BytesIO()
    Pickler(file, _PieceReducer().reduce).dump(pickle.loads(packed))
    return file.getvalue()


class _Piece:
    """Unpickles as `value` where that can be loaded, and as `stand_in` elsewhere."""

    def __init__(self, value: object, stand_in: StandIn | None) -> None:
        self._packed, self._stand_in = b"", stand_in
        with suppress(Exception):  # An object may have parts that its own pickle leaves out.
            self._packed = Pickler.dumps(value)

    def __reduce__(self) -> tuple[Any, ...]:
        return _load_or, (self._packed, self._stand_in)


def _load_or(packed: bytes, default: object) -> Any:
    try:
        return pickle.loads(packed)
    except BaseException:
        return default


class _PieceReducer:
    """Reduces exceptions as `ExceptionReducer` does, but makes pieces of what they hold."""

    def __init__(self) -> None:
        self._whole = ExceptionReducer(PickleTrials(Pickler))
        # The key is a value's id and depth. The value is kept too, so that its id stays unique.
        self._divided: dict[tuple[int, int], tuple[object, object]] = {}

    def reduce(self, error: BaseException) -> tuple[Any, ...]:
        make, args, states, *_ = self._whole.reduce(error)
        by_own_method = args[0] if make is pickle.loads else b""
        cls, *group_args = reduce_to_empty(error)[1]
        args = by_own_method, _Piece(cls, None), group_args
        states = states and [self._divide_state(state) for state in states]
        return _make_instance, args, states, None, None, _restore_pieces

    def _divide_state(self, state: State) -> tuple[State, str | None]:
        """Also return the text for an `EngineError` that may have to replace this error."""
        args = tuple([self._divide(item, 0) for item in state.fields["args"]])
        attributes = {name: self._divide(value, 0) for name, value in state.attributes.items()}
        summary = None if type(state.error) is EngineError else summary_of(state.error)
        return state._replace(fields={**state.fields, "args": args}, attributes=attributes), summary

    def _divide(self, value: Any, depth: int) -> Any:
        if type(value) in (*SCALARS, str, bytes) or issubclass(type(value), BaseException):
            return value  # The pickler brings an exception back to `reduce`.
        key = id(value), depth
        if key not in self._divided:
            self._divided[key] = value, self._divide_anew(value, depth)
        return self._divided[key][1]

    def _divide_anew(self, value: Any, depth: int) -> Any:
        def divide(part: Any) -> Any:
            return self._divide(part, depth + 1)

        def may_divide(parts: Any) -> bool:
            return depth < MOST_DEPTH and len(parts) <= _MOST_PARTS

        if type(value) in (list, tuple, set, frozenset) and may_divide(value):
            return type(value)(map(divide, value))
        if type(value) is dict and may_divide(value):
            return {divide(key): divide(item) for key, item in value.items()}
        attributes = attributes_to_copy(value)
        parts = attributes.items() if may_divide(attributes) else ()
        return _Piece(value, StandIn(value, {name: divide(part) for name, part in parts}))


def _make_instance(by_own_method: bytes, cls: type | None, group_args: list[Any]) -> Any:
    if cls is None:
        return EngineError()
    error = _load_or(by_own_method, None)
    return new_instance(cls, *group_args) if error is None else error


def _restore_pieces(first: BaseException, entries: list[tuple[State, str | None]]) -> None:
    for state, summary in entries:
        if summary is not None and type(state.error) is EngineError:
            state.fields["args"] = (f"{_CLASS_IS_MISSING}: {summary}",)
            state = state._replace(attributes={}, replaced=[])
        restore(first, [state])
