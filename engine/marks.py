"""The marks that say what a task does to each parameter, and how they are read."""

from __future__ import annotations

import ast
import enum
import inspect
import sys
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, get_args

if TYPE_CHECKING:
    from collections.abc import Callable

    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")


class Mark(enum.Enum):
    In = enum.auto()
    InOut = enum.auto()
    Out = enum.auto()


In: TypeAlias = Annotated[T, Mark.In]
"""Marks a parameter that a task only reads, as an unmarked one mostly is."""
InOut: TypeAlias = Annotated[T, Mark.InOut]
"""Marks a parameter that a task changes."""
Out: TypeAlias = Annotated[T, Mark.Out]
"""Marks a parameter that a task overwrites, whatever it held."""


def signature_of(fn: Callable[..., object]) -> inspect.Signature:
    """Without evaluating annotations, which may name what only a type checker imports."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, annotation_format=Format.FORWARDREF)
    return inspect.signature(fn)


def mark_in(annotation: object, namespace: dict[str, Any]) -> Mark | None:
    text = getattr(annotation, "__forward_arg__", annotation)
    if isinstance(text, str):
        return _mark_in_text(text, namespace)
    if isinstance(annotation, Mark):
        return annotation
    parts = get_args(getattr(annotation, "__value__", annotation))  # through a `type` statement
    return next(filter(None, (mark_in(part, namespace) for part in parts)), None)


def _mark_in_text(text: str, namespace: dict[str, Any]) -> Mark | None:
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError:
        return None
    for node in ast.walk(tree):
        mark = None
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            mark = _mark_in_text(node.value, namespace)
        elif isinstance(node, (ast.Name, ast.Attribute)):
            name = ast.unparse(node)
            try:
                value = eval(name, dict(namespace))
            except Exception:  # imported inside a function, or for type checkers only
                mark = Mark.__members__.get(name.rpartition(".")[2])
            else:
                mark = mark_in(value, {})
        if mark is not None:
            return mark
    return None
