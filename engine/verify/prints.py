"""Logs what the script prints, to find a stale read on the host whose value reaches no op.

Printed text may differ for good reasons, as a timing does. So for each variable in the printing
call, the log also says whether a write to it is pending, and what it holds.
"""

from __future__ import annotations

import dis
import inspect
import io
import sys
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy

from ..arrays.attributes import attributes_of
from ..arrays.claims import Claim, claim_field, claim_ndarray, claim_object
from ..arrays.kinds import is_value, kind_of
from ..core.process import OPEN_ENGINES
from ..core.push_site import note_push_site
from ..core.spec import new_spec
from ..core.thread_state import this_thread
from .digests import Digester, digest_of_text

if TYPE_CHECKING:
    from types import CodeType, FrameType

    from .recorder import Recorder

_LOADS = ("LOAD_NAME", "LOAD_GLOBAL", "LOAD_FAST", "LOAD_DEREF")
_METADATA = frozenset(["shape", "dtype", "size", "ndim", "nbytes", "itemsize", "strides"])
_CLOCKS = frozenset(["time", "perf_counter", "perf_counter_ns", "monotonic", "now", "elapsed"])
_MOST_STEPS = 1024
_MOST_SHOWN = 60


def record_prints(recorder: Recorder) -> None:
    class Output(io.TextIOWrapper):
        def write(self, text: str, /) -> int:
            written = super().write(text)
            if text.strip() and not sys.is_finalizing() and this_thread().lock is None:
                _record(recorder, text, inspect.currentframe())
            return written

    buffer = open(sys.stdout.fileno(), "wb", closefd=False)  # noqa: SIM115
    sys.stdout = Output(buffer, sys.stdout.encoding, sys.stdout.errors)


def _record(recorder: Recorder, text: str, frame: FrameType | None) -> None:
    here = new_spec(None, "op", "print")
    values: dict[str, tuple[bool, int | None]] = {}
    note_push_site(here, this_thread())
    while frame is not None and frame.f_code is not here.code:
        frame = frame.f_back
    if frame is not None and this_thread().op is None:
        scope = frame.f_locals
        for path in _paths_in_call(frame.f_code, frame.f_lasti):
            value = scope.get(path[0], frame.f_globals.get(path[0]))
            if _shows_progress(value, path):
                values.clear()
                break
            if (found := _look_up(value, path[1:])) is not None:
                values[".".join(path)] = found
    site = recorder.site(here)
    key = recorder.parent().next_key(site)
    recorder.log.write("print", key, digest_of_text(text), site, text[:_MOST_SHOWN], values)


def _shows_progress(value: object, path: list[str]) -> bool:
    """Say whether a variable is a clock, an Op or the like, which explains any change of text."""
    is_ours = str(type(value).__module__).partition(".")[0] == __name__.partition(".")[0]
    return is_ours or not _CLOCKS.isdisjoint(path)


def _look_up(value: Any, names: list[str]) -> tuple[bool, int | None] | None:
    """Follow the attributes in `names`, and return whether a write is pending there, and a digest.

    An array gets no digest. For a module or an array's metadata, the whole result is None.
    """
    claims = []
    for name in names:
        if name in _METADATA and type(value) is numpy.ndarray:
            return None
        if is_value(value) or name not in (attributes := attributes_of(value)):
            break
        claims.append(claim_field(claim_object(value), name))
        value = attributes[name]
    if kind_of(value).is_ndarray:
        return _is_being_written([claim_ndarray(value)]), None
    if not is_value(value):
        claims.append(claim_object(value))
    if type(value) is ModuleType:
        return None
    return _is_being_written(claims), Digester(_MOST_STEPS).digest(value)


def _is_being_written(claims: list[Claim]) -> bool:
    engines = [ref() for ref in OPEN_ENGINES.valuerefs()]
    pushers = [one.scheduler.engine_ref() for one in engines if one is not None]
    return any(
        pusher._scheduler.lock.read(pusher._regions.writers_of, claim)
        for pusher in pushers
        if pusher is not None
        for claim in claims
    )


@lru_cache(1024)
def _paths_in_call(code: CodeType, lasti: int) -> list[list[str]]:
    """Return the variables in the running call, each with its attributes, as in ``model.u``."""
    instructions = list(dis.get_instructions(code))
    call = _span([one for one in instructions if one.offset <= lasti][-1])
    paths: list[list[str]] = []
    follows_load = follows_len = False
    for one in instructions:
        start, end = _span(one)
        if not (call[0] <= start and end <= call[1]) or one.opname in ("PUSH_NULL", "EXTENDED_ARG"):
            continue
        if one.opname.startswith(_LOADS):
            names = one.argval if isinstance(one.argval, tuple) else (one.argval,)
            follows_load = not follows_len
            paths += [[name] for name in names if follows_load]
        elif follows_load and one.opname == "LOAD_ATTR" and not _loads_method(one):
            paths[-1].append(one.argval)
        else:
            follows_load = False
        follows_len = one.argval == "len"
    return paths


def _loads_method(instruction: dis.Instruction) -> bool:
    """From Python 3.12 on, a method is loaded like an attribute, with a flag."""
    return sys.version_info >= (3, 12) and bool((instruction.arg or 0) & 1)


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, end_line, column, end_column = (one or 0 for one in instruction.positions or (0,) * 4)
    return (line, column), (end_line, end_column)
