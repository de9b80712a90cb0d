"""Reads the footprint of any kind of array. Other objects get one byte that stands for them."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

import numpy

from ...ctx.devices import gpu_of, load_cupy
from ..core import COMPILED
from .footprint import Footprint, Layout, layout_of

_READS_C_FIELDS = COMPILED
_NDARRAY = numpy.ndarray
_BEYOND_MEMORY = 2**61
_ONE_BYTE = Layout((), (), 1)
_DLPACK_HOST, _DLPACK_CUDA = (1, 3), (2, 13)


class Claim(Footprint):
    """One mention of an array or object by an op. It keeps `holder` alive until the op retires."""

    def set_up(self, holder: Any, address: int, layout: Layout) -> None:
        self.set_place(address + layout.offset, layout)
        self.holder = holder
        self.on_host = True  # so what a GPU op does to it shows only once that has finished
        self.gpu: int | None = None  # of a CuPy array
        self.argument = ""
        self.reads = True
        self.writes = False
        self.is_suspect = False  # its op failed by writing to this or another read-only view
        self.twin: Claim | None = None  # by identity, for what can move its memory
        self.only_orders = False
        self.region: Any = None
        self.writes_before = 0  # how many had been pushed before its op

    def repeat(self, holder: Any) -> Claim:
        """The same mention, by another op."""
        if self.twin is None:
            claim = _new_claim(holder, self.start - self.layout.offset, self.layout)
            claim.on_host, claim.gpu = self.on_host, self.gpu
        else:
            claim = claim_array(holder) or self  # its memory may have moved
        claim.argument, claim.reads, claim.writes = self.argument, self.reads, self.writes
        return claim

    def is_object(self) -> bool:
        return self.start >= _BEYOND_MEMORY

    def owner(self) -> object:
        """What must live for the memory to."""
        owner = self.holder
        while not self.is_object():
            if hasattr(owner, "untyped_storage"):
                storage = owner.untyped_storage()
                return storage if storage.resizable() else [storage]  # a list is kept alive
            base = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
            if base is None:
                break
            owner = base
        return owner


def _new_claim(holder: Any, address: int, layout: Layout) -> Claim:
    claim = Claim.__new__(Claim)
    claim.set_up(holder, address, layout)
    return claim


def claim_footprint(holder: object, footprint: Footprint) -> Claim:
    return _new_claim(holder, footprint.start - footprint.layout.offset, footprint.layout)


def claim_object(thing: object) -> Claim:
    claim = _new_claim(thing, id(thing) + _BEYOND_MEMORY, _ONE_BYTE)
    claim.on_host = False
    return claim


def claim_ndarray(array: Any) -> Claim:
    if _READS_C_FIELDS:  # noqa: SIM108
        address = ndarray_address(array)  # type: ignore[name-defined]  # noqa: F821
    else:
        address = array.__array_interface__["data"][0]
    return _new_claim(array, address, layout_of(array.shape, array.strides, array.itemsize))


def claim_array(array: Any) -> Claim | None:
    """None if it is no array."""
    if issubclass(type(array), _NDARRAY):
        return claim_ndarray(array)
    if isinstance(array, numpy.void) and array.base is not None:
        return claim_ndarray(numpy.asarray(array))  # a record is a view
    if isinstance(array, (numpy.generic, type, ModuleType)):
        return None
    if (gpu := gpu_of(array)) is not None:
        layout = layout_of(array.shape, array.strides, array.itemsize)
        claim = _new_claim(array, array.data.ptr, layout)
        claim.on_host, claim.gpu = False, gpu
        return claim
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(array, torch.Tensor):
        return _claim_tensor(array, torch)
    if hasattr(array, "__cuda_array_interface__"):
        return _claim_cuda_array(array, array.__cuda_array_interface__)
    view = _host_view(array)
    if view is not None:
        claim = claim_ndarray(view)
        claim.holder = array  # a view that lived on would stop a bytearray from growing
        return claim if isinstance(array, memoryview) else _with_twin(claim)
    if hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _DLPACK_CUDA:
        return _claim_cuda_array(array, load_cupy().from_dlpack(array).__cuda_array_interface__)
    return None


def _host_view(array: Any) -> Any:
    try:
        buffer = memoryview(array)
    except TypeError:
        if hasattr(array, "__dlpack__") and array.__dlpack_device__()[0] in _DLPACK_HOST:
            return numpy.from_dlpack(array)
        return None
    return numpy.frombuffer(buffer, numpy.uint8) if buffer.c_contiguous else numpy.asarray(buffer)


def _claim_tensor(tensor: Any, torch: Any) -> Claim:
    # Not by DLPack, which refuses a tensor that requires a gradient or has a dtype unlike NumPy's.
    if tensor.layout != torch.strided or tensor.is_meta or tensor.is_nested:
        return claim_object(tensor)
    itemsize = tensor.element_size()
    strides = tuple([stride * itemsize for stride in tensor.stride()])
    claim = _new_claim(tensor, tensor.data_ptr(), layout_of(tuple(tensor.shape), strides, itemsize))
    claim.on_host = tensor.is_cpu
    return _with_twin(claim)


def _with_twin(claim: Claim) -> Claim:
    claim.twin = claim_object(claim.holder)
    claim.twin.only_orders = not claim.layout.is_empty
    return claim


def _claim_cuda_array(array: Any, interface: dict[str, Any]) -> Claim:
    shape, itemsize = tuple(interface["shape"]), numpy.dtype(interface["typestr"]).itemsize
    strides = interface.get("strides")
    if strides is None:
        shape, strides = (int(numpy.prod(shape)),), (itemsize,)
    claim = _new_claim(array, interface["data"][0], layout_of(shape, tuple(strides), itemsize))
    claim.on_host = False
    return claim
