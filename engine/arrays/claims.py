"""Makes claims, which say what memory an op uses, for any kind of array and for other objects.

An object that is not an array gets a range of addresses of its own, beyond all real memory. A field
of the object is one byte in the lower half of that range, so fields conflict with the whole object
but not with each other.

An op that writes an object also claims the objects inside it, each by one byte in the upper half.
Such claims conflict with a claim on the whole inner object, but not with each other. So two objects
that share their settings stay independent. An op with field marks reads the whole upper half, and
so conflicts with them too.
"""

from __future__ import annotations

import mmap
import os
import sys
import zlib
from array import ArrayType
from functools import lru_cache
from math import prod
from types import ModuleType
from typing import Any

import numpy

from ...ctx.cuda.devices import gpu_of, load_cupy, owner_of
from ...ctx.memory import is_capturing_on
from ..core.access import READ, AccessMode
from ..runtime.cpython import identity
from ..runtime.free_lists import use_free_lists
from ..runtime.ndarrays import address_of_array, simple_owner_of_array
from ..runtime.private import is_ctypes_owner
from .footprint import Footprint, Layout, layout_of, layout_of_ndarray

_READ = READ
_NDARRAY = numpy.ndarray
_BEYOND_MEMORY = 2**61
_OBJECT_BYTES, _HALF, _ADDRESS_MASK = 2**17, 2**16, 2**47 - 1
_MOST_HOLDERS = 1024  # After this many claims, a byte of the upper half is used again.
_ONE_BYTE, _WHOLE_OBJECT = Layout((), (), 1), Layout((), (), _OBJECT_BYTES)
_UPPER_HALF = Layout((), (), _HALF)
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)
_RESIZABLE = (bytearray, mmap.mmap, ArrayType)
_MOST_BASES = 64


class Claim(Footprint):
    """One use of an array or object by an op.

    The *holder* is the array or object that the op was given, and the claim keeps it alive until
    the op retires. The *owner* is the object whose death frees the memory, such as the base of a
    view.
    """

    holder: Any
    keeper: object = None  # This keeps the memory alive, unless the holder itself does.
    is_borrowed = False  # The memory might outlive its keeper.
    # If the owner can be resized, this is where all of its memory was at the push.
    extent: Footprint | None = None
    parts: list[Claim] | None = None  # These are the fields, if the dtype has gaps between them.
    owns_gaps = False  # The gaps between its parts are padding, and not the fields of another view.
    on_host: bool  # A GPU op's writes to host memory are visible only once the op has finished.
    gpu: int | None = None  # This is the device of a CuPy array.
    argument: str
    mode: AccessMode
    is_suspect = False  # Its op failed by writing to this or another read-only view.
    twin: Claim | None = None  # If the memory can move, this claims the holder by its identity.
    only_orders = False  # A failure of the op does not poison this memory.
    is_inner = False  # It was found inside another object.
    region: Any = None
    writes_before = 0  # This many writes had been pushed before its op.

    def repeat(self, holder: Any) -> Claim:
        """Return a claim on the same array or object, for another op."""
        if self.twin is None:
            claim = _new_claim(holder, self.start - self.layout.offset, self.layout)
            claim.on_host, claim.gpu = self.on_host, self.gpu
            claim.keeper, claim.is_borrowed, claim.parts = self.keeper, self.is_borrowed, self.parts
            claim.extent, claim.owns_gaps = self.extent, self.owns_gaps
        else:
            claim = claim_array(holder) or self  # Its memory may have moved.
        claim.is_inner = self.is_inner
        if self.only_orders:
            claim.only_order()
        return claim

    def only_order(self) -> None:
        """Make this claim order its op, without being poisoned if the op fails."""
        self.only_orders = True
        if self.twin is not None:
            self.twin.only_orders = True

    def copy_at(self, footprint: Footprint) -> Claim:
        """Return a claim on other memory of the same owner. It has no holder until `repeat`."""
        claim = _new_claim(None, footprint.start - footprint.layout.offset, footprint.layout)
        claim.on_host, claim.gpu, claim.argument = self.on_host, self.gpu, self.argument
        claim.keeper, claim.is_borrowed, claim.parts = self.keeper, self.is_borrowed, self.parts
        claim.twin, claim.is_inner = self.twin, self.is_inner
        return claim

    def is_object(self) -> bool:
        return self.start >= _BEYOND_MEMORY

    def anchor(self) -> object:
        """Return the owner, or else the last object that is known to keep the memory alive."""
        return self.holder if self.keeper is None else self.keeper

    def owner(self) -> object:
        """Return the object whose death frees the memory, or None if that is not known."""
        return None if self.is_borrowed else self.anchor()


def _new_claim(holder: Any, address: int, layout: Layout) -> Claim:
    claim = Claim.__new__(Claim)
    claim.set_place(address + layout.offset, layout)
    claim.holder = holder
    claim.on_host, claim.argument, claim.mode = True, "", _READ
    return claim


def claim_footprint(holder: object, footprint: Footprint) -> Claim:
    address = footprint.start - footprint.layout.offset
    return _with_keeper(_new_claim(holder, address, footprint.layout), holder)


def claim_object(thing: object) -> Claim:
    # Objects lie at least 8 bytes apart, at addresses of at most 47 bits.
    address = _BEYOND_MEMORY + ((identity(thing) & _ADDRESS_MASK) >> 3) * _OBJECT_BYTES
    claim = _new_claim(thing, address, _WHOLE_OBJECT)
    claim.on_host = False
    return claim


def claim_field(whole: Claim, name: str) -> Claim:
    """Narrow a new claim on an object to one of its fields.

    Two names may get the same byte, which does no more harm than to order their ops.
    """
    place = zlib.crc32(ascii(name).encode()) % _HALF
    whole.set_place(whole.start + place, _ONE_BYTE)
    return whole


def claim_through_holder(thing: object, turn: int) -> Claim:
    """Claim an object for an op that writes another object, which holds this one.

    Each such op must pass the next `turn`, so that it gets a byte of its own.
    """
    claim = claim_object(thing)
    claim.set_place(claim.start + _HALF + turn % _MOST_HOLDERS, _ONE_BYTE)
    return claim


def claim_against_writers(thing: object) -> Claim:
    """Return a claim that overlaps all claims on an object except those on its fields."""
    claim = claim_object(thing)
    claim.set_place(claim.start + _HALF, _UPPER_HALF)
    return claim


def claim_text(text: str) -> Claim:
    """Claim something outside the process, such as a file, by its name."""
    claim = claim_object(sys.intern(text))
    claim.is_borrowed = True  # The thing that the text names outlives the string.
    return claim


def claim_path(path: Any) -> Claim:
    return claim_text(os.path.abspath(os.fsdecode(path)))


def claim_ndarray(array: Any) -> Claim:
    claim = _new_claim(array, address_of_array(array), layout_of_ndarray(array))
    claim.keeper = simple_owner_of_array(array)
    return claim if claim.keeper is not None else _with_fields_and_keeper(claim, array)


def _with_fields_and_keeper(claim: Claim, array: Any) -> Claim:
    address = address_of_array(array)
    if array.dtype.names and (fields := _fields_of(array.dtype)) != [(0, (), (), array.itemsize)]:
        claim.parts = [
            _new_claim(None, address + at, layout_of(array.shape + shape, array.strides + steps, n))
            for at, shape, steps, n in fields
            if n and all(shape)
        ]
    _with_keeper(claim, array)
    if claim.parts is not None:
        claim.owns_gaps = _has_whole_records(array, claim.owner())
    return claim


def _has_whole_records(view: Any, owner: Any) -> bool:
    """Say whether a view has all the fields of its owner's records.

    The view's dtype cannot tell, since padding looks the same as fields that were left out.
    """
    if not isinstance(owner, _NDARRAY) or owner.itemsize != view.itemsize:
        return False
    steps = (address_of_array(view) - address_of_array(owner), *view.strides)
    is_aligned = not any(step % view.itemsize for step in steps)
    return is_aligned and _fields_of(view.dtype) == _fields_of(owner.dtype)


@lru_cache(256)
def _fields_of(dtype: Any) -> list[tuple[int, tuple[int, ...], tuple[int, ...], int]]:
    """Return the offset, shape, strides and size of each run of adjacent fields in a record."""
    if not dtype.base.names:
        return [(0, (), (), dtype.itemsize)]
    if dtype.shape:
        count, step = (prod(dtype.shape),), (dtype.base.itemsize,)
        return [(at, count + s, step + t, n) for at, s, t, n in _fields_of(dtype.base)]
    runs: list[Any] = []
    for field, offset, *_ in [dtype.fields[name] for name in dtype.names]:
        for at, shape, steps, size in _fields_of(field):
            if runs and not (shape or runs[-1][1]) and runs[-1][0] + runs[-1][3] == offset + at:
                runs[-1] = runs[-1][0], (), (), runs[-1][3] + size
            else:
                runs.append((offset + at, shape, steps, size))
    return runs


def _with_keeper(claim: Claim, keeper: Any) -> Claim:
    """Follow a view's bases to the object that keeps its memory alive, and note that in `claim`.

    The search goes past a memoryview, which may be released later.
    """
    for _ in range(_MOST_BASES):
        base: Any = None
        if isinstance(keeper, _NDARRAY):
            owns = keeper.flags.owndata
            base = None if owns else keeper.base
        elif type(keeper) is memoryview:
            owns, base = False, keeper.obj
        elif gpu_of(keeper) is not None:
            owner = owner_of(keeper)
            owns = owner is not None
            keeper, base = (owner, None) if owns else (keeper, keeper.base)
        elif _is_tensor(keeper):
            keeper = keeper.untyped_storage()
            owns = keeper.resizable()
        elif str(type(keeper).__module__).partition(".")[0] == "numpy":  # `as_strided` makes one.
            owns, base = False, getattr(keeper, "base", None)
        elif isinstance(keeper, _RESIZABLE):
            owns, claim.extent = True, _extent_of(keeper)
        else:
            owns = isinstance(keeper, bytes) or is_ctypes_owner(keeper)
        if base is None:
            break
        keeper = base
    claim.keeper, claim.is_borrowed = None if keeper is claim.holder else keeper, not owns
    return claim


def _extent_of(owner: Any) -> Footprint:
    view = numpy.frombuffer(owner, numpy.uint8)
    return _new_claim(None, address_of_array(view), layout_of((), (), view.size))


def claim_array(array: Any) -> Claim | None:
    """Return a claim on the memory of any kind of array, or None for anything else."""
    if issubclass(type(array), _NDARRAY):
        return claim_ndarray(array)
    if isinstance(array, numpy.void) and array.base is not None:
        return claim_ndarray(numpy.asarray(array))  # A record is a view.
    if isinstance(array, (numpy.generic, type, ModuleType)):
        return None
    if (gpu := gpu_of(array)) is not None:
        layout = layout_of(array.shape, array.strides, array.itemsize)
        claim = _new_claim(array, array.data.ptr, layout)
        claim.on_host, claim.gpu = False, gpu
        return _with_keeper(claim, array)
    if _is_tensor(array):
        return _claim_tensor(array, sys.modules["torch"])
    if hasattr(array, "__cuda_array_interface__"):
        return _claim_cuda_array(array, array.__cuda_array_interface__)
    view = _host_view(array)
    if view is not None:
        claim = claim_ndarray(view)
        claim.holder = array  # A view that lived on would stop a bytearray from growing.
        return claim if isinstance(array, memoryview) else _with_twin(claim)
    if hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _DLPACK_CUDA:
        is_capturing = is_capturing_on(array.__dlpack_device__()[1])
        view = load_cupy().from_dlpack(_Unordered(array) if is_capturing else array)
        return _claim_cuda_array(array, view.__cuda_array_interface__)
    return None


class _Unordered:
    """Exports an array without making the current stream wait, which would spoil its capture."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __dlpack_device__(self) -> Any:
        return self._array.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**{**options, "stream": -1})


def _host_view(array: Any) -> Any:
    try:
        buffer = memoryview(array)
    except TypeError:
        if hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _DLPACK_HOST:
            return numpy.from_dlpack(array)
        return None
    if buffer.format.startswith("T{") and isinstance(buffer.obj, (_NDARRAY, numpy.void)):
        return _records_in(buffer, numpy.asarray(buffer.obj))
    return numpy.frombuffer(buffer, numpy.uint8) if buffer.c_contiguous else numpy.asarray(buffer)


def _records_in(buffer: Any, records: Any) -> Any:
    """Return the rows of `records` that a memoryview shows.

    NumPy cannot always convert the memoryview itself, as its format omits a record's trailing gap.
    """
    if (buffer.shape, buffer.strides) == (records.shape, records.strides):
        return records[...]
    if buffer.c_contiguous and not records.dtype.hasobject:
        return numpy.frombuffer(buffer, records.dtype)
    return numpy.asarray(buffer)


def _is_tensor(thing: object) -> bool:
    kind = getattr(sys.modules.get("torch"), "Tensor", None)  # It may be half imported.
    return isinstance(kind, type) and isinstance(thing, kind)


def _claim_tensor(tensor: Any, torch: Any) -> Claim:
    # DLPack would refuse a tensor that requires a gradient, or whose dtype NumPy lacks.
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return claim_object(tensor)
    itemsize = tensor.element_size()
    strides = tuple([stride * itemsize for stride in tensor.stride()])
    claim = _new_claim(tensor, tensor.data_ptr(), layout_of(tuple(tensor.shape), strides, itemsize))
    claim.on_host = tensor.is_cpu
    return _with_twin(_with_keeper(claim, tensor))


def _with_twin(claim: Claim) -> Claim:
    """Add a claim by identity, for an array whose memory may move, as a bytearray's does."""
    claim.twin = claim_object(claim.holder)
    claim.twin.only_orders = not claim.layout.is_empty
    if claim.keeper is claim.holder:
        claim.twin.extent = claim.extent
    return claim


def _claim_cuda_array(array: Any, interface: dict[str, Any]) -> Claim:
    shape, itemsize = tuple(interface["shape"]), numpy.dtype(interface["typestr"]).itemsize
    strides = interface.get("strides")
    if strides is None:
        shape, strides = (prod(shape),), (itemsize,)
    claim = _new_claim(array, interface["data"][0], layout_of(shape, tuple(strides), itemsize))
    claim.on_host, claim.is_borrowed = False, True
    return claim


use_free_lists(Claim)
