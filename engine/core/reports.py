"""Tells the user about failures: one is raised, and the rest are noted on it and logged."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from .errors import LOGGER

if TYPE_CHECKING:
    from collections.abc import Hashable

    from .failures import Failure

_NAMED_IN_NOTES = 3


def choose_error(failures: list[Failure]) -> BaseException:
    """The error to raise for these failures, which are in push order."""
    first, *others = failures
    error = first.exception()
    if others:
        with suppress(Exception):  # a frozen exception takes no notes
            count = "1 other op" if len(others) == 1 else f"{len(others)} other ops"
            error.add_note(f"{count} also failed; see the 'depengine' logger")
            for failure in others[:_NAMED_IN_NOTES]:
                error.add_note(f"  op {failure.op_label()} {failure.summary}")
        log_failures(others, "besides the one that was raised")
    return error


def log_failures(failures: list[Failure], why: str) -> None:
    repeats: dict[Hashable, list[Failure]] = {}
    for failure in failures:
        repeats.setdefault(_identity(failure), []).append(failure)
    for first, *same in repeats.values():
        LOGGER.error(
            "op %s %s%s (%s)",
            first.op_label(),
            first.summary,
            f", as did {len(same)} more" if same else "",
            why,
            exc_info=first.exception(),
        )


def _identity(failure: Failure) -> Hashable:
    """Equal for repeats of one error: the same text from the same line."""
    traceback = failure.traceback
    while traceback is not None and traceback.tb_next is not None:
        traceback = traceback.tb_next
    origin = traceback and (traceback.tb_frame.f_code, traceback.tb_lineno)
    return failure.summary, failure.cause, origin
