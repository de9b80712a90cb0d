"""A trace from its start to its file, for a block or for the whole program."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from time import perf_counter_ns
from typing import TYPE_CHECKING

from ..aio.awaiting import until
from ..core import waits
from ..core.describe import describe_wait
from ..core.errors import LOGGER
from ..core.process import LAST_CALLS, SETUP_LOCK, install_hooks
from ..executors.blas import blas_threads
from ..runtime.gil_sampler import CAN_SAMPLE
from .gil_meter import GilMeter
from .notebook import Trace
from .recorder import EventLimit, Recorder, Recorders

if TYPE_CHECKING:
    from collections.abc import Iterator

    from ..core.interfaces import Observer
    from ..core.node import OpNode
    from ..core.scheduler import Scheduler
    from ..settings import Settings
    from .records import Note

MOST_EVENTS = 1_500_000

OPEN: list[Recording] = []
_whole_program: list[Recording | None] = []  # This is empty until DEPENGINE_TRACE has been read.


class Recording:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = _writable(path)
        self.began = perf_counter_ns()
        self.limit = EventLimit(MOST_EVENTS)
        self.meter = GilMeter() if CAN_SAMPLE else None
        self.recorders: list[Recorder] = []
        self.notes: list[Note] = []
        self._process = os.getpid()
        OPEN.append(self)

    def watch(self, scheduler: Scheduler, settings: Settings) -> Recorder:
        workers = settings.workers if settings.mode == "threaded" else 1
        facts = {"mode": settings.mode, "workers": workers, "blas_threads": blas_threads()}
        recorder = Recorder(scheduler, self.limit, self.meter, facts)
        self.recorders.append(recorder)
        scheduler.lock.read(_toggle, scheduler, recorder)
        return recorder

    def save(self) -> None:
        if self.meter is not None:
            self.meter.stop()
        with SETUP_LOCK:  # Most programs need not import this.
            from .chrome import write_trace

        OPEN.remove(self)
        self.limit.room = 0
        try:
            if os.getpid() == self._process:  # A forked child leaves the file to its parent.
                write_trace(
                    self.path, self.began, self.limit, self.meter, self.recorders, self.notes
                )
        finally:
            for recorder in self.recorders:
                recorder.forget()


def _writable(path: str | os.PathLike[str]) -> Path:
    """Return the absolute path. If it cannot be written, raise now rather than after the run."""
    file = Path(path).expanduser().resolve()
    if file.exists() and not file.is_file():
        raise OSError(f"cannot write a trace to {file}: it is not a regular file")
    try:
        tempfile.TemporaryFile(dir=file.parent).close()
    except OSError as error:
        raise type(error)(f"cannot write a trace to {file}: {error.strerror}") from None
    return file


def _toggle(scheduler: Scheduler, recorder: Observer) -> None:
    old = scheduler.observer
    members = [] if old is None else old.members if isinstance(old, Recorders) else [old]
    members = (
        [m for m in members if m is not recorder] if recorder in members else [*members, recorder]
    )
    scheduler.observer = Recorders(members) if len(members) > 1 else next(iter(members), None)


class Tracing:
    """The context manager that ``engine.trace(path)`` returns.

    Leaving the block waits for the recorded ops, but does not raise their failures. If an exception
    leaves the block, nothing is waited for, since the ops may end only when it has been handled.
    """

    def __init__(
        self, scheduler: Scheduler, settings: Settings, path: str | os.PathLike[str]
    ) -> None:
        self._scheduler, self._settings, self._path = scheduler, settings, path

    def __enter__(self) -> Trace:
        self._recording = Recording(self._path)
        self._recorder = self._recording.watch(self._scheduler, self._settings)
        self._trace = Trace(self._recording.path)
        return self._trace

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            for op in self._unfinished() if error is None else ():
                self._wait_for(op)
        finally:
            self._save()

    async def __aenter__(self) -> Trace:
        return self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            for op in self._unfinished() if error is None else ():
                await until(self._scheduler, op)
        finally:
            self._save()

    def __repr__(self) -> str:
        return f"<Tracing to {str(self._path)!r}, to enter with `with`>"

    def _unfinished(self) -> Iterator[OpNode]:
        self._recorder.is_closing = True
        while ops := self._scheduler.lock.read(self._not_done):
            yield from (op for op in ops if not op.phase.is_done)

    def _not_done(self) -> list[OpNode]:
        return [op for op in reversed(self._recorder.unfinished) if not op.phase.is_done]

    def _wait_for(self, op: OpNode) -> None:
        scheduler, progress = self._scheduler, -1
        while progress != (progress := scheduler.counters.progress()):
            if waits.block(scheduler, op, waits.STALL_SECONDS):
                return
        LOGGER.warning("a trace is waiting to end; %s", scheduler.lock.read(describe_wait, op))
        waits.block(scheduler, op, None)

    def _save(self) -> None:
        self._scheduler.lock.read(_toggle, self._scheduler, self._recorder)
        events, is_written = MOST_EVENTS - self._recording.limit.room, False
        try:
            self._recording.save()
            is_written = True
        finally:
            self._trace._end(events, is_written)


def whole_program() -> Recording | None:
    """Return the recording that ``DEPENGINE_TRACE`` asks for, or None. The first call starts it."""
    if not _whole_program:
        with SETUP_LOCK:
            if not _whole_program:
                _whole_program.append(_start_from_environment())
    return _whole_program[0]


def _start_from_environment() -> Recording | None:
    path = os.environ.get("DEPENGINE_TRACE", "").strip()
    if not path:
        return None
    try:
        recording = Recording(path)
    except OSError as error:
        raise ValueError(f"DEPENGINE_TRACE: {error}") from None
    install_hooks()
    LAST_CALLS.append(recording.save)
    return recording
