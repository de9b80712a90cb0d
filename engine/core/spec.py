"""The parts of an op that are fixed at its push: its settings, function and arguments."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from ..runtime.free_lists import use_free_lists

if TYPE_CHECKING:
    from collections.abc import Callable
    from contextvars import Context as ContextVars
    from types import CodeType

    from ...ctx.context import Context

Kind = Literal["op", "delete", "clear", "fence", "join"]


class OpSpec:
    """An op's settings, which never change once it is pushed. All replays of the op share them.

    A spec holds none of the user's data, so failures and traces may keep it.
    """

    owner: object  # This is the scheduler. `scheduler_of` returns it with its type.
    kind: Kind
    name: str
    is_op: bool  # The kind is "op". This flag and the next are quicker to test than the kind.
    is_counted: bool  # The kind is "op" or "delete", which ``stats()`` counts.

    # `code` and `lasti` give the push site. Its line is slow to find, so `site` does that later.
    code: CodeType | None = None
    lasti = 0
    ctx: Context | None = None
    priority = 0
    needs_completion = False  # The op comes from ``push_async``.
    is_coroutine = False
    is_task = False
    is_train = False
    need_grad = False
    no_skip = False

    def site(self) -> str | None:
        return site_of(self.code, self.lasti)

    def label(self) -> str:
        """Return the op's name and push site, for messages."""
        return repr(self.name) if self.code is None else f"{self.name!r} pushed at {self.site()}"


def new_spec(owner: object, kind: Kind, name: str) -> OpSpec:
    spec = OpSpec.__new__(OpSpec)
    spec.owner, spec.kind, spec.name = owner, kind, name
    spec.is_op = kind == "op"
    spec.is_counted = spec.is_op or kind == "delete"
    spec.no_skip = not spec.is_op
    return spec


class Call:
    """The user's function and its arguments, which the engine lets go of as soon as it can."""

    fn: Callable[..., Any]
    args: tuple[Any, ...]
    context_vars: ContextVars


def new_call(fn: Callable[..., Any], args: tuple[Any, ...], context_vars: ContextVars) -> Call:
    call = Call.__new__(Call)
    call.fn, call.args, call.context_vars = fn, args, context_vars
    return call


def site_of(code: CodeType | None, lasti: int) -> str | None:
    if code is None:
        return None
    for start, end, line in code.co_lines():
        if start <= lasti < end and line is not None:
            return f"{code.co_filename}:{line}"
    return f"{code.co_filename}:{code.co_firstlineno}"


def plain_name(name: object) -> str:
    """Return `name` as an exact `str`, since a subclass could run user code under the lock."""
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, not {name!r}")
    return name if type(name) is str else str.__str__(name)


use_free_lists(OpSpec, Call)
