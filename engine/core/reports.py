"""Reports failures. The earliest is raised, and the rest are logged and named in its notes."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from .epochs import AllFence
from .errors import LOGGER
from .failures import MOST_CAUSES, by_push_order
from .groups import open_group_of
from .lock import raise_if_any
from .scheduler import scheduler_of

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable
    from types import TracebackType

    from .failures import Failure
    from .node import OpNode
    from .scheduler import Scheduler

T = TypeVar("T")

_NAMED_IN_NOTES = 3


def report(scheduler: Scheduler, failures: tuple[Failure, ...] | None) -> BaseException | None:
    """Report `failures`, or all failures if it is None.

    Return the error to raise, or None if every failure had already been reported.
    """
    return _tell(scheduler, failures, _choose_error)


def report_to_log(
    scheduler: Scheduler, why: str, failures: tuple[Failure, ...] | None = None
) -> None:
    _tell(scheduler, failures, partial(_log_failures, why=why))


def raise_unreported(scheduler: Scheduler) -> None:
    scheduler.lock.refuse_if_broken()
    if scheduler.unreported.failures:
        raise_if_any(report(scheduler, None))


def error_of(op: OpNode) -> BaseException | None:
    """Report the failures of `op`, and return the error that a wait for it should raise."""
    if not op.failures:
        return None
    scheduler, failures = scheduler_of(op), op.failures
    if isinstance(op, AllFence) and len(failures) == MOST_CAUSES:
        failures = _call_locked(scheduler, op.unreported_failures)
    error = report(scheduler, failures)
    if error is not None or (isinstance(op, AllFence) and op.own_failure() is None):
        return error
    return min(op.failures, key=by_push_order).dependency_error()


def _call_locked(scheduler: Scheduler, fn: Callable[..., T], *args: object) -> T:
    """Call `fn` under the lock even if the engine is broken, so its failures are still reported."""
    lock = scheduler.lock
    return lock.call(fn, *args) if lock.error is None else lock.read(fn, *args)


def _tell(
    scheduler: Scheduler,
    failures: tuple[Failure, ...] | None,
    tell: Callable[[list[Failure]], BaseException | None],
) -> BaseException | None:
    fresh = _call_locked(scheduler, scheduler.mark_reported, failures)
    if not fresh:
        return None
    try:
        error = tell(fresh)
    except BaseException:  # After Ctrl-C during logging, the next wait reports them.
        _call_locked(scheduler, scheduler.unreported.mark_unreported, fresh)
        raise
    for failure in fresh:
        if (group := open_group_of(failure)) is not None:
            group.notice_report(failure)
        failure.forget_error()
    return error


def _choose_error(failures: list[Failure]) -> BaseException:
    """Return the error to raise for these failures, which are in push order."""
    first, *others = failures
    error = first.exception()
    if others:
        with suppress(Exception):  # A frozen exception takes no notes.
            count = "1 other op" if len(others) == 1 else f"{len(others)} other ops"
            error.add_note(f"{count} also failed; see the 'depengine' logger")
            for failure in others[:_NAMED_IN_NOTES]:
                error.add_note(f"  op {failure.spec.label()} {failure.summary}")
        _log_failures(others, "besides the one that was raised")
    return error


def _log_failures(failures: list[Failure], why: str) -> None:
    repeats: dict[Hashable, list[Failure]] = {}
    origins: dict[TracebackType, Hashable] = {}
    for failure in failures:
        # Repeats of one error have the same text, and come from the same line.
        identity = failure.summary, failure.cause, _origin(failure.traceback, origins)
        repeats.setdefault(identity, []).append(failure)
    for first, *same in repeats.values():
        LOGGER.error(
            "op %s %s%s (%s)",
            first.spec.label(),
            first.summary,
            f", as did {len(same)} more" if same else "",
            why,
            exc_info=first.exception(),
        )


def _origin(traceback: TracebackType | None, known: dict[TracebackType, Hashable]) -> Hashable:
    """Return the line where a traceback ends.

    Raising an exception again extends its traceback, so the answer for each entry goes in `known`.
    """
    entries = []
    while traceback is not None and traceback not in known:
        entries.append(traceback)
        if traceback.tb_next is None:
            known[traceback] = traceback.tb_frame.f_code, traceback.tb_lineno
        else:
            traceback = traceback.tb_next
    origin = None if traceback is None else known[traceback]
    known.update(dict.fromkeys(entries, origin))
    return origin
