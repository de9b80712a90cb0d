"""The functions that ops call in place of the user's, for reductions and for several results.

A wrapper may be sent to a cluster. Compiled classes have no ``__dict__``, so each wrapper says how
it is pickled.
"""

from __future__ import annotations

from itertools import islice
from typing import Any

from ..arrays.kinds import Untracked
from .binding import explain_read_only, may_hold_arrays
from .private_arrays import PrivateArrays, arrays_in, template_of

Reduced = list[tuple[int, str, Any]]  # Each item has an argument's position, name and ufunc.


class Wrapper:
    """Calls `fn`. A subclass changes the arguments, the result or what becomes of an error."""

    catches = False  # If this is set, an error of the function goes to `fail`.

    def __init__(self, fn: Any, is_coroutine: bool) -> None:
        self.fn, self._is_coroutine = fn, is_coroutine

    def __call__(self, /, *args: Any, **keywords: Any) -> Any:
        return self._call(args, keywords)

    def _call(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        values = [*args, *keywords.values()] if keywords else list(args)
        state = self.start(values)
        if keywords:
            keywords = dict(zip(keywords, values[len(args) :], strict=True))
        args = tuple(values[: len(args)])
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
        """Change the arguments in `values` in place, and return the state that `finish` needs."""

    def finish(self, state: Any, result: Any) -> Any:
        """Return the op's result, given the function's."""
        raise NotImplementedError

    def fail(self, error: Exception, values: list[Any]) -> Any:
        """Return the op's result, given the function's error."""
        raise NotImplementedError


class Unpack(Wrapper):
    """Makes the result a tuple of `count` items."""

    def __init__(self, fn: Any, is_coroutine: bool, name: str, count: int) -> None:
        Wrapper.__init__(self, fn, is_coroutine)
        self._name, self._count = name, count

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpack, (self.fn, self._is_coroutine, self._name, self._count)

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


class ReduceAtOnce(Wrapper):
    """Runs the function on private arrays, and combines them with the targets in the same op."""

    def __init__(self, fn: Any, is_coroutine: bool, reduced: Reduced) -> None:
        Wrapper.__init__(self, fn, is_coroutine)
        self._reduced = reduced

    def __reduce__(self) -> tuple[Any, ...]:
        return ReduceAtOnce, (self.fn, self._is_coroutine, self._reduced)

    def start(self, values: list[Any]) -> tuple[PrivateArrays, list[Any]]:
        privates = PrivateArrays()
        targets: list[Any] = []
        for place, name, ufunc in self._reduced:
            targets += arrays_in(values[place])
            values[place] = privates.add(template_of(values[place], name, ufunc))
        return privates, targets

    def finish(self, state: tuple[PrivateArrays, list[Any]], result: Any) -> Any:
        privates, targets = state
        privates.check_containers()
        return privates.combine_into(targets, result)


class Raised(Untracked):
    """Carries the function's error from the part to the combination."""

    def __init__(self, error: Exception) -> None:
        self.errors = [error]  # The combination pops the error, so its traceback forms no cycle.


class ComputePart(Wrapper):
    """Runs the function on private arrays, which it makes from the templates among its arguments.

    It returns the `PrivateArrays`, paired with the function's result unless that is None. If the
    function raises, it returns a `Raised`, and the combination raises the error. So if the target
    has failed meanwhile, the call is skipped, as it would be if the calls ran in order.
    """

    def __init__(
        self, fn: Any, is_coroutine: bool, reduced: Reduced, protected: dict[int, str]
    ) -> None:
        """`protected` has the names of the arguments that arrive read-only, by position."""
        Wrapper.__init__(self, fn, is_coroutine)
        self._reduced, self._protected, self.catches = reduced, protected, True

    def __reduce__(self) -> tuple[Any, ...]:
        return ComputePart, (self.fn, self._is_coroutine, self._reduced, self._protected)

    def start(self, values: list[Any]) -> PrivateArrays:
        privates = PrivateArrays()
        for place, _, _ in self._reduced:
            values[place] = privates.add(values[place])
        return privates

    def finish(self, state: PrivateArrays, result: Any) -> Any:
        privates = state
        privates.check_containers()
        # The engine has to search a pair for arrays, which the common case can do without.
        return privates if result is None else (privates, result)

    def fail(self, error: Exception, values: list[Any]) -> Raised:
        given = [(values[at], name) for at, name in self._protected.items() if at < len(values)]
        explain_read_only(error, [name for value, name in given if may_hold_arrays(value)])
        return Raised(error)
