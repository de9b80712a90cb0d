"""``@task``: a function whose calls become ops."""

from __future__ import annotations

import copy
import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from ...ctx.errors import EngineError
from ..core.lock import ThreadState, this_thread
from ..core.node import OpNode, Outcome, new_node, set_result
from ..core.spec import new_spec, plain_name
from ..native.calls import has_fixed_signatures
from ..native.kernel import Kernel
from ..op import Op
from ..push import Pusher, SelfPushing, attach_handle
from ..settings import FnProperty
from .binding import CallBinding, bind
from .current import CURRENT
from .parameters import Parameters, Selections

if TYPE_CHECKING:
    from ...ctx.context import Context
    from ...ctx.resources import ResourceRequest

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Selection = str | int | Iterable[str | int]

_MOST_BINDINGS = 256
_CURRENT = CURRENT


class TaskDefinition:
    """All that a call needs besides its arguments."""

    def __init__(self, fn: Callable[..., Any], selections: Selections) -> None:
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
        self.parameters = Parameters(fn, self.name, len(self.bound), is_method, selections)
        self.bindings: dict[object, CallBinding] = {}
        self.ctx: Context | str | None = None
        self.priority: Any = 0
        self.prop = FnProperty.NORMAL
        self.requests: Any = ()
        self.no_skip = self.local = False
        self.selections = selections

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
        binding.declare(pusher, op, values)
        op.spec.is_task, op.spec.no_skip = True, self.no_skip
        pusher._place(op, self.ctx, self.priority, self.prop, self.requests)
        return pusher._submit(op)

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
    """A .pxd file cannot type the variables of a special method."""
    return definition.call(values, keywords)


def finished_op(parent: OpNode, name: str, value: object) -> Outcome:
    node = new_node(new_spec(parent.spec.owner, "op", name))
    node.spec.ctx = parent.spec.ctx
    handle: Outcome = attach_handle(node)
    set_result(handle, value)
    node.succeed_unpushed()
    return handle


class Task(TaskCaller, SelfPushing, Generic[T_co]):
    """What `task` returns. Calling it pushes an op to the current engine, and returns its `Op`."""

    __module__ = "depengine"
    _definition: TaskDefinition

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Task is made by de.task(fn)")

    if TYPE_CHECKING:

        def __call__(self, /, *args: Any, **kwargs: Any) -> Op[T_co]: ...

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

    def __depengine_parts__(self) -> list[Any]:
        return [*self._definition.bound, *self._definition.bound_keywords.values()]

    def _copy(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__, _definition=copy.copy(self._definition))
        return twin

    def __repr__(self) -> str:
        return f"<Task {self._definition.name}>"


@overload
def task(
    fn: Callable[..., Coroutine[Any, Any, T]],
    /,
    *,
    reads: Selection = (),
    writes: Selection = (),
    overwrites: Selection = (),
    protect: bool | None = None,
) -> Task[T]: ...
@overload
def task(
    fn: Callable[..., T],
    /,
    *,
    reads: Selection = (),
    writes: Selection = (),
    overwrites: Selection = (),
    protect: bool | None = None,
) -> Task[T]: ...
@overload
def task(
    *,
    reads: Selection = (),
    writes: Selection = (),
    overwrites: Selection = (),
    protect: bool | None = None,
) -> Callable[[Callable[..., T]], Task[T]]: ...
def task(
    fn: Any = None,
    /,
    *,
    reads: Selection = (),
    writes: Selection = (),
    overwrites: Selection = (),
    protect: bool | None = None,
) -> Any:
    """Make calls of `fn` run in parallel, with the result of running them in order.

    Mark the parameters that it changes as ``de.InOut``, or ``de.Out`` if it overwrites them. Or
    give their names or positions in `reads`, `writes` and `overwrites`. Those also take fields,
    such as ``"self.u"``, and the task then gets a shallow copy of the object.

    NumPy arrays that are only read arrive read-only. Pass ``protect=False`` if `fn` refuses those.
    That is the default for a numba function with fixed signatures.
    """
    if protect not in (None, True, False):
        raise TypeError(f"protect must be True, False or None, not {protect!r}")
    selections = Selections(_listed(reads), _listed(writes), _listed(overwrites), protect)
    return functools.partial(_make_task, selections) if fn is None else _make_task(selections, fn)


def _listed(selection: Selection) -> tuple[str | int, ...]:
    return (selection,) if isinstance(selection, (str, int)) else tuple(selection)


def _make_task(selections: Selections, fn: Any) -> Any:
    if isinstance(fn, staticmethod):
        return staticmethod(_make_task(selections, fn.__func__))
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}")
    made = Task.__new__(Task)
    functools.update_wrapper(made, fn, updated=())
    made._definition = TaskDefinition(fn, selections)
    return made
