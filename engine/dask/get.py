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
        keys: A key, or nested lists of keys. Their values come back in tuples of that shape.
        callbacks: Dask callbacks, to use in place of the active ones.
        cache: Where to keep the tasks' values. By default Dask's setting of that name.
        num_workers: The most tasks to run at once, if that is fewer than the engine's workers.
            By default Dask's setting of that name.
        ignored: Dask passes a scheduler every option of ``compute``, whoever it is meant for.
    """
    from .computation import compute  # Dask is optional, and slow to import.

    engine = current_engine()
    engine._refuse_in_capture("a Dask computation")
    return compute(engine, dsk, keys, callbacks, cache, num_workers)
