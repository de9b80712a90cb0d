"""One call of `dask_get`, from the start callbacks to the finish callbacks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import dask.config
from dask.callbacks import local_callbacks
from dask.core import flatten
from dask.local import nested_get

from ..settings import integer
from .callbacks import IN_CALLBACK, WatchedValues, to_hooks
from .fused import call
from .graphs import Key, data_of, needed_nodes, ordered_tasks, to_nodes
from .pushing import TaskOps
from .values import Values

if TYPE_CHECKING:
    from collections.abc import Iterable, MutableMapping

    from ..engine import Engine


def compute(
    engine: Engine,
    dsk: Any,
    keys: Any,
    callbacks: Iterable[Any] | None,
    cache: MutableMapping[Key, Any] | None,
    num_workers: int | None,
) -> Any:
    num_workers = num_workers or dask.config.get("num_workers", None)
    limit = integer(num_workers, "num_workers", 1) if num_workers else None
    cache = dask.config.get("cache", None) if cache is None else cache
    wanted = set(flatten([keys]))
    graph = to_nodes(dsk)
    # This hides the active callbacks from any computation that a task starts.
    with local_callbacks(callbacks) as active:
        hooks, started = to_hooks(active), []
        state: dict[str, Any] = {}
        has_failed = True
        try:
            for one in hooks:
                if one.start:
                    one.start(graph)
                started.append(one)
            nodes = needed_nodes(graph, wanted, {} if cache is None else cache)
            data = data_of(nodes)
            tasks = ordered_tasks(nodes, data)
            values: Values | WatchedValues
            if hooks or cache is not None:
                values = WatchedValues(graph, nodes, wanted, tasks, hooks, cache)
                state = values.state
            else:
                values = Values(nodes, wanted, data)
            for one in hooks:
                if one.start_state:
                    one.start_state(graph, state)
            if IN_CALLBACK.get():
                # A callback has started this computation. All the workers may be waiting for that
                # callback to return, so this thread runs the tasks itself.
                for key in tasks:
                    values.end(key, call(nodes[key], values.begin(key)))
            else:
                TaskOps(engine, nodes, values).run(tasks, limit)
            has_failed = False
        finally:
            for one in started:
                if one.finish:
                    one.finish(graph, state, has_failed)
    return nested_get(keys, values.by_key)
