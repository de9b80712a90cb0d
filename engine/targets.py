"""Variables, and what else may be listed in ``reads``, ``writes`` and ``overwrites``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from .core.node import OpNode, VarNode
from .core.outcome import Outcome

if TYPE_CHECKING:
    from .core.scheduler import Scheduler


class Var:
    """A token that ops read and write. It holds no data. Make one with ``engine.new_var()``."""

    _node: VarNode

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Var is made by an engine: engine.new_var(name)")

    @property
    def name(self) -> str | None:
        """The name that messages use for it."""
        return self._node.name

    @property
    def version(self) -> int:
        """How many writes have succeeded."""
        return self._node.version

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Var cannot be pickled or copied; make another with engine.new_var()")

    def __repr__(self) -> str:
        name = "" if self.name is None else f" {self.name!r}"
        return f"<Var{name}, version {self.version}>"


def make_var(scheduler: Scheduler, name: str | None, carries_failure: bool) -> Var:
    var = Var.__new__(Var)
    var._node = VarNode.__new__(VarNode)
    var._node.set_up(scheduler, name, carries_failure)
    return var


class Role:
    """What listing a target under one argument means. Its methods do not need the lock."""

    def __init__(self, argument: str, reads: bool, writes: bool) -> None:
        self._argument = argument
        self._reads = reads
        self._writes = writes

    def declare(self, op: OpNode, targets: Any) -> None:
        """`targets` is one target or an iterable of them."""
        if type(targets) is list:  # which compiles to a loop of its own
            listed = targets
            for target in listed:
                self._declare_one(op, target)
        elif type(targets) is tuple or not self._try(op, targets):
            if type(targets) is not tuple and not _is_iterable(targets):
                raise _not_a_target(targets, self._argument)
            for target in targets:
                self._declare_one(op, target)

    def _declare_one(self, op: OpNode, target: Any) -> None:
        if not self._try(op, target):
            raise _not_a_target(target, self._argument)

    def _try(self, op: OpNode, target: Any) -> bool:
        if type(target) is Var:
            var = target
            if var._node.scheduler is not op.scheduler:
                raise ValueError(f"{self._argument}: {var!r} belongs to another engine")
            op.add_use(var._node, self._reads, self._writes)
            return True
        scheduler = op.scheduler
        if isinstance(target, Outcome):
            if self._writes:
                raise TypeError(f"{self._argument}: an Op can only be read or waited for")
            if target._node.scheduler is not scheduler:
                raise ValueError(f"{self._argument}: {target!r} belongs to another engine")
            op.add_use(scheduler.lock.peek(scheduler.result_var, target._node), True, False)
            _keep(op, target)
            return True
        if hasattr(target, "__depengine_var__") and not isinstance(target, type):
            inner = target.__depengine_var__()
            if type(inner) is not Var:
                raise TypeError(f"{self._argument}: __depengine_var__() gave {inner!r}, not a Var")
            _keep(op, target)
            return self._try(op, inner)
        claim = scheduler.resolver.claim(target, self._argument, self._reads, self._writes)
        if claim is None:
            return False
        if op.claims is None:
            op.claims = []
        op.claims.append(claim)
        return True


def _keep(op: OpNode, target: object) -> None:
    if op.targets is None:
        op.targets = []
    op.targets.append(target)


def _is_iterable(value: object) -> bool:
    # An array's rows are not what its user meant, and an empty one would pass unnoticed.
    if isinstance(value, (str, bytes)) or hasattr(value, "__array_interface__"):
        return False
    return hasattr(value, "__iter__") or hasattr(value, "__getitem__")


def _not_a_target(value: object, argument: str) -> TypeError:
    return TypeError(
        f"{argument}: a {type(value).__name__} is not a target; "
        "use an array, a Var from engine.new_var(), an Op, or an object with __depengine_var__()"
    )
