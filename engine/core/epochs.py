"""Divides an engine's ops into scopes, so that a wait for all has an end."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .graph import Graph
from .node import FenceNode, OpNode
from .scope import Scope

if TYPE_CHECKING:
    from .scheduler import Scheduler


class Epochs:
    """An op joins the scope of the op that pushed it, or else the open one.

    A fence for all seals the open scope and makes it a member of the next, so pushes from outside
    cannot prolong the wait. Every method needs the lock, and its caller must then settle the graph.
    """

    def __init__(self, scheduler: Scheduler, graph: Graph, first: int) -> None:
        self._graph = graph
        self.open = Scope(scheduler, first)
        self._sealed = Scope(scheduler, first - 1)

    def scope_for(self, inherited: Scope | None) -> Scope:
        if inherited is None or inherited.scheduler is not self.open.scheduler:
            return self.open
        return inherited if inherited.unfinished else self.open

    def admit(self, op: OpNode, inherited: Scope | None) -> None:
        scope = self.scope_for(inherited)
        scope.admit()
        op.scope = scope
        op.epoch = scope.epoch

    def leave(self, scope: Scope | None) -> None:
        while scope is not None and scope.retire():
            if scope.fences:
                for fence in scope.fences:
                    self._graph.unblock(fence)
                scope.fences = []
            outer, scope.outer = scope.outer, None
            if outer is not None:
                outer.inner = None
            scope = outer
        if scope is not None and scope is not self._sealed:
            scope.bypass_if_hollow()

    def watch(self, fence: FenceNode) -> None:
        """Make `fence` wait for all."""
        # Reuse the last seal if nothing has joined since, or a polling wait would pile them up.
        if self.open.unfinished > (1 if self._sealed.unfinished else 0):
            self._sealed.bypass_if_hollow()
            self._sealed, self.open = self.open, self.open.seal()
        fence.epoch = self.open.epoch
        if self._sealed.unfinished:
            self._sealed.fences.append(fence)
            fence.watched_scope = self._sealed
            fence.blockers += 1
