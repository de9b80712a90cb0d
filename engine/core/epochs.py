"""Divides an engine's ops into scopes, so that a wait for all has an end.

An op joins the scope of the op that pushed it, or else the *open* scope. A fence for all *seals*
the open scope, and opens a new scope that has the sealed scope as a member. Later pushes from
outside any op join the new scope, so they cannot prolong the wait. A scope's *epoch* is its number
in that sequence. Every method needs the lock.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .failures import MOST_CAUSES, UnreportedFailures
from .fences import Fence, ops_up_to
from .graph import DependencyGraph
from .node import OpNode
from .scope import Scope

if TYPE_CHECKING:
    from collections.abc import Collection

    from .failures import Failure


class Epochs:
    def __init__(self, owner: object, graph: DependencyGraph) -> None:
        self.graph = graph
        self.restart(owner, 0)

    def restart(self, owner: object, first: int) -> None:
        self.open = Scope(owner, first)
        self._sealed = Scope(owner, first - 1)
        self._fences: dict[Scope, dict[OpNode, None]] = {}

    def enter(self, inherited: Scope | None) -> Scope:
        """Add a member to `inherited` if that scope is unfinished, or else to the open scope."""
        scope = self.open
        if inherited is not None and inherited.owner is scope.owner and inherited.unfinished:
            scope = inherited
        scope.unfinished += 1
        return scope

    def leave(self, scope: Scope | None) -> None:
        while scope is not None:
            scope.unfinished -= 1
            if scope.unfinished:
                if scope is not self._sealed:
                    self._unlink_if_empty(scope)
                return
            if self._fences:
                for fence in self._fences.pop(scope, ()):
                    self.graph.unblock(fence)
            outer, scope.outer = scope.outer, None
            if outer is not None:
                outer.inner = None
            scope = outer

    def watch(self, fence: OpNode) -> Scope | None:
        """Make `fence` wait for all, and return the scope that holds it up, if any."""
        # The last sealed scope is reused if no op has been pushed since. Otherwise a wait that
        # polls would pile up scopes.
        if self.open.unfinished > (1 if self._sealed.unfinished else 0):
            self._unlink_if_empty(self._sealed)
            sealed = self._sealed = self.open
            self.open = sealed.outer = Scope(sealed.owner, sealed.epoch + 1)
            self.open.unfinished, self.open.inner = 1, sealed
        if not self._sealed.unfinished:
            return None
        self._fences.setdefault(self._sealed, {})[fence] = None
        return self._sealed

    def unwatch(self, fence: OpNode, scope: Scope) -> None:
        if fence in self._fences.get(scope, ()):
            del self._fences[scope][fence]
            if not self._fences[scope]:
                del self._fences[scope]

    def fences_of(self, scope: Scope) -> Collection[OpNode]:
        """Return the fences that wait for this very scope, and not for an outer scope."""
        return self._fences.get(scope, ())

    def _unlink_if_empty(self, scope: Scope) -> None:
        """Take a scope out of the chain if no fence watches it and its only member is a scope."""
        inner, outer = scope.inner, scope.outer
        if outer is None or inner is None or scope.unfinished != 1 or scope in self._fences:
            return
        inner.outer, outer.inner = outer, inner
        scope.inner = scope.outer = None
        scope.unfinished = 0


class AllFence(Fence):
    """A fence for all, which waits for the earlier ops and for the ops that they push.

    Its failures are the unreported failures of those ops.
    """

    def __init__(self, epochs: Epochs, unreported: UnreportedFailures) -> None:
        Fence.__init__(self, epochs.open.owner)
        self._epochs, self._unreported = epochs, unreported
        self._watched_scope: Scope | None = None
        self._epoch = 0
        self._is_withdrawn = False

    def watch_set(self) -> bool:
        self._watched_scope = self._epochs.watch(self)
        self._epoch = self._epochs.open.epoch
        return self._watched_scope is not None

    def unwatch_set(self) -> None:
        if self._watched_scope is not None:
            self._is_withdrawn = self._watched_scope.unfinished > 0
            self._epochs.unwatch(self, self._watched_scope)
            self._watched_scope = None

    def members(self, newest: OpNode | None) -> list[OpNode]:
        return [op for op in ops_up_to(newest) if self.covers(op)]

    def covers(self, op: OpNode) -> bool:
        """Whether the fence is waiting for `op`."""
        is_waiting = self._watched_scope is not None
        return is_waiting and op.scope is not None and op.scope.epoch < self._epoch

    def cost_of_members(self) -> int:
        return self._epochs.graph.size

    def final_failures(self) -> tuple[Failure, ...]:
        """Return only the first few failures, since many fences may cover the same failures."""
        if self._is_withdrawn or not self._unreported.failures:
            return ()
        return self._unreported.before(self.seq, self._epoch, MOST_CAUSES)

    def unreported_failures(self) -> tuple[Failure, ...]:
        """Return all the unreported failures that the fence covers, and not just the first few."""
        return self._unreported.before(self.seq, self._epoch, len(self._unreported.failures))
