"""Keeps the value of each Dask task until its last user has run."""

from __future__ import annotations

from collections.abc import Iterable, MutableMapping
from typing import Any

from .graphs import Key, Nodes


class Values:
    """The values of one computation. Workers may use it at once, each for a different key."""

    def __init__(self, nodes: Nodes, wanted: Iterable[Key], data: dict[Key, Any]) -> None:
        self.by_key: MutableMapping[Key, Any] = data
        self._nodes = nodes
        # Each user pops a number, and the one that gets 0 is the last. Popping needs no lock.
        self._users: dict[Key, list[int]] = {key: [] for key in nodes}
        for key in wanted:
            self._users[key].append(0)
        for node in nodes.values():
            for key in node.dependencies:
                users = self._users[key]
                users.append(len(users))

    def begin(self, key: Key) -> dict[Key, Any]:
        """Return the inputs of a task that is about to run."""
        by_key = self.by_key
        return {needed: by_key[needed] for needed in self._nodes[key].dependencies}

    def end(self, key: Key, value: Any) -> None:
        """Store a task's value, and drop the inputs that no other task needs."""
        self.by_key[key] = value
        for needed in self._nodes[key].dependencies:
            if not self._users[needed].pop():
                del self.by_key[needed]
