"""Variables, their uses, and the one rule that says which uses conflict.

The graph, the plan of a replay and the trace each keep a `History` for every variable.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..runtime.cpython import IS_ATOMIC
from ..runtime.free_lists import use_free_lists

if TYPE_CHECKING:
    from .failures import Failure


class AccessMode:
    """What an op does to a target. Users can declare `READ`, `WRITE` and `OVERWRITE`."""

    def __init__(self, keyword: str, *, reads: bool, writes: bool, changes: bool) -> None:
        self.keyword = keyword  # This argument of `push` declares the mode.
        self.reads = reads  # The op needs the old contents, so their failure skips it.
        self.writes = writes  # The op is ordered as a writer.
        self.changes = changes  # If the op fails, the target becomes failed.
        self.clears = changes and not reads  # After the op's success the target is not failed.


READ = AccessMode("reads", reads=True, writes=False, changes=False)
WRITE = AccessMode("writes", reads=True, writes=True, changes=True)
OVERWRITE = AccessMode("overwrites", reads=False, writes=True, changes=True)

# These modes serve an op that changes a result which does not exist yet. `MAY_WRITE` orders the op
# against the arrays that the result might share memory with. The other two apply to the result's
# real arrays once they are known, and only pass failures on.
MAY_WRITE = AccessMode("writes", reads=False, writes=True, changes=False)
LATE_WRITE = AccessMode("writes", reads=True, writes=False, changes=True)
LATE_OVERWRITE = AccessMode("overwrites", reads=False, writes=False, changes=True)


class Use:
    """One mention of a variable by a user, such as an op. `user` is None outside a `History`."""

    mode: AccessMode
    user: Any = None
    older: Use | None = None  # `older` and `newer` link a variable's readers.
    newer: Use | None = None

    # Only the uses of an op have these.
    var: VarNode
    next: Use | None = None  # This is the same op's next use.
    # A replay's plan has worked out the edges of this use, and of all later uses in the chain.
    is_ordered = False


class History:
    """A variable's last writer, and the readers since.

    The garbage collector does not see its uses, so it must be emptied before it is dropped.
    """

    writer: Use | None = None
    readers: Use | None = None  # This is the newest reader.

    def conflicts(self, mode: AccessMode) -> Use | None:
        """Return the uses that a new use must follow, linked from newest to oldest by `older`.

        A reader follows the writer. A writer follows the readers, or the writer if there are no
        readers. No op finishes before its predecessors, so following the readers also follows their
        writer.
        """
        return self.readers if mode.writes and self.readers is not None else self.writer

    def last_writer(self) -> Any:
        return None if self.writer is None else self.writer.user

    def add(self, use: Use, user: object) -> None:
        if use.mode.writes:
            self.clear()
            self.writer = use
        else:
            if self.readers is not None:
                use.older = self.readers
                self.readers.newer = use
            self.readers = use
        use.user = user

    def record(self, mode: AccessMode, user: object) -> None:
        """Make a use and add it. This suits a user that will never call `remove`."""
        use = Use.__new__(Use)
        use.mode = mode
        self.add(use, user)

    def remove(self, use: Use) -> None:
        if use is self.writer:
            self.writer = None
        else:
            if use.older is not None:
                use.older.newer = use.newer
            if use.newer is not None:
                use.newer.older = use.older
            else:
                self.readers = use.older
            use.older = use.newer = None
        use.user = None

    def clear_readers(self) -> None:
        while self.readers is not None:
            use = self.readers
            self.readers = use.older
            use.user = use.older = use.newer = None

    def clear_writer(self) -> None:
        if self.writer is not None:
            self.writer.user = None
            self.writer = None

    def clear(self) -> None:
        self.clear_readers()
        self.clear_writer()


class VarNode(History):
    """The graph's record of a variable: its unfinished users, its failures and its version."""

    owner: object  # This is the scheduler.
    name: str | None
    carries_failure: bool
    failures: tuple[Failure, ...]
    failed_generation = 0
    version = 0
    # This is the `seq` of the last op to raise `version`, since an op may list a variable twice.
    version_seq = 0
    # The data is in host memory, so a device's writes show only once they have finished.
    is_on_host = False
    is_result = False  # It stands for an Op that is used as a target.
    is_internal = False  # It guards no data of the user's, so its ops may run anywhere.
    deleted = False

    def failures_in(self, generation: int) -> tuple[Failure, ...]:
        """Return the variable's failures as an op of this generation sees them."""
        return self.failures if self.failed_generation == generation or self.is_result else ()


def new_var_node(owner: object, name: str | None, carries_failure: bool) -> VarNode:
    var = VarNode.__new__(VarNode)
    var.owner, var.name, var.carries_failure = owner, name, carries_failure
    var.failures, var.version_seq = (), -1
    return var


def new_internal_var(owner: object, name: str, carries_failure: bool = False) -> VarNode:
    var = new_var_node(owner, name, carries_failure)
    var.is_internal = True
    return var


_spare: Use | None = None  # The spare uses are chained by `next`.
_spares, _MOST_SPARES = 0, 4096


def new_use(var: VarNode, mode: AccessMode, following: Use | None) -> Use:
    global _spare, _spares
    if _spare is None:
        use = Use.__new__(Use)
    else:
        use = _spare
        _spare = use.next
        _spares -= 1
    use.var = var
    use.mode = mode
    use.next = following
    return use


def recycle_use(use: Use) -> None:
    """Keep a use that nothing refers to, since refilling it is quicker than making a new use."""
    global _spare, _spares
    if IS_ATOMIC and _spares < _MOST_SPARES:
        use.var = None  # type: ignore[assignment]
        use.next = _spare
        _spare = use
        _spares += 1


def drop_spare_uses() -> None:
    global _spare, _spares
    while _spare is not None:  # Dropping the whole chain at once would recurse.
        _spare = _spare.next
    _spares = 0


use_free_lists(VarNode)
