"""Calls Dask's callbacks, and keeps the dict of scheduler state that they read."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from dask.callbacks import normalize_callback
from dask.local import finish_task, start_state_from_dask

from .graphs import Key, Nodes

IN_CALLBACK = ContextVar("depengine.in_dask_callback", default=False)


class Hooks(NamedTuple):
    """The functions of one Dask callback."""

    start: Callable[..., object] | None
    start_state: Callable[..., object] | None
    pretask: Callable[..., object] | None
    posttask: Callable[..., object] | None
    finish: Callable[..., object] | None


def to_hooks(callbacks: Iterable[Any]) -> list[Hooks]:
    tuples = [normalize_callback(callback) for callback in callbacks]
    for functions in tuples:
        if len(functions) != len(Hooks._fields):
            raise TypeError(f"a Dask callback must be a tuple of {', '.join(Hooks._fields)}")
    return [Hooks(*functions) for functions in tuples]


class WatchedValues:
    """Does the job of `Values` for a computation that has callbacks or a cache.

    Callbacks are written for a scheduler with one thread, so a lock lets in one worker at a time.
    """

    def __init__(
        self,
        graph: Nodes,
        nodes: Nodes,
        wanted: set[Key],
        tasks: list[Key],
        hooks: list[Hooks],
        cache: MutableMapping[Key, Any] | None,
    ) -> None:
        """Callbacks see the whole `graph`. `nodes` is the part that the `wanted` keys need."""
        self._graph, self._nodes, self._wanted = graph, nodes, wanted
        self._place_of = {key: place for place, key in enumerate(tasks)}.get
        self._pretasks = [one.pretask for one in hooks if one.pretask]
        self._posttasks = [one.posttask for one in hooks if one.posttask]
        self._lock = threading.Lock()
        # Dask would take a task whose key is in the cache as finished, and yet run it again.
        self.state = start_state_from_dask(nodes, {}, self._place_of, wanted)
        if cache is not None:
            cache.update(self.state["cache"])
            self.state["cache"] = cache
        self.by_key: MutableMapping[Key, Any] = self.state["cache"]
        self._ready_at: dict[Key, int] = {}  # This has each key's index in the state's ready list.
        self._index_ready()

    def begin(self, key: Key) -> dict[Key, Any]:
        with self._calling_back():
            self._remove_ready(key)
            self.state["running"].add(key)
            for pretask in self._pretasks:
                pretask(key, self._graph, self.state)
            return {needed: self.by_key[needed] for needed in self._nodes[key].dependencies}

    def end(self, key: Key, value: Any) -> None:
        with self._calling_back():
            self.by_key[key] = value
            finish_task(self._graph, key, self.state, self._wanted, self._place_of)
            self._index_ready()
            for posttask in self._posttasks:
                posttask(key, value, self._graph, self.state, threading.get_ident())

    @contextmanager
    def _calling_back(self) -> Iterator[None]:
        token = IN_CALLBACK.set(True)
        try:
            with self._lock:
                yield
        finally:
            IN_CALLBACK.reset(token)

    def _index_ready(self) -> None:
        ready = self.state["ready"]
        for index in range(len(self._ready_at), len(ready)):
            self._ready_at[ready[index]] = index

    def _remove_ready(self, key: Key) -> None:
        """Remove `key` from the ready list in constant time. The last key takes its place."""
        ready, index = self.state["ready"], self._ready_at.pop(key)
        last = ready.pop()
        if index < len(ready):
            ready[index], self._ready_at[last] = last, index
