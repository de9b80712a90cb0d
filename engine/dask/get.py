"""The function that Dask takes as a scheduler."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..engine import current_engine

if TYPE_CHECKING:
    from collections.abc import Iterable, MutableMapping


def dask_get(
    dsk: Any,
    keys: Any,
    *,
    callbacks: Iterable[Any] | None = None,
    cache: MutableMapping[Any, Any] | None = None,
    num_workers: int | None = None,
    **ignored: Any,
) -> Any:
    """Run a Dask graph on the current engine, as in ``x.compute(scheduler=de.dask_get)``.

    Args:
        dsk: A mapping from keys to tasks, or an object with ``__dask_graph__``.
        keys: A key, or nested lists of keys.
        callbacks: Dask callbacks, to use in place of the active ones.
        cache: Where to keep the tasks' values. The default is Dask's ``cache`` setting.
        num_workers: The most tasks to run at once, if that is fewer than the engine's workers.
            The default is Dask's ``num_workers`` setting.
        ignored: Other options of ``compute``, which Dask passes to every scheduler.

    Returns:
        The value of `keys`, or nested tuples of values if `keys` is a list.

    Raises:
        KeyError: A key in `keys` is not in the graph.
        ValueError: A task needs a key that is not in the graph.
        EngineError: The call is inside a capture.
        concurrent.futures.CancelledError: The computation's ops were cancelled.

    If a task raises, the tasks that have not started are cancelled. The task's error is then
    raised here, once no task is running.
    """
    from .computation import compute  # Dask is optional, and slow to import.

    engine = current_engine()
    engine._refuse_in_capture("a Dask computation")
    return compute(engine, dsk, keys, callbacks, cache, num_workers)
