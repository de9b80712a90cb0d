"""Defines the marks that say what a task does to a parameter, and finds them in annotations."""

from __future__ import annotations

import ast
import enum
import inspect
import sys
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, get_args, get_origin

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from typing_extensions import TypeVar

    T = TypeVar("T", default=Any)
else:
    from typing import TypeVar

    T = TypeVar("T")


class Mark(enum.Enum):
    In = enum.auto()
    InOut = enum.auto()
    Out = enum.auto()
    Sum = enum.auto()


In: TypeAlias = Annotated[T, Mark.In]
"""Marks a parameter that a task only reads. Most unmarked parameters are treated so too."""
InOut: TypeAlias = Annotated[T, Mark.InOut]
"""Marks a parameter that a task changes."""
Out: TypeAlias = Annotated[T, Mark.Out]
"""Marks a parameter that a task overwrites, without needing the old contents."""
Sum: TypeAlias = Annotated[T, Mark.Sum]
"""Marks an array that a task only adds to. Such tasks run side by side, each on its own zeros."""


def signature_of(fn: Callable[..., object]) -> inspect.Signature:
    """Return the signature without evaluating annotations, whose names may not be imported."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(fn, annotation_format=Format.FORWARDREF)
    return inspect.signature(fn)


def mark_in(annotation: object, namespace: dict[str, Any]) -> Mark | None:
    """Return the mark that is anywhere in an annotation, or `InOut` if it has different marks."""
    parts: list[Any] = [annotation]
    seen: dict[object, object] = {}  # An alias may refer to itself.
    for part in parts:
        key = part if isinstance(part, str) else id(part)
        if key in seen:
            continue
        seen[key] = part
        if isinstance(text := getattr(part, "__forward_arg__", part), str):
            parts += _named_in(text, namespace)
        elif type(part).__name__ == "TypeAliasType":  # It comes from a `type` statement.
            parts.append(part.__value__)
        else:
            parts += (get_origin(part), *get_args(part))
    marks = {part for part in parts if isinstance(part, Mark)}
    return Mark.InOut if len(marks) > 1 else next(iter(marks), None)


def _named_in(text: str, namespace: dict[str, Any]) -> Iterator[object]:
    """Yield the constants in a string annotation, and the objects that its names refer to."""
    try:
        tree = ast.parse(text.strip(), mode="eval")
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            yield node.value
        elif isinstance(node, (ast.Name, ast.Attribute)):
            name = ast.unparse(node)
            try:
                yield eval(name, dict(namespace))
            except Exception:  # It is imported inside a function, or only for type checkers.
                yield Mark.__members__.get(name.rpartition(".")[2])
