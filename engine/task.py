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

from ..ctx.errors import EngineError
from .arguments import Argument, Seen, check_unchanged
from .arrays.claims import Claim
from .arrays.contents import is_value
from .core.lock import ThreadState, this_thread
from .core.node import OpNode
from .core.op import Op
from .core.outcome import Outcome
from .current import current_engine
from .marks import Mark
from .parameters import Parameters
from .push import Pusher
from .settings import FnProperty

if TYPE_CHECKING:
    from ..ctx.context import Context
    from ..ctx.resources import ResourceRequest

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Selection = str | int | Iterable[str | int]

_MOST_PLANS = 256
_this_thread, _current_engine = this_thread, current_engine


class Plan:
    """One shape of call. It is the function of each op that such a call pushes."""

    def __init__(self, recipe: Recipe, count: int, keywords: tuple[str, ...]) -> None:
        slots, defaults = recipe.parameters.bind(count, keywords)
        self.fn = fn = recipe.fn
        self.is_local = recipe.local
        self.is_task = True
        self.is_async = inspect.iscoroutinefunction(fn)
        self.count = count
        self.keywords = keywords
        self.arguments = [Argument(*slot) for slot in slots]
        self.implied = [(Argument(*slot), value) for slot, value in defaults if not is_value(value)]
        if isinstance(fn, BuiltinMethodType):
            self.implied.append((Argument("self", Mark.InOut), fn.__self__))

    def __call__(self, op_ctx: object, *values: Any) -> Any:
        if self.is_async:
            return self.run_async(values)
        thread: ThreadState = _this_thread()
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
            self.explain(_this_thread().op, values, error)
            raise
        check_unchanged(seen)
        return result

    def run(self, values: tuple[Any, ...]) -> Any:
        seen: Seen = {}
        try:
            result = self.start(values, seen)
        except ValueError as error:
            self.explain(_this_thread().op, values, error)
            raise
        if seen:
            check_unchanged(seen)
        return result

    def start(self, values: tuple[Any, ...], seen: Seen) -> Any:
        prepared = []
        for index in range(len(values)):
            argument: Argument = self.arguments[index]
            prepared.append(argument.prepare(values[index], seen))
        if not self.keywords:
            return self.fn(*prepared)
        keywords = dict(zip(self.keywords, prepared[self.count :], strict=True))
        return self.fn(*prepared[: self.count], **keywords)

    def explain(self, op: OpNode | None, values: tuple[Any, ...], error: ValueError) -> None:
        if re.search("read-?only|writ(e)?able", str(error), re.IGNORECASE):
            names = [
                argument.name
                for argument, value in zip(self.arguments, values, strict=True)
                if not argument.writes and isinstance(value, (numpy.ndarray, Op, list, tuple, dict))
            ]
            if names:
                error.add_note(
                    f"the task gets {', '.join(names)} read-only; mark what it changes as de.InOut"
                )
                for claim in (op and op.claims) or ():
                    if type(claim) is Claim:
                        claim.is_suspect = True


class Recipe:
    """All that a call needs besides its arguments."""

    def __init__(self, fn: Callable[..., Any], writes: Selection, overwrites: Selection) -> None:
        self.bound: tuple[Any, ...] = ()
        self.bound_keywords: dict[str, Any] = {}
        self.name: str = getattr(getattr(fn, "func", fn), "__name__", type(fn).__name__)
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
            elif type(type(fn).__call__) is FunctionType and not hasattr(fn, "__wrapped__"):
                fn = fn.__call__  # type: ignore[operator]
            else:
                break
        if inspect.isgeneratorfunction(fn) or inspect.isasyncgenfunction(fn):
            raise TypeError(f"{self.name} is a generator function: calling it runs none of it")
        self.fn = fn
        self.parameters = Parameters(fn, self.name, len(self.bound), is_method, writes, overwrites)
        self.plans: dict[object, Plan] = {}
        self.ctx: Context | str | None = None
        self.priority: Any = 0
        self.prop = FnProperty.NORMAL
        self.requests: Any = ()
        self.no_skip = self.local = False
        self.selections = writes, overwrites

    def __copy__(self) -> Recipe:
        twin: Recipe = Recipe.__new__(Recipe)
        twin.fn, twin.name, twin.parameters = self.fn, self.name, self.parameters
        twin.bound, twin.bound_keywords, twin.plans = self.bound, self.bound_keywords, self.plans
        twin.ctx, twin.priority, twin.prop = self.ctx, self.priority, self.prop
        twin.requests, twin.no_skip = self.requests, self.no_skip
        twin.local, twin.selections = self.local, self.selections
        return twin

    def call(self, values: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        if self.bound:
            values = self.bound + values
        if self.bound_keywords:
            keywords = {**self.bound_keywords, **keywords}
        plan = self._plan(len(values), keywords)
        if keywords:
            values += tuple(keywords.values())
        thread: ThreadState = _this_thread()
        if thread.task is not None and thread.task is thread.op:
            if plan.is_async:
                raise EngineError(
                    f"{self.name} is async, so it cannot run there and then inside another task; "
                    f"await {self.name}.__wrapped__(...) instead"
                )
            return _finished_op(thread.task, self.name, plan.run(values))

        pusher: Pusher = _current_engine()
        op = pusher._new_node("op", plan, self.name, plan.is_async)
        passed = []
        for index in range(len(values)):
            argument: Argument = plan.arguments[index]
            passed.append(argument.declare(op, values[index]))
        for argument, value in plan.implied:
            argument.declare(op, value)
        op.args = tuple(passed)
        op.no_skip = self.no_skip
        pusher._place(op, self.ctx, self.priority, self.prop, self.requests)
        return pusher._submit(op)

    def _plan(self, count: int, keywords: dict[str, Any]) -> Plan:
        key = (count, *keywords) if keywords else count
        plan = self.plans.get(key)
        if plan is None:
            if len(self.plans) >= _MOST_PLANS:
                self.plans.clear()
            plan = self.plans[key] = Plan(self, count, tuple(keywords))
        return plan


def _finished_op(parent: OpNode, name: str, value: object) -> Outcome:
    node = OpNode(parent.scheduler, "op", name)
    node.state, node.ctx = "done", parent.ctx
    node.ended = node.done = node.retired = True
    handle: Outcome = Outcome.__new__(Op)
    handle._attach(node)
    handle._value = value
    return handle


class Task(Generic[T_co]):
    """What `task` returns. Calling it pushes an op to the current engine, and returns its `Op`."""

    __module__ = "depengine"
    _recipe: Recipe

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Task is made by de.task(fn)")

    def __call__(self, /, *args: Any, **kwargs: Any) -> Op[T_co]:
        recipe: Recipe = self._recipe
        return recipe.call(args, kwargs)  # type: ignore[no-any-return]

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
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        if isinstance(requests, Iterable):
            requests = tuple(requests)
        variant = self._copy()
        given = {"ctx": ctx, "priority": priority, "prop": prop, "name": name, "local": local}
        for option, value in {**given, "requests": requests, "no_skip": no_skip}.items():
            if value is not None:
                setattr(variant._recipe, option, value)
        if local is not None:
            variant._recipe.plans = {}
        return variant

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        if instance is None:
            return self
        method = self._copy()
        method._recipe.bound += (instance,)
        method.__wrapped__ = MethodType(self.__wrapped__, instance)  # type: ignore[attr-defined]
        return method

    def _copy(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__, _recipe=copy.copy(self._recipe))
        return twin

    def __repr__(self) -> str:
        return f"<Task {self._recipe.name}>"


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
    made._recipe = Recipe(fn, writes, overwrites)
    return made
