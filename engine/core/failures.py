"""Failures, from the moment an op raises until a wait has reported it."""

from __future__ import annotations

from heapq import heapify, heappop, heappush
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from .errors import DependencyError
from .spec import OpSpec

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from types import TracebackType

_NEVER = 2**62

# One variable remembers this many failures. The next wait for all reports any others.
MOST_CAUSES = 32

# Many ops may raise the same exception object. It gets no more notes once it has this many.
_MOST_NOTES = 64

by_push_order = attrgetter("seq")


class Failure:
    """An op raised, was cancelled, or was skipped because of a failure reported earlier."""

    def __init__(self, spec: OpSpec, summary: str, cause: Failure | None = None) -> None:
        self.spec = spec
        self.summary = summary
        self.cause = cause
        self.error: BaseException | None = None
        self.traceback: TracebackType | None = None
        self.interrupt: BaseException | None = None  # Ctrl-C came while `raised` made this.
        self.reported_at = _NEVER  # This many pushes came before the report.

        # The scheduler copies these from the op.
        self.seq = self.epoch = _NEVER
        self.group: Any = None  # The op's group tracks whether the failure has been reported.

    def is_reported(self) -> bool:
        return self.reported_at != _NEVER

    def exception(self) -> BaseException:
        """Return the exception that the first wait raises."""
        if self.error is None:
            return self.dependency_error()
        return BaseException.with_traceback(self.error, self.traceback)

    def dependency_error(self) -> DependencyError:
        """Return the exception that later waits raise."""
        root = self.cause or self
        skipped = "" if self.cause is None else f"op {self.spec.label()} was skipped: "
        return DependencyError(
            f"{skipped}this depends on op {root.spec.label()}, which {root.summary}. To go on, "
            "overwrite what it was to write, or call clear_failure() on that; an Op that failed "
            "must be pushed again"
        )

    def forget_error(self) -> None:
        self.error = self.traceback = self.interrupt = None


def raised(
    spec: OpSpec, error: BaseException, explain: Callable[[BaseException], object] | None = None
) -> Failure:
    """Make the failure for `error`. `explain` may add notes to the error.

    This calls methods of `error`, so under the lock it may be given only the engine's own errors.
    It ignores what those methods raise, because the op must still finish. For example, a frozen
    exception refuses notes.
    """
    failure = Failure(spec, "failed")
    failure.error = error
    for step in (_keep_traceback, _summarise, _add_notes):
        for _ in range(2):
            try:
                step(failure, error, explain)
                break
            except KeyboardInterrupt as interrupt:
                failure.interrupt = interrupt
            except BaseException:
                break
    return failure


def _keep_traceback(failure: Failure, error: BaseException, explain: object) -> None:
    failure.traceback = error.__traceback__


def _summarise(failure: Failure, error: BaseException, explain: object) -> None:
    summary = f"failed with {type(error).__name__}"
    failure.summary = f"{summary}: <unprintable>"
    text = str(error)
    failure.summary = f"{summary}: {text}" if text else summary


def _add_notes(
    failure: Failure, error: BaseException, explain: Callable[[BaseException], object] | None
) -> None:
    note = f"raised by op {failure.spec.label()}"
    notes = getattr(error, "__notes__", ())
    if len(notes) < _MOST_NOTES and note not in notes:
        error.add_note(note)
    if explain is not None:
        explain(error)


def _relevance(failure: Failure) -> tuple[int, int]:
    return -failure.reported_at, failure.seq


def merge(some: tuple[Failure, ...], more: tuple[Failure, ...]) -> tuple[Failure, ...]:
    if not some or some is more:
        return more
    if not more:
        return some
    return most_relevant(some + more)


def most_relevant(failures: Iterable[Failure]) -> tuple[Failure, ...]:
    return tuple(sorted(dict.fromkeys(failures), key=_relevance)[:MOST_CAUSES])


# This is a sort key, a number that breaks ties, and the failure.
_Entry = tuple[int, int, Failure]


class UnreportedFailures:
    """The failures that nobody has been told of. Every method needs the lock."""

    def __init__(self) -> None:
        self.failures: dict[Failure, None] = {}
        # These failures enter the heaps when a fence next needs them.
        self._unsorted: dict[Failure, None] = {}
        self._additions = 0
        # With these heaps a fence need not look at later failures. They may still hold failures
        # that have been reported.
        self._by_seq: list[_Entry] = []
        self._by_epoch: list[_Entry] = []

    def add(self, failure: Failure) -> None:
        if not failure.is_reported():
            self.failures[failure] = None
            self._unsorted[failure] = None
            if failure.group is not None:
                failure.group.add_unreported(failure)

    def before(self, seq: int, epoch: int, most: int) -> tuple[Failure, ...]:
        """Return up to `most` of the failures that a fence for all covers, given its place."""
        for failure in self._unsorted:
            self._additions += 1
            heappush(self._by_seq, (failure.seq, self._additions, failure))
            heappush(self._by_epoch, (failure.epoch, self._additions, failure))
        self._unsorted.clear()
        found: dict[Failure, None] = {}
        self._collect(self._by_seq, seq, most, found)
        self._collect(self._by_epoch, epoch, most, found)
        return tuple(found)

    def _collect(self, heap: list[_Entry], end: int, most: int, found: dict[Failure, None]) -> None:
        taken = []
        while heap and heap[0][0] < end and len(found) < most:
            entry = heappop(heap)
            if entry[2] in self.failures:
                found[entry[2]] = None
                taken.append(entry)
        for entry in taken:
            heappush(heap, entry)

    def _prune(self, heap: list[_Entry]) -> None:
        if len(heap) > 2 * len(self.failures):
            heap[:] = [entry for entry in heap if entry[2] in self.failures]
            heapify(heap)

    def mark_reported(self, failures: Iterable[Failure] | None, pushes: int) -> list[Failure]:
        """Mark `failures` as reported, or all failures if it is None.

        Return those that were unreported until now, earliest first.
        """
        candidates = self.failures if failures is None else failures
        fresh = sorted([f for f in candidates if f in self.failures], key=by_push_order)
        for failure in fresh:
            failure.reported_at = pushes
            del self.failures[failure]
            self._unsorted.pop(failure, None)
            if failure.group is not None:
                failure.group.remove_unreported(failure)
        self._prune(self._by_seq)
        self._prune(self._by_epoch)
        return fresh

    def mark_unreported(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            failure.reported_at = _NEVER
            self.add(failure)
