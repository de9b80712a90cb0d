"""Makes digests of values. A value has the same digest in every run of a script.

A digest leaves out what differs by chance: addresses, padding, the order of sets and dicts, the
names of temporary files, and the state of locks, files and the like. The walk keeps its own stack,
visits each object once, and runs no property and no ``__getattr__``. It relies on `hash`, so the
runs must share their ``PYTHONHASHSEED``.
"""

from __future__ import annotations

import datetime
import decimal
import enum
import fractions
import marshal
import pathlib
import random
import re
import sys
import tempfile
import types
import zlib
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy

from ...ctx.memory import read_back
from ..arrays.kinds import Kind, is_function, kind_of

_PACKAGE = __name__.partition(".")[0]
_NUMBERS = frozenset([type(None), bool, int, float, complex])
_SHOWN = (
    *(datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, fractions.Fraction),
    *(pathlib.PurePath, range, numpy.dtype, numpy.ufunc),
)
_TEMPORARY = tempfile.gettempdir()
_ADDRESS, _RANDOM_NAME = re.compile("0x[0-9a-f]{9,}"), re.compile("[a-z0-9_]{8,}")
_BYTES_PER_STEP, _CHUNK_ITEMS = 256, 2**18

Node = tuple[int, list[Any], bool]  # This has a digest, children, and whether their order counts.


def combine(*digests: int) -> int:
    return hash(marshal.dumps(digests, 2))


def digest_of_text(text: str) -> int:
    text = _ADDRESS.sub("", text) if "0x" in text else text
    head, folder, tail = text.partition(_TEMPORARY)
    return hash(head + folder + _RANDOM_NAME.sub("", tail) if folder else text)


def attributes_to_digest(thing: object) -> dict[Any, Any] | None:
    """Return the attributes of an instance that has no other state, or None for anything else."""
    kind = kind_of(thing)
    if kind.is_value or kind.may_be_array or kind.collection or not kind.has_attributes:
        return None
    return None if is_function(thing, kind) or _is_table(thing) else kind.storage.read(thing)


def _is_table(thing: object) -> bool:
    """Say whether this is a pandas object, whose arrays are not among its attributes."""
    return issubclass(type(thing), getattr(sys.modules.get("pandas.core.generic"), "NDFrame", ()))


class Digester:
    """Digests values, and remembers each object that it has seen.

    The values must not change while the digester is in use.
    """

    def __init__(self, steps: int = sys.maxsize, skipped: Iterable[int] = ()) -> None:
        """`steps` limits how many objects or blocks of bytes are read.

        An object beyond that limit has the digest zero, and so has one whose id is in `skipped`.
        """
        self._steps = steps
        self._known: dict[int, int] = dict.fromkeys(skipped, 0)
        self._kept: list[object] = []  # This keeps the ids from being reused.
        self.instances: dict[int, object] = {}  # These are the objects with attributes, by id.
        self.meetings = 0  # The walk has come to such an object this many times.

    def digest(self, value: Any) -> int:
        if type(value) in _NUMBERS:
            return hash(marshal.dumps(value, 2))
        known = self._known
        stack: list[tuple[object, Node | None]] = [(value, None)]
        while stack:
            thing, node = stack.pop()
            if node is not None:
                digests = [known[id(child)] for child in node[1]]
                known[id(thing)] = combine(node[0], *(digests if node[2] else sorted(digests)))
            elif id(thing) not in known:
                node = self._open(thing)
                known[id(thing)] = node[0]  # A cycle back to the object uses this partial digest.
                self._kept.append(thing)
                if node[1]:
                    stack.append((thing, node))
                    stack += [(child, None) for child in node[1]]
            self.meetings += id(thing) in self.instances
        return known[id(value)]

    def _spend(self, steps: int) -> bool:
        if steps > self._steps:
            return False
        self._steps -= steps
        return True

    def _open(self, thing: Any) -> Node:
        if type(thing) in _NUMBERS:
            return hash(marshal.dumps(thing, 2)), [], True
        try:
            return self._inspect(thing, kind_of(thing)) if self._spend(1) else (0, [], True)
        except (MemoryError, RecursionError):
            raise
        except Exception:  # It refuses to be inspected.
            return 0, [], True

    def _inspect(self, thing: Any, kind: Kind) -> Node:
        cls = type(thing)
        if cls is numpy.ndarray:
            return self._array(thing)
        if issubclass(cls, str):
            return digest_of_text(str.__str__(thing)), [], True
        name = hash(cls.__name__)
        if _is_table(thing):
            columns = [column for _, column in thing.items()] if thing.ndim == 2 else [thing]
            return name, [one.to_numpy() for one in [*thing.axes, *columns]], True
        base: Any = frozenset if issubclass(cls, frozenset) else kind.collection
        if base is not None and not kind.has_attributes:
            return self._collection(thing, base)
        state = [_copy_of_items(thing, base)] if base is not None else self._state(thing, kind)
        if issubclass(cls, enum.Enum):
            state = [kind.storage.read(thing).get("_name_")]
        elif kind.has_attributes and not (kind.is_value or is_function(thing, kind)):
            attributes = kind.storage.read(thing)
            if kind.may_be_array:  # An array's other private attributes are mostly caches.
                attributes = {k: v for k, v in attributes.items() if k == "_mask" or k[0] != "_"}
            else:
                self.instances[id(thing)] = thing
            state.append(attributes)
        return name, state, True

    def _collection(self, thing: Any, base: Any) -> Node:
        name, size = hash(base.__name__), base.__len__(thing)
        if size > self._steps:
            return combine(name, size), [], True
        items = list(dict.items(thing) if base is dict else base.__iter__(thing))
        is_ordered = base not in (dict, set, frozenset)
        if is_ordered and set(map(type, items)) <= _NUMBERS:
            return combine(name, zlib.crc32(marshal.dumps(items, 2))), [], True
        return name, items, is_ordered

    def _state(self, thing: Any, kind: Kind) -> list[Any]:
        """Return what an object holds apart from its attributes."""
        cls = type(thing)
        package = str(cls.__module__).partition(".")[0]
        if kind.is_ndarray:
            return [numpy.ndarray.view(thing, numpy.ndarray)]
        if issubclass(cls, numpy.generic):
            return [numpy.asarray(thing)]
        if issubclass(cls, (int, float)):
            return [int.__int__(thing) if issubclass(cls, int) else float.__float__(thing)]
        if issubclass(cls, _SHOWN) and (package == "numpy" or package in sys.stdlib_module_names):
            return [repr(thing)]
        if cls is slice:
            return [thing.start, thing.stop, thing.step]
        if cls is types.FunctionType:
            return [thing.__qualname__]
        if cls in (types.MethodType, types.BuiltinMethodType):
            return [thing.__self__]
        if cls is partial:
            return [thing.func, thing.args, thing.keywords]
        if issubclass(cls, random.Random):
            return [random.Random.getstate(thing)]
        if cls is numpy.random.Generator:
            return [thing.bit_generator.state]
        if cls is numpy.random.RandomState:
            return [thing.get_state(legacy=False)]
        if package == _PACKAGE and cls.__name__ in ("Tensor", "Buffer"):
            return [getattr(thing, "_buffer", thing).array]
        if package == "cupy" and kind.may_be_array:
            return [read_back(thing)]
        if package == "torch" and kind.may_be_array:
            is_unknown_to_numpy = "bfloat" in str(thing.dtype) or "float8" in str(thing.dtype)
            values = (thing.detach().float() if is_unknown_to_numpy else thing).numpy(force=True)
            return [values, thing.grad if thing.is_leaf else None]
        if kind.may_be_array:
            with memoryview(thing) as view:
                is_small = self._spend(view.nbytes // _BYTES_PER_STEP)
                return [
                    zlib.crc32(view if view.c_contiguous else view.tobytes()) if is_small else 0
                ]
        return []

    def _array(self, array: Any) -> Node:
        dtype = array.dtype
        header = hash((array.shape, dtype.str))
        if 0 in array.strides:  # A broadcast view may be far larger than its memory.
            array = array[tuple(slice(None if stride else 1) for stride in array.strides)]
        if dtype.names:
            return header, [array[name] for name in dtype.names], True
        if not self._spend(array.nbytes // _BYTES_PER_STEP) or not array.nbytes:
            return header, [], True
        if dtype.hasobject:
            return header, [array.ravel().tolist()], True
        if dtype.char in "gG":  # A long double has padding. Its value fits in two doubles.
            with numpy.errstate(all="ignore"):
                high = array.astype(complex)
                return header, [high, numpy.asarray(array - high).astype(complex)], True
        return combine(header, _checksum(array)), [], True


def _copy_of_items(thing: Any, base: Any) -> Any:
    return dict(dict.items(thing)) if base is dict else base(base.__iter__(thing))


def _checksum(array: Any) -> int:
    if array.size <= _CHUNK_ITEMS:
        return zlib.crc32(array.tobytes())
    checksum = 0
    flags: Any = ["external_loop", "buffered"]
    for chunk in numpy.nditer(array, flags, order="C", buffersize=_CHUNK_ITEMS):
        checksum = zlib.crc32(numpy.asarray(chunk).tobytes(), checksum)
    return checksum
