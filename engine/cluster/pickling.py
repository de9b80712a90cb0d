"""Pickles what travels between the driver and the workers, with no change to `copyreg`."""

from __future__ import annotations

import io
import marshal
import pickle
from collections.abc import Callable
from types import CodeType
from typing import Any
from weakref import WeakSet

import cloudpickle
import numpy

from .exceptions import ExceptionReducer, reduce_to_empty
from .views import reduce_array

SCALARS = (type(None), bool, int, float, complex)

# The driver has sent these classes by value, so it has their originals.
_originals: WeakSet[type] = WeakSet()


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Extends cloudpickle, so that exceptions, views and classes arrive as they were."""

    is_driver = False

    def __init__(
        self, file: io.BytesIO, reduce_error: Callable[[BaseException], Any] | None = None
    ) -> None:
        super().__init__(file)
        self._reduce_error = reduce_error or ExceptionReducer(PickleTrials(type(self))).reduce

    @classmethod
    def dumps(cls, thing: object) -> bytes:
        file = io.BytesIO()
        cls(file).dump(thing)
        return file.getvalue()

    def reducer_override(self, thing: Any) -> Any:
        cls = type(thing)
        if issubclass(cls, BaseException):
            return self._reduce_error(thing)
        if issubclass(cls, numpy.ndarray):
            return reduce_array(thing)
        if cls is CodeType:  # cloudpickle would drop its file name from tracebacks.
            return marshal.loads, (marshal.dumps(thing),)
        reduced = super().reducer_override(thing)
        if issubclass(cls, type) and reduced is not NotImplemented and len(reduced) == 6:
            if self.is_driver:
                _originals.add(thing)
            make, args, state, _, _, set_state = reduced
            return make, args, (set_state, state), None, None, _fill_class
        return reduced


def _fill_class(cls: type, contents: tuple[Any, Any]) -> None:
    """Set the attributes of an unpickled class, unless this process has the original class.

    cloudpickle would replace the original's methods by copies, which see copies of the globals.
    """
    set_state, state = contents
    if cls not in _originals:
        set_state(cls, state)


class _LimitedFile(io.BytesIO):
    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._most_bytes = most_bytes

    def write(self, data: Any, /) -> int:
        if self.tell() + memoryview(data).nbytes > self._most_bytes:
            raise pickle.PicklingError("the pickle is too large")
        return super().write(data)


class PickleTrials:
    """Finds out whether a value can travel, by pickling and unpickling it in this process.

    Any exceptions inside the value are left empty, because their parts are tried separately.
    """

    def __init__(self, pickler: type[Pickler]) -> None:
        self._pickler = pickler
        self._classes: dict[int, tuple[object, bool]] = {}  # Holding a class keeps its id unique.

    def can_travel(self, value: object, most_bytes: int | None = None) -> bool:
        if type(value) in SCALARS:
            return True
        if id(value) in self._classes:
            return self._classes[id(value)][1]
        file = io.BytesIO() if most_bytes is None else _LimitedFile(most_bytes)
        try:
            self._pickler(file, reduce_to_empty).dump(value)
            pickle.loads(file.getvalue())
            can_travel = True
        except Exception:
            can_travel = False
        if issubclass(type(value), type) and most_bytes is None:
            self._classes[id(value)] = value, can_travel
        return can_travel

    def pickle_by_own_method(self, error: BaseException) -> bytes | None:
        """Pickle `error` by its class's `__reduce__`. Return None if that does not rebuild it."""

        def reduce_error(one: BaseException) -> Any:
            if one is error:
                return error.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
            return reduce_to_empty(one)

        file = io.BytesIO()
        try:
            self._pickler(file, reduce_error).dump(error)
            return file.getvalue() if type(pickle.loads(file.getvalue())) is type(error) else None
        except Exception:
            return None
