"""Arrays whose NumPy functions run later, as kernels on the current stream."""

import operator
import weakref
from functools import partial, partialmethod

import numpy as np

from .cuda import Device, get_current_stream
from .machine import Machine
from .memory import MemoryPointer, get_allocator


class ndarray:
    __array_priority__ = 100
    __array_ufunc__ = None
    __hash__ = None

    def __init__(self, mem, view, base=None):
        self._mem, self._view, self.base = mem, view, base

    def __getattr__(self, name):
        if name in {"shape", "dtype", "ndim", "size", "nbytes", "strides", "flags", "itemsize"}:
            return getattr(self._view, name)
        if name in {"sum", "astype", "copy"}:
            return partial(compute, getattr(np.ndarray, name), self)
        raise AttributeError(name)

    @property
    def device(self):
        return Device(self._mem.device_id)

    @property
    def data(self):
        return MemoryPointer(self._mem, self._view.ctypes.data - self._mem.ptr)

    @property
    def __cuda_array_interface__(self):
        return self._view.__array_interface__

    def __array__(self, *args, **kwargs):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __len__(self):
        return len(self._view)

    def _viewed(self, name, *args):
        result = getattr(self._view, name)(*args)
        if result.size and not np.may_share_memory(result, self._view):
            return compute(lambda data: getattr(data, name)(*args), self)
        return ndarray(self._mem, result, self if self.base is None else self.base)

    reshape = partialmethod(_viewed, "reshape")
    transpose = partialmethod(_viewed, "transpose")
    view = partialmethod(_viewed, "view")
    ravel = partialmethod(_viewed, "ravel")
    T = property(lambda self: self.transpose())

    def __getitem__(self, index):
        index = index if isinstance(index, tuple) else (index,)
        return self._viewed("__getitem__", index if ... in index else (*index, ...))

    def __setitem__(self, index, value):
        compute(lambda value, out: np.copyto(out, value, "unsafe"), value, out=self[index])

    def fill(self, value):
        self[...] = value

    def get(self, stream=None, order="C", out=None, blocking=True):
        stream = stream or get_current_stream()
        out = np.empty(self.shape, self.dtype) if out is None else out
        _check_transfer(self, out)
        if not (out.flags.c_contiguous or out.flags.f_contiguous):
            raise RuntimeError("`out` must be contiguous")
        with self.device:
            copy = partial(np.copyto, out, self._view)
            Machine.current.enqueue(stream.queue, copy, reads=[self._access()])
            if blocking or not _is_pinned(out):
                stream.synchronize()
        return out

    def set(self, arr, stream=None):
        _check_transfer(self, arr)
        if not (self.flags.c_contiguous or self.flags.f_contiguous):
            raise RuntimeError("cannot set a non-contiguous array")
        copy = partial(np.copyto, self._view, arr if _is_pinned(arr) else arr.copy())
        with self.device:
            queue = (stream or get_current_stream()).queue
            Machine.current.enqueue(queue, copy, writes=[self._access()])

    def __float__(self):
        return float(self.get())

    def _access(self):
        return self._mem.block, self._view


def _check_transfer(device_array, host_array):
    if not isinstance(host_array, np.ndarray) or device_array.dtype != host_array.dtype:
        raise TypeError("a transfer needs a NumPy array of the same dtype")
    if device_array.shape != host_array.shape:
        raise ValueError("a transfer needs equal shapes")


def _define_operators():
    ufuncs = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide}
    for name, ufunc in ufuncs.items():
        setattr(ndarray, f"__i{name}__", lambda a, b, f=ufunc: compute(f, a, b, out=a))
    for name in [*ufuncs, "mod", "eq", "or"]:
        fn = getattr(operator, f"__{name}__")
        setattr(ndarray, f"__{name}__", lambda a, b, fn=fn: compute(fn, a, b))
        setattr(ndarray, f"__r{name}__", lambda a, b, fn=fn: compute(fn, b, a))


_define_operators()


def empty(shape, dtype=float, order="C"):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    mem = get_allocator()(size).mem
    return ndarray(mem, mem.block.bytes[:size].view(dtype).reshape(shape, order=order))


def compute(fn, *args, out=None, **kwargs):
    """Queue ``fn(*args)``. Calling it on zeros now gives the shape and dtype of its result."""
    inputs = [arg for arg in args if isinstance(arg, ndarray)]
    if any(isinstance(arg, np.ndarray) for arg in args):
        raise TypeError("a kernel cannot take a NumPy array")
    for array in [*inputs, *[out] * (out is not None)]:
        if array.device.id != Device().id:
            raise ValueError("the array is not on the current device")
    views = [arg._view if isinstance(arg, ndarray) else arg for arg in args]
    zeros = [np.zeros_like(view) if isinstance(view, np.ndarray) else view for view in views]
    with np.errstate(all="ignore"):
        if out is None:
            sample = np.asarray(fn(*zeros, **kwargs))
            out = empty(sample.shape, sample.dtype)
            target = out._view

            def run():
                target[...] = fn(*views, **kwargs)
        else:
            fn(*zeros, out=np.zeros_like(out._view), **kwargs)
            run = partial(fn, *views, out=out._view, **kwargs)
    reads = [array._access() for array in inputs]
    Machine.current.enqueue(get_current_stream().queue, run, reads, [out._access()])
    return out


def function(name):
    if name.startswith("_"):
        raise AttributeError(name)
    if name == "copyto":
        return lambda dst, src, casting="same_kind": compute(
            lambda src, out: np.copyto(out, src, casting), src, out=dst
        )
    if name == "broadcast_to":
        return lambda array, shape: ndarray(array._mem, np.broadcast_to(array._view, shape))
    return partial(compute, getattr(np, name))


def array(obj, dtype=None):
    if isinstance(obj, ndarray):
        return obj.astype(dtype or obj.dtype)
    host = np.asarray(obj, dtype)
    result = empty(host.shape, host.dtype)
    result.set(host)
    return result


def asarray(a, dtype=None):
    return a if isinstance(a, ndarray) and dtype in (None, a.dtype) else array(a, dtype)


def asnumpy(a):
    return a.get() if isinstance(a, ndarray) else np.asarray(a)


def empty_pinned(shape, dtype=float, order="C"):
    pinned = np.empty(shape, dtype, order)
    Machine.current.pinned.append(weakref.ref(pinned))
    return pinned


def _is_pinned(host):
    buffers = [ref() for ref in Machine.current.pinned]
    return any(buffer is not None and np.may_share_memory(buffer, host) for buffer in buffers)
