"""Which engine tasks go to, and which op is running."""

from __future__ import annotations

import threading
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from ..ctx.errors import EngineError
from .core.lock import this_thread
from .core.op_context import OpContext

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .engine import Engine

_active: ContextVar[tuple[Engine, ...]] = ContextVar("depengine.engines", default=())
_default: Engine | None = None
_making = threading.RLock()


def enter(engine: Engine) -> None:
    _active.set((*_active.get(), engine))


def leave(engine: Engine) -> None:
    engines = list(_active.get())
    if engine in engines:  # not if it was entered in another task
        del engines[-1 - engines[::-1].index(engine)]
        _active.set(tuple(engines))


@contextmanager
def activated(engine: Engine) -> Iterator[Engine]:
    enter(engine)
    try:
        yield engine
    finally:
        leave(engine)


def current_engine() -> Engine:
    """The running op's engine, else that of the innermost ``with`` block, else the default."""
    op = this_thread().op
    if op is not None:
        engine: Engine | None = op.scheduler.front()
        if engine is None:
            raise EngineError("the engine of the running op has been dropped")
        return engine
    if engines := _active.get():
        return engines[-1]
    engine = _default
    return _new_default() if engine is None or engine.closed else engine


def _new_default() -> Engine:
    from .engine import Engine  # which imports this module

    global _default
    with _making:
        if _default is None or _default.closed:
            _default = Engine()
        return _default


def set_default_engine(engine: Engine) -> None:
    """Use `engine` outside any ``with`` block. The engine that it replaces finishes its ops."""
    global _default
    if not hasattr(engine, "_scheduler"):
        raise TypeError(f"engine must be an Engine, not {engine!r}")
    _default = engine


def current_op() -> OpContext:
    """The `OpContext` of the op that is running on this thread."""
    op = this_thread().op
    if op is None:
        raise EngineError("current_op() works only inside an op or a task")
    return OpContext(op)
