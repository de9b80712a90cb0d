"""Dask's futures, and the calls to Dask that make and fetch them."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from ...ctx.errors import EngineError

if TYPE_CHECKING:
    from distributed import Client

    from .remote import Outputs

_MOST_KEY_CHARACTERS = 64  # A key starts with at most this many characters of its op's name.


class Version:
    """The outputs of one Dask task."""

    def __init__(self, future: Any, depth: int, generation: int) -> None:
        self.future = future
        # Dask keeps this many generations of ancestors, in case it must run the task again.
        self.depth = depth
        self.generation = generation
        self.is_finished = False
        self.has_crashed = False  # Dask failed the task itself, rather than losing its outputs.
        self.retired_at: int | None = None  # This many ops had finished when its op retired.

    def is_dead(self) -> bool:
        """Whether Dask has given up on the task. An error in the user's function does not count."""
        return self.future.status in ("error", "cancelled")


def submit(client: Client, name: str, fn: Any, *args: Any, priority: int = 0) -> Any:
    try:
        _require_running(client)
        return client.submit(fn, *args, key=_new_key(name), priority=priority)
    except Exception as error:
        raise lost(error) from error


def _new_key(name: str) -> str:
    """Return a unique key of plain characters, as Dask uses keys in messages and file names."""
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
    """Return the error that users see when a call to Dask has raised `cause`."""
    error = EngineError(
        f"the Dask cluster was lost, or lost a task or its data: {type(cause).__name__}: {cause}"
    )
    error.__cause__ = cause
    return error
