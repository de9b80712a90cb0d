"""Finds the machine code that numba would run for a call from Python."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

import numba
from numba import types
from numba.core import entrypoints

from .trampolines import can_convert, trampoline_for


class Overload(NamedTuple):
    trampoline: int
    address: int
    compiled: object  # This keeps the code's constants alive, even if the function is recompiled.


def find_overload(fn: Any, values: list[Any], keywords: tuple[str, ...]) -> Overload | str:
    """Compile `fn` for these arguments if need be, or say why it needs the GIL."""
    if fn.targetoptions.get("forceobj"):
        return "numba runs it in object mode"
    if fn.targetoptions.get("parallel"):
        return "it starts numba's own threads"
    try:
        return _find(fn, values, keywords)
    except MemoryError:
        raise
    except Exception as error:  # If the function is at fault, its call from Python will raise too.
        return f"numba cannot compile it for these arguments ({type(error).__name__})"


def _find(fn: Any, values: list[Any], keywords: tuple[str, ...]) -> Overload | str:
    signature = inspect.signature(fn.py_func, follow_wrapped=False)
    parameters = signature.parameters.values()
    kinds = {parameter.kind for parameter in parameters}
    if inspect.Parameter.VAR_POSITIONAL in kinds:
        return "it takes *args"
    has_defaults = any(parameter.default is not parameter.empty for parameter in parameters)
    if has_defaults and inspect.Parameter.KEYWORD_ONLY in kinds:
        return "it has both defaults and keyword-only parameters"  # numba mixes those up.
    if any(hasattr(value, "dtype") and value.dtype.hasobject for value in values):
        return "one of its arrays holds Python objects"

    count = len(values) - len(keywords)
    by_keyword = {keyword: count + index for index, keyword in enumerate(keywords)}
    positions = signature.bind(*range(count), **by_keyword).arguments
    sources = [positions.get(parameter.name) for parameter in parameters]
    given = tuple(
        types.Omitted(parameter.default) if source is None else numba.typeof(values[source])
        for parameter, source in zip(parameters, sources, strict=True)
    )

    compiled = _compile(fn, given)
    if compiled is None:
        return "none of its signatures fits the arguments"
    if compiled.objectmode or compiled.lifted:
        return "numba runs it in object mode"
    if compiled.reload_init:  # It calls a function that has parallel=True.
        return "it starts numba's own threads"
    description = compiled.fndesc
    if isinstance(description.restype, types.Generator):
        return "it is a generator"
    arguments = []
    for source, actual, formal in zip(sources, given, description.argtypes, strict=True):
        if not can_convert(actual, formal):
            return f"its signature needs {actual} converted to {formal}"
        if source is not None:  # A default is a constant in the code.
            arguments.append((source, actual, formal))
    return Overload(
        trampoline_for(tuple(arguments), description.restype),
        compiled.library.get_pointer_to_function(description.llvm_func_name),
        compiled,
    )


def _compile(fn: Any, given: tuple[Any, ...]) -> Any:
    entrypoints.init_all()  # A call from Python loads numba's plug-ins first.
    fn.get_call_template(given, {})  # This compiles, unless the signatures are explicit.
    if given in fn.overloads:
        return fn.overloads[given]
    best = fn.typingctx.resolve_overload(
        fn.py_func, fn.nopython_signatures, given, {}, allow_ambiguous=False
    )
    return None if best is None else fn.overloads[best.args]
