"""``@task``: a function whose calls become ops."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from collections.abc import Callable, Coroutine, Iterable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

import numpy

from ...ctx.errors import EngineError
from ..arrays.contents import is_value
from ..arrays.region_set import claims_of_op
from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode, Outcome, new_node, set_result
from ..core.spec import new_spec, plain_name
from ..executors.host import TaskFunction
from ..native.kernel import Kernel
from ..op import Op
from ..params import Param
from ..push import Pusher, SelfPushing, attach_handle
from ..runtime.cpython import call_unpacking, copy_of_current_context
from ..settings import FnProperty
from .arguments import Argument, Seen, check_unchanged
from .current import CURRENT
from .marks import Mark
from .parameters import Parameters

if TYPE_CHECKING:
    from ...ctx.context import Context
    from ...ctx.resources import ResourceRequest

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Selection = str | int | Iterable[str | int]

_MOST_BINDINGS = 256
_CURRENT = CURRENT


class CallBinding(TaskFunction):
    """One shape of call. It is the function of each op that such a call pushes."""

    def __init__(self, definition: TaskDefinition, count: int, keywords: tuple[str, ...]) -> None:
        slots, defaults = definition.parameters.bind(count, keywords)
        self.fn = fn = definition.fn
        self.is_local = definition.local
        self.is_coroutine = inspect.iscoroutinefunction(fn)
        self.count = count
        self.keywords = keywords
        self.arguments = [Argument(*slot) for slot in slots]
        self.implied = [(Argument(*slot), value) for slot, value in defaults if not is_value(value)]
        for _, value in self.implied:
            if type(value) is Param:
                raise value.misuse_error()
        if isinstance(fn, BuiltinMethodType):
            self.implied.append((Argument("self", Mark.InOut), fn.__self__))
        elif type(fn) is Kernel:
            definition.parameters.require_positions(count)
            self.fn = fn._writing({at for at, one in enumerate(self.arguments) if one.mode.writes})

    def call(self, values: tuple[Any, ...], thread: ThreadState) -> Any:
        if self.is_coroutine:
            return self.run_async(values)
        outer, thread.task = thread.task, thread.op
        try:
            return self.run(values)
        finally:
            thread.task = outer

    async def run_async(self, values: tuple[Any, ...]) -> Any:
        seen: Seen = {}
        try:
            result = await self.start(values, seen)
        except ValueError as error:
            self.explain(this_thread().op, values, error)
            raise
        check_unchanged(seen)
        return result

    def run(self, values: tuple[Any, ...]) -> Any:
        seen: Seen = {}
        try:
            result = self.start(values, seen)
        except ValueError as error:
            self.explain(this_thread().op, values, error)
            raise
        if seen:
            check_unchanged(seen)
        return result

    def start(self, values: tuple[Any, ...], seen: Seen) -> Any:
        prepared: list[Any] = [None] * len(values)
        for index in range(len(values)):
            argument: Argument = self.arguments[index]
            prepared[index] = argument.prepare(values[index], seen)
        if not self.keywords:
            return call_unpacking(self.fn, prepared)
        keywords = dict(zip(self.keywords, prepared[self.count :], strict=True))
        return self.fn(*prepared[: self.count], **keywords)

    def explain(self, op: OpNode | None, values: tuple[Any, ...], error: ValueError) -> None:
        if re.search("read-?only|writ(e)?able", str(error), re.IGNORECASE):
            names = [
                argument.name
                for argument, value in zip(self.arguments, values, strict=True)
                if not argument.mode.writes
                and isinstance(value, (numpy.ndarray, Op, list, tuple, dict))
            ]
            if names:
                error.add_note(
                    f"the task gets {', '.join(names)} read-only; mark what it changes as de.InOut"
                )
                for claim in [] if op is None else claims_of_op(op):
                    claim.is_suspect = True


class TaskDefinition:
    """All that a call needs besides its arguments."""

    def __init__(self, fn: Callable[..., Any], writes: Selection, overwrites: Selection) -> None:
        self.bound: tuple[Any, ...] = ()
        self.bound_keywords: dict[str, Any] = {}
        name = getattr(getattr(fn, "func", fn), "__name__", None)
        self.name = plain_name(name) if isinstance(name, str) else type(fn).__name__
        # What these hold are arguments like any other.
        is_method = False
        while True:
            if isinstance(fn, functools.partial):
                self.bound = fn.args + self.bound
                self.bound_keywords = {**fn.keywords, **self.bound_keywords}
                fn = fn.func
            elif isinstance(fn, MethodType):
                self.bound, fn, is_method = (fn.__self__, *self.bound), fn.__func__, True
            elif isinstance(fn, Task):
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
        self.parameters = Parameters(fn, self.name, len(self.bound), is_method, writes, overwrites)
        self.bindings: dict[object, CallBinding] = {}
        self.ctx: Context | str | None = None
        self.priority: Any = 0
        self.prop = FnProperty.NORMAL
        self.requests: Any = ()
        self.no_skip = self.local = False
        self.selections = writes, overwrites

    def __copy__(self) -> TaskDefinition:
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
        if self.bound:
            values = self.bound + values
        if self.bound_keywords:
            keywords = {**self.bound_keywords, **keywords}
        binding = self._bind(len(values), keywords)
        if keywords:
            values += tuple(keywords.values())
        thread: ThreadState = this_thread()
        if thread.task is not None and thread.task is thread.op:
            if binding.is_coroutine:
                raise EngineError(
                    f"{self.name} is async, so it cannot run there and then inside another task; "
                    f"await {self.name}.__wrapped__(...) instead"
                )
            return finished_op(thread.task, self.name, binding.run(values))

        pusher: Pusher = _CURRENT.of_thread(thread)
        op = pusher._new_node("op", self.name, binding.is_coroutine)
        copies: list[Any] | None = None
        for index in range(len(values)):
            argument: Argument = binding.arguments[index]
            passed = argument.declare(pusher._regions, op, values[index])
            if passed is not values[index]:
                copies = copies or list(values)
                copies[index] = passed
        for argument, value in binding.implied:
            argument.declare(pusher._regions, op, value)
        op.set_call(binding, values if copies is None else tuple(copies), copy_of_current_context())
        op.spec.is_task, op.spec.no_skip = True, self.no_skip
        pusher._place(op, self.ctx, self.priority, self.prop, self.requests)
        return pusher._submit(op)

    def _bind(self, count: int, keywords: dict[str, Any]) -> CallBinding:
        key = (count, *keywords) if keywords else count
        binding = self.bindings.get(key)
        if binding is None:
            if len(self.bindings) >= _MOST_BINDINGS:
                self.bindings.clear()
            binding = self.bindings[key] = CallBinding(self, count, tuple(keywords))
        return binding


def _call(definition: TaskDefinition, values: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """`Task` is a Python class, whose methods have no typed variables to make this call in C."""
    return definition.call(values, keywords)


def finished_op(parent: OpNode, name: str, value: object) -> Outcome:
    node = new_node(new_spec(parent.spec.owner, "op", name))
    node.spec.ctx = parent.spec.ctx
    handle: Outcome = attach_handle(node)
    set_result(handle, value)
    node.succeed_unpushed()
    return handle


class Task(SelfPushing, Generic[T_co]):
    """What `task` returns. Calling it pushes an op to the current engine, and returns its `Op`."""

    __module__ = "depengine"
    _definition: TaskDefinition

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Task is made by de.task(fn)")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Op[T_co]:
        return _call(self._definition, args, kwargs)  # type: ignore[no-any-return]

    def options(
        self,
        *,
        ctx: Context | str | None = None,
        priority: int | None = None,
        prop: FnProperty | None = None,
        name: str | None = None,
        requests: ResourceRequest | Iterable[ResourceRequest] | None = None,
        no_skip: bool | None = None,
        local: bool | None = None,
    ) -> Self:
        """A variant of this task whose ops are pushed with these arguments of `Engine.push`.

        With `local` they stay in this process, though the engine has a cluster.
        """
        name = None if name is None else plain_name(name)
        if isinstance(requests, Iterable):
            requests = tuple(requests)
        variant = self._copy()
        given = {"ctx": ctx, "priority": priority, "prop": prop, "name": name, "local": local}
        for option, value in {**given, "requests": requests, "no_skip": no_skip}.items():
            if value is not None:
                setattr(variant._definition, option, value)
        if local is not None:
            variant._definition.bindings = {}
        return variant

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None:
            return self
        method = self._copy()
        method._definition.bound += (instance,)
        method.__wrapped__ = MethodType(self.__wrapped__, instance)  # type: ignore[attr-defined]
        return method

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _definition=copy.copy(self._definition))
        return twin

    def __repr__(self) -> str:
        return f"<Task {self._definition.name}>"


@overload
def task(
    fn: Callable[..., Coroutine[Any, Any, T]],
    /,
    *,
    writes: Selection = (),
    overwrites: Selection = (),
) -> Task[T]: ...
@overload
def task(
    fn: Callable[..., T], /, *, writes: Selection = (), overwrites: Selection = ()
) -> Task[T]: ...
@overload
def task(
    *, writes: Selection = (), overwrites: Selection = ()
) -> Callable[[Callable[..., T]], Task[T]]: ...
def task(fn: Any = None, /, *, writes: Selection = (), overwrites: Selection = ()) -> Any:
    """Make calls of `fn` run in parallel, with the result of running them in order.

    Mark the parameters that it changes as ``de.InOut``, or ``de.Out`` if it overwrites them. For a
    function that you cannot annotate, give their names or positions in `writes` and `overwrites`.
    """
    if fn is None:
        return functools.partial(task, writes=writes, overwrites=overwrites)
    if isinstance(fn, staticmethod):
        return staticmethod(task(fn.__func__, writes=writes, overwrites=overwrites))
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}")
    made = object.__new__(Task)
    functools.update_wrapper(made, fn, updated=())
    made._definition = TaskDefinition(fn, writes, overwrites)
    return made
