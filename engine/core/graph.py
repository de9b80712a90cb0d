"""The graph of unfinished ops. Edges always lead from an older op to a newer op.

Every method needs the lock. An op that can move on is left in `unblocked`, for the scheduler.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from .access import READ, WRITE, AccessMode, Use, VarNode, recycle_use
from .failures import merge
from .fences import Fence, ops_up_to
from .fifo import Fifo
from .node import Edge, OpNode, as_node, new_node, recycle_edge
from .phases import BLOCKED
from .spec import new_spec

if TYPE_CHECKING:
    from .failures import Failure

MOST_EDGES = 32  # Where many ops would each follow more ops than this, a join goes between them.


class DependencyGraph:
    def __init__(self) -> None:
        self.pushes = 0
        self.size = 0  # This many nodes have not retired.
        self.generation = 0  # All failures have been cleared this many times.
        self.newest: OpNode | None = None  # All unfinished ops are in a list that ends here.
        self.unblocked = Fifo()
        self._has_seen_failure = False  # Until this is set, no variable is failed.

    def ops(self) -> list[OpNode]:
        """Return all the nodes that have not retired, oldest first."""
        return ops_up_to(self.newest)

    def link(self, op: OpNode) -> None:
        self._append(op)
        use: Use | None = op.uses
        while use is not None and not use.is_ordered:
            var = use.var
            if var.writer is None or var.writer.user is not op:  # The op may list it twice.
                self._follow(op, var, use.mode, -1, var)
                var.add(use, op)
            use = use.next
        if not op.blockers:
            self.unblocked.append(op)

    def link_fence(self, fence: Fence) -> None:
        """Link a fence. It stays out of its variables' histories, so it delays no later op."""
        self._append(fence)
        for var in fence.variables():
            if var.writer is None:
                fence.add_failures(var.failures_in(fence.generation))
            else:
                self._watch(fence, var.writer.user).append(var)
            access = var.conflicts(WRITE if fence.waits_for_readers else READ)
            while access is not None:
                earlier = _fence_after(access.user, var) if access is not var.writer else None
                self._watch(fence, access.user if earlier is None else earlier)
                access = access.older if earlier is None else None
        # A fence with a handle is never withdrawn, so it outlasts what it watches.
        is_lasting = fence.waits_for_readers and fence.outcome is not None
        if is_lasting and fence.uses is not None and fence.uses.next is None:
            fence.stands_for = fence.uses.var
        fence.drop_uses()
        if fence.watch_set():
            fence.blockers += 1
        if not fence.blockers:
            self.unblocked.append(fence)

    def follow(self, op: OpNode, var: VarNode, mode: AccessMode, since: int) -> None:
        """Make `op` follow the users of `var`, without making `op` a user itself.

        Call this just before `op` is linked. Users whose seq is at most `since` are left out,
        because the caller knows that they precede `op` anyway.
        """
        before = op.predecessors
        self._follow(op, var, mode, since, None if var.is_on_host else var)
        if op.predecessors - before > MOST_EDGES:
            self._join_readers(var)

    def limit_readers(self, var: VarNode) -> None:
        """Replace a long list of readers with a join, before a fence watches them.

        Many more fences may come to watch the same readers.
        """
        use, count = var.readers, 0
        while use is not None and count <= MOST_EDGES:
            use, count = use.older, count + 1
        if count > MOST_EDGES:
            self._join_readers(var)

    def _join_readers(self, var: VarNode) -> None:
        """Replace a variable's readers with one join, so that each later op needs only one edge."""
        join = new_join(var.owner)
        self._follow(join, var, WRITE, -1, None)
        var.clear_readers()
        join.add_use(var, READ)
        self.link(join)

    def put_after(self, op: OpNode, before: OpNode, var: VarNode | None) -> None:
        """Add a planned edge to an op that is about to be linked."""
        if not before.phase.is_retired:
            self._add_edge(before, op, var)

    def order(self, op: OpNode, other: OpNode) -> None:
        """Make the newer of two linked ops follow the older. The newer must still be blocked."""
        if op.seq < other.seq:
            self._add_edge(op, other, None)
        else:
            self._add_edge(other, op, None)

    def add_reader(self, op: OpNode, var: VarNode) -> None:
        """Make a linked op the reader of a new variable."""
        op.add_use(var, READ)
        assert op.uses is not None
        var.add(op.uses, op)

    def withdraw(self, fence: Fence) -> None:
        """Let an unfinished fence finish now."""
        for op in fence.watched:
            _remove_edge(op, fence)
        fence.watched.clear()
        fence.unwatch_set()
        fence.blockers = fence.predecessors = 0
        self.unblocked.append(fence)

    def input_failures(self, op: OpNode) -> tuple[Failure, ...]:
        failures: tuple[Failure, ...] = ()
        use = op.uses if self._has_seen_failure else None
        while use is not None:
            if use.mode.reads and use.var.failures:
                failures = merge(failures, use.var.failures_in(op.generation))
            use = use.next
        return failures

    def writes_failed_variable(self, op: OpNode) -> bool:
        use = op.uses
        while use is not None:
            if use.mode.writes and use.var.failures_in(op.generation):
                return True
            use = use.next
        return False

    def launch(self, op: OpNode) -> None:
        """Release the successors in the op's domain."""
        edge: Edge | None = op.first_edge
        while edge is not None:
            if edge.at_launch:
                edge.blocks = False
                self.unblock(edge.successor)
            edge = edge.next

    def retire(self, op: OpNode) -> None:
        """Remove a finished op, update the variables that it wrote, and release its successors."""
        if op.failures:
            self._has_seen_failure = True
        while op.uses is not None:
            use = op.uses
            op.uses = use.next
            if use.user is not None:
                use.var.remove(use)
            if use.mode.writes:
                _publish_write(op, use)
            if not use.is_ordered:
                recycle_use(use)
        if op.result_var is not None:
            op.result_var.clear_writer()
            op.result_var.failures = op.failures

        op.last_edge = None
        while op.first_edge is not None:
            edge = op.first_edge
            op.first_edge = edge.next
            successor = edge.successor
            successor.predecessors -= 1
            if not successor.spec.is_op and isinstance(successor, Fence):
                _read_failures(successor, op)
            if edge.blocks:
                self.unblock(successor)
            elif successor.phase.has_ended and not successor.predecessors:
                self.unblocked.append(successor)
            recycle_edge(edge)
        self._unlink(op)

    def unblock(self, op: OpNode) -> None:
        op.blockers -= 1
        if not op.blockers:
            self.unblocked.append(op)

    def _append(self, op: OpNode) -> None:
        op.move_to(BLOCKED)
        op.seq = self.pushes
        op.generation = self.generation
        self.pushes += 1
        self.size += 1
        op.older = self.newest
        if self.newest is not None:
            self.newest.newer = op
        self.newest = op

    def _unlink(self, op: OpNode) -> None:
        self.size -= 1
        if op.older is not None:
            op.older.newer = op.newer
        if op.newer is not None:
            op.newer.older = op.older
        else:
            self.newest = op.older
        op.older = op.newer = None
        if op.bulk is not None:
            op.bulk.next = None

    def _follow(
        self, op: OpNode, var: VarNode, mode: AccessMode, since: int, through: VarNode | None
    ) -> None:
        access: Use | None = var.conflicts(mode)
        while access is not None:
            other = as_node(access.user)
            if other.seq <= since:
                break
            if other is not op:
                self._add_edge(other, op, through)
            access = access.older

    def _add_edge(self, before: OpNode, after: OpNode, var: VarNode | None) -> None:
        at_launch = after.job is not None and _is_released_at_launch(before, after, var)
        if not before.has_last_edge(after, at_launch):
            before.add_edge(after, at_launch)
            if at_launch:
                _add_leader(after.job, before)

    def _watch(self, fence: Fence, op: OpNode) -> list[VarNode]:
        if op not in fence.watched:
            fence.watched[op] = []
            fence.edges_before[op] = op.last_edge
            self._add_edge(op, fence, None)
        return fence.watched[op]


def new_join(owner: object) -> OpNode:
    """Make a node that runs nothing, and that ops can follow in place of its predecessors."""
    return new_node(new_spec(owner, "join", "join"))


def _is_released_at_launch(before: OpNode, after: OpNode, var: VarNode | None) -> bool:
    first, second = before.job, after.job
    if first is None or second is None or var is None or first.domain is None:
        return False
    return first.domain is second.domain and (second.forwards_writes or not var.is_on_host)


def _add_leader(job: Any, leader: OpNode) -> None:
    job.leaders = job.leaders or []
    job.leaders.append(leader)


def _fence_after(reader: OpNode, var: VarNode) -> Fence | None:
    """Find a fence that waits for this reader of `var`, all older readers, and nothing else."""
    last = None if reader.last_edge is None else reader.last_edge.successor
    fence = last if isinstance(last, Fence) else None
    return fence if fence is not None and fence.stands_for is var else None


def _remove_edge(op: OpNode, fence: Fence) -> None:
    previous = fence.edges_before.pop(op)
    edge = op.first_edge if previous is None else previous.next
    assert edge is not None and edge.successor is fence
    if edge.next is not None and isinstance(edge.next.successor, Fence):
        following = edge.next.successor
        following.edges_before[op] = previous
    if previous is None:
        op.first_edge = edge.next
    else:
        previous.next = edge.next
    if op.last_edge is edge:
        op.last_edge = previous


def _read_failures(fence: Fence, op: OpNode) -> None:
    # This cannot wait until the whole fence is ready, as a later write may clear the variable.
    del fence.edges_before[op]
    for var in fence.watched.pop(op):
        fence.add_failures(var.failures_in(fence.generation))


def _publish_write(op: OpNode, use: Use) -> None:
    var = use.var
    if op.failures:
        if var.carries_failure:
            var.failures = merge(var.failures_in(op.generation), op.failures)
            var.failed_generation = op.generation
        return
    if var.failures and clears_failure(op, use.mode):
        var.failures = ()
    if var.version_seq != op.seq and op.spec.is_op:
        var.version_seq = op.seq
        var.version += 1


def clears_failure(op: OpNode, mode: AccessMode) -> bool:
    """Whether a target that `op` has written successfully is no longer failed."""
    return mode.clears and (op.spec.kind == "clear" or not op.spec.no_skip)
