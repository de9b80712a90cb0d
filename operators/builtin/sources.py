"""Operators without inputs. Each also takes ``ctx=`` and ``dtype=``."""

from __future__ import annotations

from collections.abc import Callable

import numpy

from ...ctx import ResourceRequest
from ..define import ANYWHERE
from ..entry import SimpleOpRegEntry
from ..env import Env
from ..options import Argument, assign
from ..registry import register
from .shared import Array


def _source(name: str, text: str, value: Callable[[Env, Array], Array]) -> SimpleOpRegEntry:
    return (
        register(name)
        .describe(text)
        .add_arguments([Argument("shape", (int, tuple), "The shape of the result.")])
        .set_shape_function(lambda env: env.kwargs["shape"])
        .set_function(ANYWHERE, lambda env, out, req, ctx: assign(out, req, value(env, out)))
    )


def _uniform(env: Env, out: Array) -> Array:
    low, high = env.kwargs["low"], env.kwargs["high"]
    draws = low + (high - low) * env.resource[0].get_random().random(out.shape)
    # Rounding to a narrow dtype must not reach `high`.
    last = float(numpy.nextafter(out.dtype.type(high), out.dtype.type(low)))
    return draws.clip(min(low, last), max(low, last))


def _normal(env: Env, out: Array) -> Array:
    draws = env.resource[0].get_random().standard_normal(out.shape)
    return env.kwargs["loc"] + env.kwargs["scale"] * draws


zeros = _source("zeros", "All zeros.", lambda env, out: 0)
ones = _source("ones", "All ones.", lambda env, out: 1)
uniform = (
    _source("uniform", "Uniform random numbers.", _uniform)
    .add_arguments([Argument("low", float, "The lower bound, which can be drawn.", 0.0)])
    .add_arguments([Argument("high", float, "The upper bound, which is never drawn.", 1.0)])
    .set_resource_request(ResourceRequest.RANDOM)
    ._set(source_kinds="f")
)
normal = (
    _source("normal", "Normal random numbers.", _normal)
    .add_arguments([Argument("loc", float, "The mean.", 0.0)])
    .add_arguments([Argument("scale", float, "The standard deviation.", 1.0)])
    .set_resource_request(ResourceRequest.RANDOM)
    ._set(source_kinds="f")
)
