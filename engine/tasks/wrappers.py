"""The functions that ops call in place of the user's, for reductions and for several results."""

from __future__ import annotations

from itertools import islice
from typing import Any

from ...ctx.errors import EngineError
from ..arrays.check import passes_results_on
from ..arrays.kinds import Untracked
from .binding import CallBinding, explain_read_only, may_hold_arrays
from .marks import In, InOut
from .private_arrays import Blank, PrivateArrays, arrays_in


class Wrapper:
    """A subclass changes the arguments of a binding's function, or its result."""

    catches = False  # Whether an error of the function goes to `fail`.

    def __init__(self, binding: CallBinding) -> None:
        self.fn, self._is_coroutine = binding.fn, binding.is_coroutine

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        values = [*args, *keywords.values()]
        state = self.start(values)
        args = tuple(values[: len(args)])
        keywords = dict(zip(keywords, values[len(args) :], strict=True))
        if self._is_coroutine:
            return self._call_async(state, values, args, keywords)
        try:
            return self.finish(state, self.fn(*args, **keywords))
        except Exception as error:
            if not self.catches:
                raise
            return self.fail(error, values)

    async def _call_async(
        self, state: Any, values: list[Any], args: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        try:
            return self.finish(state, await self.fn(*args, **keywords))
        except Exception as error:
            if not self.catches:
                raise
            return self.fail(error, values)

    def start(self, values: list[Any]) -> Any:
        """Change `values` in place, and return what `finish` needs."""

    def finish(self, state: Any, result: Any) -> Any:
        raise NotImplementedError

    def fail(self, error: Exception, values: list[Any]) -> Any:
        raise NotImplementedError


class Unpack(Wrapper):
    """Makes the result a tuple of `count` items."""

    def __init__(self, binding: CallBinding, name: str, count: int) -> None:
        super().__init__(binding)
        self._name, self._count = name, count

    def finish(self, state: None, result: Any) -> tuple[Any, ...]:
        problem = f"{self._name} has returns={self._count}, but returned"
        try:
            iterator = iter(result)
        except TypeError:
            raise TypeError(f"{problem} one {type(result).__name__}") from None
        items = tuple(islice(iterator, self._count + 1))
        if len(items) != self._count:
            found = "more" if len(items) > self._count else f"only {len(items)}"
            raise ValueError(f"{problem} {found}")
        return items


@passes_results_on
def pick(results: In[tuple[Any, ...]], index: int) -> Any:
    return results[index]


class ReduceAtOnce(Wrapper):
    """Runs the function on private arrays, and combines them with the targets."""

    def __init__(self, binding: CallBinding, places: list[int]) -> None:
        super().__init__(binding)
        self._marks = [
            (at, binding.arguments[at].name, binding.arguments[at].mark) for at in places
        ]

    def start(self, values: list[Any]) -> tuple[PrivateArrays, list[Any]]:
        privates, targets = PrivateArrays(), list[Any]()
        for place, name, ufunc in self._marks:
            targets += arrays_in(values[place])
            values[place] = privates.add(Blank(values[place], name, ufunc))
        return privates, targets

    def finish(self, state: tuple[PrivateArrays, list[Any]], result: Any) -> Any:
        privates, targets = state
        privates.check_containers()
        return privates.combine_into(targets, result)


class Raised(Untracked):
    """Carries the function's error to the op that combines."""

    def __init__(self, error: Exception) -> None:
        self.errors = [error]  # Whoever raises it pops it, so the traceback forms no cycle.


class ComputePart(Wrapper):
    """Runs the function on private arrays, and returns those along with its result.

    An error is raised only by `combine`. If the target has failed meanwhile, the call is thus
    skipped as it would be in order.
    """

    catches = True

    def __init__(self, binding: CallBinding, places: list[int]) -> None:
        super().__init__(binding)
        self._places = places
        self._protected = [
            (place, one.name) for place, one in enumerate(binding.arguments) if one.is_protected
        ]

    def start(self, values: list[Any]) -> PrivateArrays:
        privates = PrivateArrays()
        for place in self._places:
            values[place] = privates.add(values[place])
        return privates

    def finish(self, state: PrivateArrays, result: Any) -> tuple[PrivateArrays, Any]:
        state.check_containers()
        return state, result

    def fail(self, error: Exception, values: list[Any]) -> tuple[Raised, None]:
        given = [(values[at], name) for at, name in self._protected if at < len(values)]
        explain_read_only(error, [name for value, name in given if may_hold_arrays(value)])
        return Raised(error), None


@passes_results_on
def combine(part: In[tuple[Any, Any] | None], *targets: InOut[Any]) -> Any:
    if part is None:
        raise EngineError("the reduction has nothing to add, as its function did not finish")
    privates, result = part
    if isinstance(privates, Raised):
        raise privates.errors.pop()
    return privates.combine_into(targets, result)
