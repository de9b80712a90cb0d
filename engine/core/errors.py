"""The errors that only the scheduler raises, and the library's logger."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError

if TYPE_CHECKING:
    from .node import OpNode, Use

LOGGER = logging.getLogger("depengine")


class DependencyError(EngineError):
    """What was waited for is spoiled by a failure that has already been reported."""

    __module__ = "depengine"


class DeadlockError(EngineError):
    """A wait could never end."""

    __module__ = "depengine"


def closed_error() -> EngineError:
    return EngineError("the engine is closed; push before its `with` block ends, or make another")


def captured_error(name: str | None) -> EngineError:
    return EngineError(
        f"op {name!r} was captured, so it serves only as a target or argument in the same capture; "
        "use the Op that launch() returns"
    )


def refusal(op: OpNode, use: Use) -> Exception:
    """For a push that uses a deleted variable, or a captured Op."""
    if use.var.is_result:
        return captured_error(use.var.name)
    argument = "overwrites" if not use.reads else "writes" if use.writes else "reads"
    prefix = f"{argument}: " if op.kind == "op" else ""
    name = "" if use.var.name is None else f" {use.var.name!r}"
    return ValueError(f"{prefix}the variable{name} has been deleted")
