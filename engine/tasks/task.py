"""``@task``: a function whose calls become ops."""

from __future__ import annotations

import functools
from collections.abc import Callable, Coroutine, Iterable, Mapping
from types import MethodType
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypedDict, TypeVar, Unpack, overload

from ..core.spec import plain_name
from ..push import SelfPushing
from ..settings import FnProperty, integer
from .composite import call_composite
from .definition import TaskCaller, TaskDefinition
from .parameters import Selections
from .private_arrays import check_reduces

if TYPE_CHECKING:
    import numpy

    from ...ctx.context import Context
    from ...ctx.resources import ResourceRequest
    from ..op import Op

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
Selection = str | int | Iterable[str | int]


class Task(TaskCaller, SelfPushing, Generic[T_co]):
    """A function that `task` has wrapped.

    A call pushes an op to the current engine, and returns its `Op`. The plain function is
    ``__wrapped__``.
    """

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
        """Return a variant of this task whose ops are pushed with these arguments of `Engine.push`.

        With `local`, its ops stay in this process even if the engine has a cluster.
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
        twin.__dict__.update(self.__dict__, _definition=self._definition.copy())
        return twin

    def __repr__(self) -> str:
        return f"<Task {self._definition.name}>"


class CompositeTask(Task[T_co]):
    """A task that reduces or returns several Ops, so that one call takes several ops."""

    __module__ = "depengine"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return call_composite(self._definition, args, kwargs)


if TYPE_CHECKING:

    class TaskOfSeveral(Task[Any]):
        """What type checkers see if `returns` is given."""

        def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Op[Any], ...]: ...  # type: ignore[override]

    class Marks(TypedDict, total=False):
        reads: Selection
        writes: Selection
        overwrites: Selection
        reduces: Mapping[Any, numpy.ufunc] | None
        protect: bool | None


@overload
def task(
    fn: Callable[..., Coroutine[Any, Any, T]],
    /,
    *,
    returns: Literal[1] = 1,
    **marks: Unpack[Marks],
) -> Task[T]: ...
@overload
def task(  # type: ignore[overload-overlap]
    fn: Callable[..., T], /, *, returns: Literal[1] = 1, **marks: Unpack[Marks]
) -> Task[T]: ...
@overload
def task(fn: Callable[..., Any], /, *, returns: int, **marks: Unpack[Marks]) -> TaskOfSeveral: ...
@overload
def task(  # type: ignore[overload-overlap]
    *, returns: Literal[1] = 1, **marks: Unpack[Marks]
) -> Callable[[Callable[..., T]], Task[T]]: ...
@overload
def task(
    *, returns: int, **marks: Unpack[Marks]
) -> Callable[[Callable[..., Any]], TaskOfSeveral]: ...
def task(
    fn: Any = None,
    /,
    *,
    reads: Selection = (),
    writes: Selection = (),
    overwrites: Selection = (),
    reduces: Mapping[Any, numpy.ufunc] | None = None,
    returns: int = 1,
    protect: bool | None = None,
) -> Any:
    """Make calls of `fn` run in parallel, with the result of running them in order.

    Annotate each parameter that `fn` changes with ``de.InOut``, or with ``de.Out`` if `fn`
    overwrites it. Or give the parameters' names or positions in `reads`, `writes` and `overwrites`.
    Those also take fields, such as ``"self.u"``, and `fn` then gets a shallow copy of the object.

    Calls that add to a ``de.Sum`` parameter run side by side. `reduces` does the same for other
    ufuncs, as in ``reduces={"best": np.maximum}``. With ``returns=2``, a call returns two Ops.

    NumPy arrays that are only read arrive read-only. Pass ``protect=False`` if `fn` refuses those.
    That is the default for a numba function with fixed signatures.

    Return a `Task`, or without `fn` a decorator. Raise TypeError if `fn` is not callable, is a
    generator function or is a task already, and ValueError if a mark fits no parameter.
    """
    if protect not in (None, True, False):
        raise TypeError(f"protect must be True, False or None, not {protect!r}")
    marked = _listed(reads, "reads"), _listed(writes, "writes"), _listed(overwrites, "overwrites")
    selections = Selections(
        *marked, check_reduces(reduces), integer(returns, "returns", 1), protect
    )
    return functools.partial(_make_task, selections) if fn is None else _make_task(selections, fn)


def _listed(selection: Selection, argument: str) -> tuple[str | int, ...]:
    if isinstance(selection, (str, int)):
        return (selection,)
    try:
        return tuple(selection)
    except TypeError as error:
        raise TypeError(
            f"{argument} must be a parameter's name or position, or a list of those, "
            f"not {selection!r}"
        ) from error


def _make_task(selections: Selections, fn: Any) -> Any:
    if isinstance(fn, staticmethod):
        return staticmethod(_make_task(selections, fn.__func__))
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}")
    definition = TaskDefinition(fn, selections)
    is_composite = selections.returns > 1 or definition.parameters.has_reductions
    made: Any = Task.__new__(CompositeTask if is_composite else Task)
    functools.update_wrapper(made, fn, updated=())
    made._definition = definition
    return made
