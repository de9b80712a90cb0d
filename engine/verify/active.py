"""Says whether this process is being verified. Other programs import only this module."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .session import Session

ACTIVE: list[Session] = []  # It has one item at most.


def active_session() -> Session | None:
    return ACTIVE[0] if ACTIVE else None
