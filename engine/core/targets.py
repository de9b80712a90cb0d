"""Variables, and what else may be listed in ``reads``, ``writes`` and ``overwrites``.

Declaring a target looks into the user's objects, so it is done before the lock is taken.
"""

from __future__ import annotations

from typing import Any, NoReturn

from .access import AccessMode, VarNode, new_var_node
from .node import OpNode, Outcome
from .scheduler import scheduler_of


class Var:
    """A token that ops read and write. It holds no data. Make one with ``engine.new_var()``."""

    _node: VarNode

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Var is made by an engine: engine.new_var(name)")

    @property
    def name(self) -> str | None:
        """The variable's name in messages and traces, or None."""
        return self._node.name

    @property
    def version(self) -> int:
        """The number of ops that have written the variable successfully."""
        return self._node.version

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Var cannot be pickled or copied; make another with engine.new_var()")

    def __repr__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Var{name}, version {self.version}>"


def make_var(owner: object, name: str | None, carries_failure: bool) -> Var:
    var = Var.__new__(Var)
    var._node = new_var_node(owner, name, carries_failure)
    return var


class Resolver:
    """Declares a kind of target that the core knows nothing about, such as an array."""

    def declare(self, op: OpNode, target: object, argument: str, mode: AccessMode) -> bool:
        """Add `target` to the op's `Targets`, or return False if it is not of this kind."""
        raise NotImplementedError


class Declaration:
    """Adds the targets of one argument, such as ``reads``, to an op with that argument's mode."""

    def __init__(self, argument: str, mode: AccessMode) -> None:
        self._argument = argument
        self._mode = mode

    def add(self, op: OpNode, resolver: Resolver, targets: Any) -> None:
        """Add `targets`, which is one target or an iterable of targets."""
        if type(targets) is list:  # This case compiles to a faster loop.
            listed = targets
            for target in listed:
                if type(target) is Var:
                    self._add_var(op, target)
                else:
                    self.add_one(op, resolver, target)
        elif type(targets) is tuple or not self._try(op, resolver, targets):
            if type(targets) is not tuple and not _is_iterable(targets):
                raise _not_a_target(targets, self._argument)
            for target in targets:
                self.add_one(op, resolver, target)

    def add_one(self, op: OpNode, resolver: Resolver, target: Any) -> None:
        if not self._try(op, resolver, target):
            raise _not_a_target(target, self._argument)

    def _add_var(self, op: OpNode, var: Var) -> None:
        if var._node.owner is not op.spec.owner:
            raise self._other_engine_error(var)
        op.add_use(var._node, self._mode)

    def _other_engine_error(self, target: object) -> ValueError:
        return ValueError(f"{self._argument}: {target!r} belongs to another engine")

    def _try(self, op: OpNode, resolver: Resolver, target: Any) -> bool:
        if type(target) is Var:
            self._add_var(op, target)
            return True
        if isinstance(target, Outcome):
            scheduler = scheduler_of(op)
            if self._mode.writes:
                if op.spec.kind == "clear":  # The caller checks the Op, and clears its result.
                    op.keep(target)
                    return True
                raise TypeError(
                    f"{self._argument}: an Op can only be read or waited for here; "
                    "to change its result, pass it to a task as de.InOut"
                )
            if scheduler_of(target._node) is not scheduler:
                raise self._other_engine_error(target)
            op.add_use(scheduler.lock.read(scheduler.result_var, target._node), self._mode)
            op.keep(target)
            if target._changes is not None:
                target._changes.add_user(op)
            return True
        if hasattr(target, "__depengine_var__") and not isinstance(target, type):
            inner = target.__depengine_var__()
            if type(inner) is not Var:
                raise TypeError(f"{self._argument}: __depengine_var__() gave {inner!r}, not a Var")
            op.keep(target)
            return self._try(op, resolver, inner)
        return resolver.declare(op, target, self._argument, self._mode)


def _is_iterable(value: object) -> bool:
    # An array must not be taken for a list of its rows, and an empty array would declare nothing.
    if isinstance(value, (str, bytes)) or hasattr(value, "__array_interface__"):
        return False
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")


def _not_a_target(value: object, argument: str) -> TypeError:
    return TypeError(
        f"{argument}: a {type(value).__name__} is not a target; "
        "use an array, a Var from engine.new_var(), an Op, or an object with __depengine_var__()"
    )
