"""Chooses the engine that a call of a task pushes to."""

from __future__ import annotations

from contextvars import ContextVar
from typing import TYPE_CHECKING

from ...ctx.errors import EngineError
from ..core.process import SETUP_LOCK
from ..core.scheduler import scheduler_of
from ..core.thread_state import ThreadState, this_thread
from ..push import Pusher
from ..runtime.cpython import value_of

if TYPE_CHECKING:
    from collections.abc import Callable


class CurrentEngine:
    """Prefers the running op's engine, then the innermost ``with`` block's, then the default."""

    make_default: Callable[[], Pusher]  # The module that defines `Engine` sets this.

    def __init__(self) -> None:
        self._entered: ContextVar[tuple[Pusher, ...]] = ContextVar("depengine.engines", default=())
        self._default: dict[None, Pusher] = {}  # Unlike a C field, a dict needs no GIL to be safe.

    def enter(self, engine: Pusher) -> None:
        self._entered.set((*self._entered.get(), engine))

    def leave(self, engine: Pusher) -> None:
        engines = list(self._entered.get())
        if engine in engines:  # It may have been entered in another task.
            del engines[-1 - engines[::-1].index(engine)]
            self._entered.set(tuple(engines))

    def set_default(self, engine: Pusher) -> None:
        self._default[None] = engine

    def get(self) -> Pusher:
        return self.of_thread(this_thread())

    def of_thread(self, thread: ThreadState) -> Pusher:
        if thread.op is not None:
            engine: Pusher | None = scheduler_of(thread.op).engine_ref()
            if engine is None:
                raise EngineError("the engine of the running op has been dropped")
            return engine
        if engines := value_of(self._entered):
            return engines[-1]
        engine = self._default.get(None)
        return self._new_default() if engine is None or _is_over(engine) else engine

    def _new_default(self) -> Pusher:
        with SETUP_LOCK:
            engine = self._default.get(None)
            if engine is None or _is_over(engine):
                engine = self._default[None] = self.make_default()
            return engine


def _is_over(engine: Pusher) -> bool:
    """Say whether the default engine should be replaced.

    A broken engine stays until it has raised, or a wait would overlook its unfinished ops.
    """
    return engine._scheduler.closed or engine._scheduler.lock.is_break_reported


CURRENT = CurrentEngine()
