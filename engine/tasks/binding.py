"""Declares a task's arguments and calls its function, for one shape of call.

The *shape* of a call is its number of positional arguments and the names of its keywords.
"""

from __future__ import annotations

import inspect
import re
import sys
from contextlib import suppress
from types import BuiltinMethodType
from typing import TYPE_CHECKING, Any

import numpy

from ..arrays.kinds import is_value
from ..arrays.region_set import claims_of_op
from ..core.node import OpNode
from ..core.thread_state import ThreadState, this_thread
from ..executors.host import TaskFunction
from ..native.kernel import Kernel
from ..op import Op
from ..params import Param
from ..push import Pusher
from ..runtime.cpython import call_unpacking, copy_of_current_context
from .arguments import Argument, new_declarer
from .fields import FieldPlan
from .inputs import Inputs, new_inputs
from .marks import Mark
from .modes import call_in_modes, current_modes
from .rebinding import check_not_rebound

if TYPE_CHECKING:
    from collections.abc import Callable

    from .modes import Modes
    from .parameters import Parameters

_MODULES = sys.modules
_modules_without_modes = -1  # When this many modules were loaded, none of them had modes.


class CallBinding(TaskFunction):
    """Serves as the function of each op that is pushed by calls of one shape.

    An op that needs state of its own, such as PyTorch's modes, gets a copy, called a *variant*.
    """

    fn: Any
    is_local = is_coroutine = False
    count = 0  # This many arguments are positional.
    keywords: tuple[str, ...]
    arguments: list[Argument]
    implied: list[tuple[Argument, Any]]  # These are defaults, and a built-in method's object.
    fields: FieldPlan | None = None
    modes: Modes | None = None

    # Only a variant has these. `shared` comes from `Declarer`, and the rest are the arguments of
    # `check_not_rebound`.
    watched: list[Any] | None = None
    shared: list[Any] | None = None
    spec: Any = None
    warned: set[str] | None = None

    def declare(self, pusher: Pusher, op: OpNode, values: tuple[Any, ...]) -> None:
        """Give the op its targets and its call."""
        if self.fields is not None:
            capture = capture_of(pusher)
            values = self.fields.take(values, pusher._regions, op, capture, pusher._is_checking)
        binding = self._with_modes() if _may_have_modes() else self
        for index in range(len(values)):
            argument: Argument = self.arguments[index]
            if not argument.declare_simple(pusher._regions, op, values[index]):
                binding._declare_rest(pusher, op, values, index)
                return
        if self.implied:
            binding._declare_rest(pusher, op, values, len(values))
        else:
            op.set_call(binding, values, copy_of_current_context())

    def _declare_rest(
        self, pusher: Pusher, op: OpNode, values: tuple[Any, ...], first: int
    ) -> None:
        """Declare the arguments from `first` on, which may be objects, containers or Ops."""
        capture = capture_of(pusher)
        declarer = new_declarer(pusher._regions, op, capture)
        copies: list[Any] | None = None
        for writes in (True, False):
            for index in range(first, len(values)):
                argument: Argument = self.arguments[index]
                if argument.mode.writes == writes:
                    passed = declarer.declare(argument, values[index])
                    if passed is not values[index]:
                        copies = copies or list(values)
                        copies[index] = passed
            for argument, value in self.implied:
                if argument.mode.writes == writes:
                    declarer.declare(argument, value)
        binding = self
        # The host may change an attribute between two launches of a graph.
        is_watched = declarer.has_watched and capture is None
        if is_watched or declarer.shared is not None:
            binding = self._variant()
            binding.watched = declarer.visits if is_watched else None
            binding.shared, binding.spec = declarer.shared, op.spec
            binding.warned = None if pusher._is_checking else pusher._regions.warned_sites
        op.set_call(binding, values if copies is None else tuple(copies), copy_of_current_context())

    def _with_modes(self) -> CallBinding:
        if self.is_coroutine:  # The modes would also apply to other coroutines on its thread.
            return self
        binding = self._variant()
        binding.modes = current_modes()
        return binding

    def with_function(self, fn: Any, is_local: bool) -> CallBinding:
        binding = self._variant()
        binding.fn, binding.is_local = fn, is_local or self.is_local
        return binding

    def _variant(self) -> CallBinding:
        twin: CallBinding = CallBinding.__new__(CallBinding)
        twin.fn, twin.is_local, twin.is_coroutine = self.fn, self.is_local, self.is_coroutine
        twin.count, twin.keywords, twin.arguments = self.count, self.keywords, self.arguments
        twin.implied, twin.fields, twin.modes = self.implied, self.fields, self.modes
        return twin

    def call(self, values: tuple[Any, ...], thread: ThreadState) -> Any:
        if self.is_coroutine:
            return self.run_async(values)
        outer, thread.task = thread.task, thread.op
        try:
            if self.modes is None:
                return self.run(values)
            return call_in_modes(self.modes, self.run_for_python, values)
        finally:
            thread.task = outer

    def run_for_python(self, values: tuple[Any, ...]) -> Any:
        """Wrap `run`, since Cython cannot pass a C method as a value."""
        return self.run(values)

    async def run_async(self, values: tuple[Any, ...]) -> Any:
        inputs = new_inputs()
        try:
            result = await self.start(values, inputs)
        except Exception as error:
            self.explain(this_thread().op, values, error)
            raise
        inputs.finish(result)
        return result

    def run(self, values: tuple[Any, ...]) -> Any:
        inputs = new_inputs()
        try:
            result = self.start(values, inputs)
        except Exception as error:
            self.explain(this_thread().op, values, error)
            raise
        inputs.finish(result)
        return result

    def start(self, values: tuple[Any, ...], inputs: Inputs) -> Any:
        if self.spec is not None:
            self._check_call(inputs)
        prepared = inputs.prepare(self.arguments, values)
        if self.fields is not None:
            prepared = self.fields.assemble(prepared, inputs)
        if not self.keywords:
            return call_unpacking(self.fn, prepared)
        keywords = dict(zip(self.keywords, prepared[self.count :], strict=True))
        return self.fn(*prepared[: self.count], **keywords)

    def _check_call(self, inputs: Inputs) -> None:
        if self.watched:
            check_not_rebound(self.watched, self.spec, self.warned)
        if self.shared is not None:
            for container in self.shared:
                inputs.pass_as_is(container)

    def explain(self, op: OpNode | None, values: tuple[Any, ...], error: Exception) -> None:
        """Add a hint if the error seems to come from a write to a read-only view.

        A wait for any of the op's arrays then raises the error too, though the op only reads them.
        """
        names = [
            argument.name
            for argument, value in zip(self.arguments, values, strict=False)
            if argument.is_protected and may_hold_arrays(value)
        ]
        if explain_read_only(error, names) and isinstance(error, ValueError):
            for claim in claims_of_op(op) if op is not None else []:
                claim.is_suspect = True


def may_hold_arrays(value: object) -> bool:
    return isinstance(value, (numpy.ndarray, Op, list, tuple, dict))


def explain_read_only(error: Exception, names: list[str]) -> bool:
    """Add a note to an error that seems to come from writing to these read-only parameters.

    Return whether the error seems so.
    """
    is_likely = isinstance(error, (ValueError, TypeError)) or "numba" in type(error).__module__
    if not (names and is_likely and re.search("read-?only|writ(e)?able", str(error), re.I)):
        return False
    with suppress(Exception):  # A frozen exception takes no notes.
        error.add_note(
            f"the task gets {', '.join(names)} read-only; mark what it changes as de.InOut, "
            "or if it changes nothing, use de.task(fn, protect=False)"
        )
    return True


def bind(
    fn: Callable[..., Any],
    parameters: Parameters,
    count: int,
    keywords: tuple[str, ...],
    protect: bool,
    is_local: bool,
) -> CallBinding:
    """Make the binding for calls with `count` positional arguments and these keywords."""
    marked, defaults = parameters.bind(count, keywords)
    binding: CallBinding = CallBinding.__new__(CallBinding)
    binding.fn, binding.count, binding.keywords, binding.is_local = fn, count, keywords, is_local
    binding.is_coroutine = inspect.iscoroutinefunction(fn)
    binding.arguments = arguments = [Argument(name, mark, protect) for name, mark in marked]
    binding.implied = [
        (Argument(name, mark, protect), value)
        for (name, mark), value in defaults
        if not is_value(value)
    ]
    for _, value in binding.implied:
        if type(value) is Param:
            raise value.misuse_error()
    if isinstance(fn, BuiltinMethodType):
        binding.implied.append((Argument("self", Mark.InOut, protect), fn.__self__))
    elif type(fn) is Kernel:
        parameters.require_positions(count)
        binding.fn = fn._writing({at for at, one in enumerate(arguments) if one.mode.writes})
    fields = {
        place: parameters.fields[name]
        for place, (name, _) in enumerate(marked)
        if name in parameters.fields
    }
    if fields:
        binding.fields, binding.is_local = FieldPlan(fields, arguments, protect), True
    return binding


def _may_have_modes() -> bool:
    global _modules_without_modes
    count = len(_MODULES)
    if count == _modules_without_modes:
        return False
    if "torch" in _MODULES or "sklearn" in _MODULES:
        return True
    _modules_without_modes = count
    return False


def capture_of(pusher: Pusher) -> Any:
    """Return the capture that takes this thread's pushes, or None."""
    return None if pusher._find_sink is None else pusher._find_sink(pusher._scheduler)
