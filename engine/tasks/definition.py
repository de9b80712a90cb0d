"""Holds what a task knows of its function, and turns one call into one op."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

from ...ctx.errors import EngineError
from ..core.node import OpNode, Outcome, new_node, set_result
from ..core.spec import new_spec, plain_name
from ..core.thread_state import ThreadState, this_thread
from ..native.calls import has_fixed_signatures
from ..native.kernel import Kernel
from ..push import Pusher, attach_handle
from ..settings import FnProperty
from .binding import CallBinding, bind
from .current import CURRENT
from .parameters import Parameters, Selections

if TYPE_CHECKING:
    from collections.abc import Callable

    from ...ctx.context import Context

_MOST_BINDINGS = 256
_CURRENT = CURRENT


class TaskDefinition:
    """Holds all that a call needs besides its arguments. Copies share their `bindings`."""

    def __init__(self, fn: Callable[..., Any], selections: Selections) -> None:
        self.bound: tuple[Any, ...] = ()
        self.bound_keywords: dict[str, Any] = {}
        name = getattr(getattr(fn, "func", fn), "__name__", None)
        self.name = plain_name(name) if isinstance(name, str) else type(fn).__name__
        # Unwrap partials, methods and callable objects, so that what they hold becomes arguments.
        is_method = False
        while True:
            if isinstance(fn, functools.partial):
                self.bound = fn.args + self.bound
                self.bound_keywords = {**fn.keywords, **self.bound_keywords}
                fn = fn.func
            elif isinstance(fn, MethodType):
                self.bound, fn, is_method = (fn.__self__, *self.bound), fn.__func__, True
            elif isinstance(fn, TaskCaller):
                raise TypeError(f"{self.name} is a task already")
            elif type(fn) is Kernel:  # It has no state, so its calls need not run in order.
                break
            elif type(type(fn).__call__) is FunctionType and not hasattr(fn, "__wrapped__"):
                fn = fn.__call__  # type: ignore[operator]
            else:
                break
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"{self.name} is a generator function: calling it runs none of it")
        self.fn = fn
        self.parameters = Parameters(fn, self.name, len(self.bound), is_method, selections)
        self.bindings: dict[object, CallBinding] = {}
        self.ctx: Context | str | None = None
        self.priority: Any = 0
        self.prop = FnProperty.NORMAL
        self.requests: Any = ()
        self.no_skip = self.local = False
        self.selections = selections

    def copy(self) -> TaskDefinition:
        twin: TaskDefinition = TaskDefinition.__new__(TaskDefinition)
        twin.fn, twin.name, twin.parameters = self.fn, self.name, self.parameters
        twin.bound, twin.bound_keywords, twin.bindings = (
            self.bound,
            self.bound_keywords,
            self.bindings,
        )
        twin.ctx, twin.priority, twin.prop = self.ctx, self.priority, self.prop
        twin.requests, twin.no_skip = self.requests, self.no_skip
        twin.local, twin.selections = self.local, self.selections
        return twin

    def call(self, values: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self.bound_keywords:
            keywords = {**self.bound_keywords, **keywords}
        binding = self._bind(len(self.bound) + len(values), keywords)
        return self.push(binding, self._all_values(values, keywords))

    def bind_call(
        self, values: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[CallBinding, tuple[Any, ...]]:
        """Return the binding and the values that `call` would give to `push`."""
        if self.bound_keywords:
            keywords = {**self.bound_keywords, **keywords}
        binding = self._bind(len(self.bound) + len(values), keywords)
        return binding, self._all_values(values, keywords)

    def push(self, binding: CallBinding, values: tuple[Any, ...]) -> Any:
        """Push one op and return its Op. Inside another task, run the function at once instead."""
        thread: ThreadState = this_thread()
        if thread.task is not None and thread.task is thread.op:
            if binding.is_coroutine:
                raise EngineError(
                    f"{self.name} is async, so it cannot run there and then inside another task; "
                    f"await {self.name}.__wrapped__(...) instead"
                )
            return finished_op(thread.task, self.name, binding.run(values))
        pusher: Pusher = _CURRENT.of_thread(thread)
        return pusher._submit(self.new_op(pusher, binding, values))

    def new_op(self, pusher: Pusher, binding: CallBinding, values: tuple[Any, ...]) -> OpNode:
        op = pusher._new_node("op", self.name, binding.is_coroutine)
        binding.declare(pusher, op, values)
        op.spec.is_task, op.spec.no_skip = True, self.no_skip
        pusher._place(op, self.ctx, self.priority, self.prop, self.requests)
        return op

    def _all_values(self, values: tuple[Any, ...], keywords: dict[str, Any]) -> tuple[Any, ...]:
        if self.bound:
            values = self.bound + values
        return values + tuple(keywords.values()) if keywords else values

    def _bind(self, count: int, keywords: dict[str, Any]) -> CallBinding:
        key = (count, *keywords) if keywords else count
        binding = self.bindings.get(key)
        if binding is None:
            if len(self.bindings) >= _MOST_BINDINGS:
                self.bindings.clear()
            binding = self.bindings[key] = self._new_binding(count, tuple(keywords))
        return binding

    def _new_binding(self, count: int, keywords: tuple[str, ...]) -> CallBinding:
        protect = self.selections.protect
        if protect is None:
            protect = not has_fixed_signatures(self.fn)
        return bind(self.fn, self.parameters, count, keywords, protect, self.local)


class TaskCaller:
    """The part of `Task` that is compiled, so that a call goes straight to C."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _call(self._definition, args, kwargs)  # type: ignore[attr-defined]


def _call(definition: TaskDefinition, values: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Give `definition` a C type, which a .pxd file cannot do inside a special method."""
    return definition.call(values, keywords)


def submit(pusher: Pusher, op: OpNode) -> Any:
    """Push an op. Interpreted code needs this, since it cannot call the pusher's C method."""
    return pusher._submit(op)


def finished_op(parent: OpNode, name: str, value: object) -> Outcome:
    """Return an Op that is already done, for a call that has run inside the op `parent`."""
    node = new_node(new_spec(parent.spec.owner, "op", name))
    node.spec.ctx = parent.spec.ctx
    handle: Outcome = attach_handle(node)
    set_result(handle, value)
    node.succeed_unpushed()
    return handle
