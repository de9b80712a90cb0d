"""Who waits for whom.

A variable knows its last writer and the readers since. A new reader follows the writer. A new
writer follows the readers, or the writer if there are none: no op finishes before its predecessors,
so the readers stand for it. Edges therefore always lead from an older op to a newer one.

Every method needs the engine's lock. Ops that can move on are left in `unblocked`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from .failures import merge
from .interpreter import are_twins
from .node import Edge, FenceNode, OpNode, Use, VarNode

if TYPE_CHECKING:
    from .failures import Failure


class Graph:
    def __init__(self) -> None:
        self.pushes = 0
        self.era = 0  # how often all failures have been cleared
        self.newest: OpNode | None = None  # the end of a linked list of all unfinished ops
        self.unblocked: list[OpNode] = []
        self.has_seen_failure = False  # until then no variable is failed

    def ops(self) -> list[OpNode]:
        """Everything unfinished, oldest first."""
        ops = []
        op = self.newest
        while op is not None:
            ops.append(op)
            op = op.older
        ops.reverse()
        return ops

    def link(self, op: OpNode) -> None:
        self._enlist(op)
        use: Use | None = op.uses
        while use is not None and not use.is_ordered:
            var = use.var
            if var.writer is op:
                pass  # listed before, and written
            elif use.writes:
                self._link_write(op, var)
            else:
                if var.writer is not None:
                    self._add_edge(var.writer, op, var)
                var.add_reader(use, op)
            use = use.next
        if not op.blockers:
            self.unblocked.append(op)

    def follow(self, op: OpNode, var: VarNode, writes: bool, since: int) -> None:
        """Put an op that is about to be linked after the users of a variable that it does not use.

        Those pushed before `since` are known to precede it anyway.
        """
        through = var if var.releases_at_launch else None
        reader = var.readers if writes else None
        if reader is None and var.writer is not None and var.writer.seq > since:
            self._add_edge(var.writer, op, through)
        while reader is not None and reader.op is not None and reader.op.seq > since:
            self._add_edge(reader.op, op, through)
            reader = reader.older_reader

    def order(self, op: OpNode, other: OpNode) -> None:
        """Put two linked ops in push order. The newer must still be blocked."""
        if op.seq < other.seq:
            self._add_edge(op, other, None)
        else:
            self._add_edge(other, op, None)

    def put_after(self, op: OpNode, before: OpNode, var: VarNode) -> None:
        """For an op that is about to be linked, and whose use of `var` is ordered already."""
        if not before.retired:
            self._add_edge(before, op, var)

    def leave_launch(self, op: OpNode, launch: FenceNode) -> None:
        op.replay = None
        launch.meet(op.failures)
        launch.members -= 1
        if not launch.members and launch.blockers:
            self.unblock(launch)

    def add_reader(self, op: OpNode, var: VarNode) -> None:
        """Make a linked op the reader of a new variable."""
        op.add_use(var, True, False)
        assert op.uses is not None
        var.add_reader(op.uses, op)

    def link_fence(self, fence: FenceNode) -> None:
        """The variables are not told of a fence, which is why it delays nothing."""
        self._enlist(fence)
        for var in fence.variables():
            if var.writer is None:
                fence.meet(var.failures_in(fence.era))
            else:
                self._watch(fence, var.writer).append(var)
            reader = var.readers if fence.for_write else None
            while reader is not None:
                assert reader.op is not None
                self._watch(fence, reader.op)
                reader = reader.older_reader
        fence.drop_uses()
        if fence.members:
            fence.blockers += 1
        if not fence.blockers:
            self.unblocked.append(fence)

    def withdraw(self, fence: FenceNode) -> None:
        """Let an unfinished fence finish now."""
        for op in fence.watched:
            op.remove_edge(fence)
        fence.watched.clear()
        if fence.watched_scope is not None and fence in fence.watched_scope.fences:
            fence.watched_scope.fences.remove(fence)
        fence.blockers = fence.predecessors = 0
        self.unblocked.append(fence)

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failures: tuple[Failure, ...] = ()
        use = op.uses if self.has_seen_failure else None
        while use is not None:
            if use.reads and use.var.failures:
                failures = merge(failures, use.var.failures_in(op.era))
            use = use.next
        return failures

    def may_heal(self, op: OpNode) -> bool:
        use = op.uses
        while use is not None:
            if use.writes and use.var.failures_in(op.era):
                return True
            use = use.next
        return False

    def launch(self, op: OpNode) -> None:
        """Release the successors in `op`'s domain."""
        op.launched = True
        edge: Edge | None = op.first_edge
        while edge is not None:
            if edge.at_launch:
                self.unblock(edge.successor)
            edge = edge.next

    def retire(self, op: OpNode) -> None:
        """Take a finished op out, and pass on what it did to its variables."""
        if op.failures:
            self.has_seen_failure = True
        use = op.uses
        while use is not None:
            if use.writes:
                self._publish(op, use)
            elif use.op is not None:
                use.var.remove_reader(use)
            use = use.next
        op.drop_uses()
        if op.result_var is not None:
            op.result_var.writer = None
            op.result_var.failures = op.failures

        edge, op.first_edge, op.last_edge = op.first_edge, None, None
        while edge is not None:
            successor = edge.successor
            successor.predecessors -= 1
            if type(successor) is FenceNode:
                self._observe(successor, op)
            if not (edge.at_launch and op.launched):
                self.unblock(successor)
            elif successor.ended and not successor.predecessors:
                self.unblocked.append(successor)
            edge = edge.next
        self._delist(op)

    def unblock(self, op: OpNode) -> None:
        op.blockers -= 1
        if not op.blockers:
            self.unblocked.append(op)

    def _enlist(self, op: OpNode) -> None:
        op.seq = self.pushes
        op.era = self.era
        self.pushes += 1
        op.older = self.newest
        if self.newest is not None:
            self.newest.newer = op
            _share_context(op, self.newest)
        self.newest = op

    def _delist(self, op: OpNode) -> None:
        if op.older is not None:
            op.older.newer = op.newer
        if op.newer is not None:
            op.newer.older = op.older
        else:
            self.newest = op.older
        op.older = op.newer = op.next_in_bulk = None
        op.leaders = None
        op.retired = True

    def _link_write(self, op: OpNode, var: VarNode) -> None:
        if var.readers is None and var.writer is not None:
            self._add_edge(var.writer, op, var)
        while var.readers is not None:
            reader = var.readers.op
            assert reader is not None
            if reader is not op:
                self._add_edge(reader, op, var)
            var.remove_reader(var.readers)
        var.writer = op

    def _add_edge(self, before: OpNode, after: OpNode, var: VarNode | None) -> None:
        at_launch = (
            after.domain is not None
            and after.domain is before.domain
            and var is not None
            and (var.releases_at_launch or after.forwards_writes)
        )
        last = before.last_edge
        if last is not None and last.successor is after and last.at_launch == at_launch:
            return
        before.append_edge(after, at_launch)
        after.predecessors += 1
        if not (at_launch and before.launched):
            after.blockers += 1
        if at_launch:
            if after.leaders is None:
                after.leaders = []
            after.leaders.append(before)

    def _watch(self, fence: FenceNode, op: OpNode) -> list[VarNode]:
        if op not in fence.watched:
            fence.watched[op] = []
            self._add_edge(op, fence, None)
        return fence.watched[op]

    def _observe(self, fence: FenceNode, op: OpNode) -> None:
        # Now, because a later write may heal the variable before the whole fence is ready.
        for var in fence.watched.pop(op):
            fence.meet(var.failures_in(fence.era))

    def _publish(self, op: OpNode, use: Use) -> None:
        var = use.var
        if var.writer is op:
            var.writer = None
        if op.failures:
            if var.carries_failure:
                var.failures = merge(var.failures_in(op.era), op.failures)
                var.failed_era = op.era
            return
        if var.failures and (op.kind == "clear" or not (use.reads or op.no_skip)):
            var.failures = ()
        if var.version_seq != op.seq and op.kind == "op":
            var.version_seq = op.seq
            var.version += 1


def _share_context(op: OpNode, older: OpNode) -> None:
    """One snapshot of the context variables serves for a run of pushes."""
    if op.replay is None and older.state == "pending":
        mine, theirs = op.context_vars, older.context_vars
        if mine is not None and theirs is not None and are_twins(mine, theirs):
            op.context_vars = theirs
