"""Access modes, and the one rule that says which accesses conflict.

The graph, the plan of a replay and the trace each keep a `History` for every variable.
"""

from __future__ import annotations

from typing import Any


class AccessMode:
    """What an op does to a target. The only modes are `READ`, `WRITE` and `OVERWRITE`."""

    def __init__(self, keyword: str, *, reads: bool, writes: bool) -> None:
        self.keyword = keyword  # The argument of `push` that declares this mode.
        self.reads = reads  # The op needs the old contents, so their failure skips it.
        self.writes = writes


READ = AccessMode("reads", reads=True, writes=False)
WRITE = AccessMode("writes", reads=True, writes=True)
OVERWRITE = AccessMode("overwrites", reads=False, writes=True)


class Access:
    """One use of a variable. Its `user` is None unless it is in a history."""

    mode: AccessMode
    user: Any = None
    older: Access | None = None  # These two chain the readers.
    newer: Access | None = None


class History:
    """A variable's last writer, and the readers since.

    The garbage collector does not see its accesses, so it must be emptied before it is dropped.
    """

    writer: Access | None = None
    readers: Access | None = None  # The newest.

    def conflicts(self, mode: AccessMode) -> Access | None:
        """The accesses that a new one must follow, chained from newest to oldest by `older`.

        A reader follows the writer. A writer follows the readers, or the writer if there are none:
        no op finishes before its predecessors, so the readers stand for their writer.
        """
        return self.readers if mode.writes and self.readers is not None else self.writer

    def last_writer(self) -> Any:
        return None if self.writer is None else self.writer.user

    def add(self, access: Access, user: object) -> None:
        if access.mode.writes:
            self.clear()
            self.writer = access
        else:
            access.older = self.readers
            if self.readers is not None:
                self.readers.newer = access
            self.readers = access
        access.user = user

    def record(self, mode: AccessMode, user: object) -> None:
        """As `add`, for a user that will not remove its access."""
        access = Access.__new__(Access)
        access.mode = mode
        self.add(access, user)

    def remove(self, access: Access) -> None:
        if access is self.writer:
            self.writer = None
        else:
            if access.older is not None:
                access.older.newer = access.newer
            if access.newer is not None:
                access.newer.older = access.older
            else:
                self.readers = access.older
            access.older = access.newer = None
        access.user = None

    def clear(self) -> None:
        while (access := self.readers) is not None:
            self.readers = access.older
            access.user = access.older = access.newer = None
        if self.writer is not None:
            self.writer.user = None
            self.writer = None
