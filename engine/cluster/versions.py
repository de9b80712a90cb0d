"""Dask's futures, and the calls to Dask that make and fetch them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ...ctx.errors import EngineError

if TYPE_CHECKING:
    from distributed import Client

    from .remote import Outputs

_MOST_KEY_CHARACTERS = 64  # A key has at most this much of its op's name.


class Version:
    """The outputs of one Dask task."""

    def __init__(self, future: Any, depth: int, generation: int) -> None:
        self.future = future
        self.depth = depth  # Dask keeps this many ancestors, in case it must rerun the task.
        self.generation = generation
        self.is_finished = False
        self.has_crashed = False  # This differs from being lost after it has finished.
        self.retired_at: int | None = None  # This is the engine's count of finished ops.

    def is_dead(self) -> bool:
        """Whether Dask has given up on it. A task's own error is among its outputs."""
        return self.future.status in ("error", "cancelled")


def submit(client: Client, name: str, fn: Any, *args: Any, priority: int = 0) -> Any:
    try:
        _require_running(client)
        return client.submit(fn, *args, key=_new_key(name), priority=priority)
    except Exception as error:
        raise lost(error) from error


def _new_key(name: str) -> str:
    """Dask puts a key into UTF-8 messages, and into the name of a file when it spills data."""
    prefix = re.sub(r"[^\w.-]", "_", name[:_MOST_KEY_CHARACTERS], flags=re.ASCII)
    return f"{prefix}-{uuid4().hex}"


def fetch(client: Client, versions: list[Version]) -> dict[Version, Outputs]:
    if not versions:
        return {}
    try:
        _require_running(client)
        found = client.gather([version.future for version in versions])
    except Exception as error:
        raise lost(error) from error
    return dict(zip(versions, found, strict=True))


def _require_running(client: Client) -> None:
    if client.status != "running":
        raise ConnectionError(f"its client is {client.status}")


def lost(cause: BaseException) -> EngineError:
    error = EngineError(
        f"the Dask cluster was lost, or lost a task or its data: {type(cause).__name__}: {cause}"
    )
    error.__cause__ = cause
    return error
