"""Scratch memory and random numbers that an op asks for at its push."""

from __future__ import annotations

import enum
import math
import operator
from collections import deque
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy

from .errors import EngineError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike


class ResourceRequest(enum.Enum):
    """A kind of `Resource`. List these in a push's ``requests`` to fill ``op_ctx.requested``."""

    RANDOM = 0
    TEMP_SPACE = 1


class ResourcePool:
    """One device's source of scratch memory and generators. Any thread may call it."""

    def __init__(self, xp: Any, on_device: AbstractContextManager[object] | None = None) -> None:
        self._xp = xp
        self._on_device = on_device or nullcontext()
        # The keys are block sizes, which are powers of two. Deques are thread-safe without a lock.
        self._free: dict[int, deque[Any]] = {}

    def borrow(self, nbytes: int) -> Any:
        size = 1 << max(nbytes - 1, 255).bit_length()
        try:
            return self._free[size].pop()
        except LookupError:
            with self._on_device:
                return self._xp.empty(size, numpy.uint8)

    def give_back(self, block: Any) -> None:
        self._free.setdefault(block.size, deque()).append(block)

    def clear(self) -> None:
        self._free.clear()

    def generator(self, key: int, draw: int) -> Any:
        seed = numpy.random.SeedSequence(key, spawn_key=(draw,))
        if self._xp is numpy:
            return numpy.random.default_rng(seed)
        from .cuda.generator import Generator

        return Generator(seed)


class Resource:
    """Scratch memory or a random generator for one op. It is an item of ``op_ctx.requested``."""

    def __init__(self, request: ResourceRequest, pool: ResourcePool) -> None:
        self._request = request
        self._pool = pool
        self._seed: tuple[int, int] | None = None  # This is set when the engine accepts the op.
        self._draws = 1  # A launch reserves the seeds of all its steps with one resource.
        self._generator: Any = None
        self._blocks: list[Any] = []
        self._released = False

    def get_space(
        self, shape: SupportsIndex | Iterable[SupportsIndex], dtype: DTypeLike = float
    ) -> Any:
        """Return an uninitialised array on the op's device, which is valid until the op finishes.

        Raises `EngineError` if the request was not ``TEMP_SPACE`` or the op has finished,
        `ValueError` for a negative size, and `TypeError` for a dtype that holds Python objects.
        """
        self._require(ResourceRequest.TEMP_SPACE, "get_space")
        sizes = [operator.index(size) for size in numpy.atleast_1d(numpy.array(shape, object))]
        if any(size < 0 for size in sizes):
            raise ValueError(f"shape must not be negative: {shape}")
        item = numpy.dtype(dtype)
        if item.hasobject:
            raise TypeError("dtype must not hold Python objects: scratch memory is uninitialised")
        nbytes = math.prod(sizes) * item.itemsize
        block = self._pool.borrow(nbytes)
        self._blocks.append(block)
        return block[:nbytes].view(item).reshape(sizes)

    def get_random(self) -> Any:
        """Return this resource's ``Generator``: NumPy's on the host, and CuPy's on a GPU.

        Its draws depend on the engine's seed and the order of pushes, and never on timing. Raises
        `EngineError` if the request was not ``RANDOM`` or the op has finished.
        """
        self._require(ResourceRequest.RANDOM, "get_random")
        if self._generator is None:
            assert self._seed is not None
            self._generator = self._pool.generator(*self._seed)
        return self._generator

    def __repr__(self) -> str:
        return f"<Resource {self._request.name}>"

    def _require(self, request: ResourceRequest, method: str) -> None:
        if self._released:
            raise EngineError(f"{method}() was called after its op finished")
        if self._request is not request:
            raise EngineError(
                f"{method}() needs ResourceRequest.{request.name}, "
                f"but this resource is {self._request.name}"
            )

    def _release(self) -> None:
        self._released = True
        self._generator = None
        while self._blocks:
            self._pool.give_back(self._blocks.pop())
