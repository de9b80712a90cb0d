"""The random generator of a GPU op. Importing this module imports CuPy.

CuPy's own bit generators do not suit a single op, for two reasons. Each allocates and initialises
2,048 states for every multiprocessor, which costs too much. Each also keeps only 32 bits of its
seed, so among 77,000 ops, two would probably draw the same numbers.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import cupy
import numpy

# CuPy launches whole blocks, and every thread of a block reads and writes a state.
BLOCK_THREADS = 256
MOST_THREADS = 64 * BLOCK_THREADS
NUMBERS_PER_THREAD = 16

# Philox4x32-10 is a function of a key and a counter, so it needs no state on the device.
PHILOX = r"""
struct Bits { unsigned long long low, high; };

__device__ Bits philox(unsigned long long key, unsigned long long low, unsigned long long high) {
    unsigned k0 = key, k1 = key >> 32, c0 = low, c1 = low >> 32, c2 = high, c3 = high >> 32;
    #pragma unroll
    for (int step = 0; step < 10; step++) {
        unsigned long long p0 = 0xD2511F53ull * c0, p1 = 0xCD9E8D57ull * c2;
        c0 = (unsigned)(p1 >> 32) ^ c1 ^ k0;
        c1 = (unsigned)p1;
        c2 = (unsigned)(p0 >> 32) ^ c3 ^ k1;
        c3 = (unsigned)p0;
        k0 += 0x9E3779B9u;
        k1 += 0xBB67AE85u;
    }
    return {(unsigned long long)c1 << 32 | c0, (unsigned long long)c3 << 32 | c2};
}

// It takes only as many bits as T holds, so that rounding cannot give 1.
template <typename T> __device__ T unit(unsigned long long bits) {
    const int digits = sizeof(T) == 8 ? 53 : 24;
    return (T)(bits >> (64 - digits)) / (T)(1ull << digits);
}

template <typename T> __device__ T exponential(unsigned long long bits) {
    return -log1p(-unit<T>(bits));
}
"""


def _kernel(name: str, value: str) -> Any:
    return cupy.ElementwiseKernel(
        "uint64 key, uint64 call",
        "T out",
        f"const Bits bits = philox(key, i, call); out = {value}",
        f"depengine_{name}",
        preamble=PHILOX,
    )


_UNIFORM = _kernel("uniform", "unit<T>(bits.low)")
_EXPONENTIAL = _kernel("exponential", "exponential<T>(bits.low)")
# This is the Box-Muller transform.
_NORMAL = _kernel(
    "normal", f"sqrt(2 * exponential<T>(bits.low)) * cos((T){math.tau} * unit<T>(bits.high))"
)


class _WideSeed(numpy.random.SeedSequence):
    """Gives 63 bits to a bit generator, which asks for 32 but passes cuRAND all that it gets."""

    def generate_state(self, n_words: int, dtype: Any = None) -> Any:
        return super().generate_state(n_words, numpy.uint64) >> numpy.uint64(1)


def _from_cupy(name: str, size_position: int) -> Callable[..., Any]:
    """Wrap a method of CuPy's generator, so that each call gets a new state of a suitable size."""
    method = getattr(cupy.random.Generator, name)

    @functools.wraps(method)
    def draw(self: Generator, *args: Any, **kwargs: Any) -> Any:
        size = args[size_position] if len(args) > size_position else kwargs.get("size")
        if size is None:
            arrays = [arg for arg in (*args, *kwargs.values()) if isinstance(arg, cupy.ndarray)]
            size = numpy.broadcast_shapes(*[array.shape for array in arrays])
        bits = self._new_bit_generator(int(numpy.prod(size)))
        return method(cupy.random.Generator(bits), *args, **kwargs)

    return draw


class Generator(cupy.random.Generator):  # type: ignore[misc]
    """A CuPy generator whose draws depend on the seed and the calls so far, but not on the GPU.

    The inherited methods draw through the methods that are defined here.
    """

    def __init__(self, seed: numpy.random.SeedSequence) -> None:
        # The base class would need a bit generator now, and most ops never need one.
        self._key, first_call = seed.generate_state(2, numpy.uint64)
        self._calls = itertools.count(int(first_call))

    @functools.cached_property
    def bit_generator(self) -> Any:
        return self._new_bit_generator(MOST_THREADS * NUMBERS_PER_THREAD)

    def random(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        return self._draw(_UNIFORM, size, dtype, out)

    def standard_normal(self, size: Any = None, dtype: Any = float, out: Any = None) -> Any:
        return self._draw(_NORMAL, size, dtype, out)

    def standard_exponential(
        self, size: Any = None, dtype: Any = float, method: str = "inv", out: Any = None
    ) -> Any:
        if method != "inv":
            raise NotImplementedError(f"a GPU has only the method 'inv', not {method!r}")
        return self._draw(_EXPONENTIAL, size, dtype, out)

    def uniform(self, low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: Any = float) -> Any:
        low, high = cupy.asarray(low), cupy.asarray(high)
        draws = self.random(cupy.broadcast(low, high).shape if size is None else size, dtype)
        width = cupy.broadcast_to(high - low, draws.shape)
        return (low + width * draws).astype(dtype, copy=False)

    beta = _from_cupy("beta", 2)
    binomial = _from_cupy("binomial", 2)
    geometric = _from_cupy("geometric", 1)
    hypergeometric = _from_cupy("hypergeometric", 3)
    integers = _from_cupy("integers", 2)
    logseries = _from_cupy("logseries", 1)
    poisson = _from_cupy("poisson", 1)
    standard_gamma = _from_cupy("standard_gamma", 1)

    def _next_call(self) -> numpy.uint64:
        return numpy.uint64(next(self._calls) % 2**64)

    def _new_bit_generator(self, numbers: int) -> Any:
        blocks = max(math.ceil(numbers / (NUMBERS_PER_THREAD * BLOCK_THREADS)), 1)
        seed = _WideSeed([int(self._key), int(self._next_call())])
        return cupy.random.Philox4x3210(seed, size=min(blocks * BLOCK_THREADS, MOST_THREADS))

    def _draw(self, kernel: Any, size: Any, dtype: Any, out: Any) -> Any:
        dtype = numpy.dtype(dtype)
        if dtype.kind != "f":
            raise TypeError(f"dtype must be a floating-point type, not {dtype}")
        if out is None:
            out = cupy.empty(() if size is None else size, dtype)
        elif not isinstance(out, cupy.ndarray) or out.dtype != dtype:
            raise TypeError(f"out must be a CuPy array whose dtype is {dtype}")
        elif size is not None and numpy.broadcast_shapes(size) != out.shape:
            raise ValueError(f"size is {size}, but the shape of out is {out.shape}")
        if dtype == numpy.float16:
            wide = self._draw(kernel, out.shape, numpy.float32, None)
            # A half holds 11 bits, and rounding any more of them could give 1.
            out[...] = cupy.floor(wide * 2**11) / 2**11 if kernel is _UNIFORM else wide
            return out
        return kernel(self._key, self._next_call(), out)
