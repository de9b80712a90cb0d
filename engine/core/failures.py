"""Failures, from the moment an op raises until a wait has reported it."""

from __future__ import annotations

from operator import attrgetter
from typing import TYPE_CHECKING

from .errors import DependencyError
from .node import OpNode, label

if TYPE_CHECKING:
    from collections.abc import Iterable

_NEVER = 2**62

# How many failures one variable remembers. Any more are met by the next wait for all.
_MOST_CAUSES = 32

by_push_order = attrgetter("seq")


class Failure:
    """An op raised, was cancelled, or was skipped because of a failure reported earlier."""

    def __init__(
        self, op: OpNode, summary: str, error: BaseException | None, cause: Failure | None
    ) -> None:
        self.seq = op.seq
        self.epoch = op.epoch
        self.group = op.group
        self.site = (op.name, op.code, op.lasti)
        self.summary = summary
        self.error = error
        self.traceback = None if error is None else error.__traceback__
        self.cause = cause
        self.reported_at = _NEVER  # the number of pushes before the report

    def is_reported(self) -> bool:
        return self.reported_at != _NEVER

    def op_label(self) -> str:
        return label(*self.site)

    def exception(self) -> BaseException:
        """What the first wait raises."""
        if self.error is None:
            return self.dependency_error()
        return self.error.with_traceback(self.traceback)

    def dependency_error(self) -> DependencyError:
        """What later waits raise."""
        root = self.cause or self
        skipped = "" if self.cause is None else f"op {self.op_label()} was skipped: "
        return DependencyError(
            f"{skipped}this depends on op {root.op_label()}, which {root.summary}. To go on, "
            "overwrite what it was to write, or call clear_failure() on that; an Op that failed "
            "must be pushed again"
        )

    def forget_error(self) -> None:
        self.error = None
        self.traceback = None


def raised(op: OpNode, error: BaseException) -> Failure:
    """Make the failure for `error`. This may run the user's code, so do it without the lock."""
    note = f"raised by op {label(op.name, op.code, op.lasti)}"
    try:
        if note not in getattr(error, "__notes__", ()):
            error.add_note(note)
    except BaseException:
        pass  # a frozen exception takes no notes, and the op must finish regardless
    try:
        text = str(error)
    except BaseException:
        text = "<unprintable>"
    summary = f"failed with {type(error).__name__}" + (f": {text}" if text else "")
    return Failure(op, summary, error, None)


def _relevance(failure: Failure) -> tuple[int, int]:
    return -failure.reported_at, failure.seq


def merge(some: tuple[Failure, ...], more: tuple[Failure, ...]) -> tuple[Failure, ...]:
    if not some or some is more:
        return more
    if not more:
        return some
    return tuple(sorted(dict.fromkeys(some + more), key=_relevance)[:_MOST_CAUSES])


class Ledger:
    """The failures that nobody has been told of. Every method needs the engine's lock."""

    def __init__(self) -> None:
        self.unreported: dict[Failure, None] = {}

    def record(self, failure: Failure) -> None:
        if not failure.is_reported():
            self.unreported[failure] = None

    def blame(self, op: OpNode, causes: tuple[Failure, ...]) -> tuple[Failure, ...]:
        """The failures of an op that is skipped for `causes`.

        If all were reported before its push, no report to come would reveal the skip, so the skip
        is a failure of its own.
        """
        for cause in causes:
            if cause.reported_at > op.seq:
                return causes
        cause = min(causes, key=by_push_order)
        failure = Failure(op, "was skipped", None, cause.cause or cause)
        self.record(failure)
        return (failure,)

    def before(self, seq: int, epoch: int) -> tuple[Failure, ...]:
        """The failures that a fence for all at this place covers."""
        return tuple([f for f in self.unreported if f.seq < seq or f.epoch < epoch])

    def claim(self, failures: Iterable[Failure] | None, pushes: int) -> list[Failure]:
        """Mark these (None: all) as reported, and return those that were not, earliest first."""
        candidates = self.unreported if failures is None else failures
        fresh = [failure for failure in candidates if failure in self.unreported]
        for failure in fresh:
            failure.reported_at = pushes
            del self.unreported[failure]
        return sorted(fresh, key=by_push_order)

    def reopen(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            failure.reported_at = _NEVER
            self.record(failure)
