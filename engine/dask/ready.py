"""Chooses the next task when only a few may run at once."""

from __future__ import annotations

from heapq import heappop, heappush

from .graphs import Key, Nodes


class ReadyTasks:
    """The tasks whose inputs all exist. `take` returns them in the order the engine would use."""

    def __init__(self, nodes: Nodes, tasks: list[Key]) -> None:
        self._tasks = tasks
        self._users: dict[Key, list[int]] = {key: [] for key in tasks}  # These index `tasks`.
        self._missing = [0] * len(tasks)
        for place, key in enumerate(tasks):
            for needed in nodes[key].dependencies:
                if needed in self._users:
                    self._users[needed].append(place)
                    self._missing[place] += 1
        # Each entry says whether its task needs no other task. A sorted list is already a heap.
        self._heap = [(True, place) for place, count in enumerate(self._missing) if not count]

    def __bool__(self) -> bool:
        return bool(self._heap)

    def take(self) -> Key:
        return self._tasks[heappop(self._heap)[1]]

    def finish(self, key: Key) -> None:
        for place in self._users[key]:
            self._missing[place] -= 1
            if not self._missing[place]:
                heappush(self._heap, (False, place))
