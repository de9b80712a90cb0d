"""Captured and compiled graphs, as users see them."""

from __future__ import annotations

from contextlib import contextmanager
from typing import TYPE_CHECKING, NoReturn

from ..ctx.errors import EngineError
from .core.process import SETUP_LOCK
from .core.thread_state import this_thread
from .replay.capture import ENTERED_CAPTURES, Capture, open_capture
from .replay.launch import Replay
from .settings import integer

if TYPE_CHECKING:
    from collections.abc import Iterator

    from .compiled.program import Program
    from .cuda_graph.program import CudaProgram
    from .op import Op
    from .params import Number
    from .push import Pusher
    from .settings import Settings

_MOST_TIMES = 2**62


@contextmanager
def capturing(pusher: Pusher, settings: Settings) -> Iterator[Graph]:
    if open_capture(pusher._scheduler) is not None:
        raise EngineError("captures cannot be nested")
    if this_thread().is_in_task():
        raise EngineError("a task cannot capture, since the tasks that it calls run there and then")
    graph = Graph.__new__(Graph)
    graph._settings, graph._replay = settings, None
    capture = Capture(pusher._scheduler)
    pusher._find_sink = open_capture
    token = ENTERED_CAPTURES.set((*ENTERED_CAPTURES.get(), capture))
    try:
        yield graph
        graph._replay = Replay(pusher, dict(capture.ops), capture.params)
    finally:
        capture.close()
        ENTERED_CAPTURES.reset(token)


class Graph:
    """The pushes of a ``with engine.capture()`` block. Any thread may launch it, many times."""

    __module__ = "depengine"
    _settings: Settings
    _replay: Replay | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a Graph is made by capturing: with engine.capture() as graph")

    def launch(self, /, *, times: int = 1, **values: Number) -> Op[None]:
        """Repeat the captured pushes `times` times, with these values for the parameters.

        Return an Op that finishes once all the pushed ops have, and raises their first failure.
        Cancelling that Op cancels them. Raise `TypeError` for an unknown parameter, and
        `ValueError` for a value that the parameter's type cannot hold.
        """
        replay = self._ready("launched")
        _refuse_in_capture(replay.pusher)
        return replay.launch(_check_times(times), replay.params.values(values))

    def compile(self, *, cuda_graph: bool = False) -> CompiledGraph:
        """Return a `CompiledGraph`, whose dependencies are worked out once for all launches.

        Its launches cost little, and its native steps run without the GIL.

        With `cuda_graph`, the steps must be GPU ops of one device. Their functions are called now,
        under stream capture, and a launch replays the CUDA graph that results.
        """
        replay = self._ready("compiled")
        compiled = CompiledGraph.__new__(CompiledGraph)
        compiled._replay = replay
        # A graph without any function to call has no device either.
        if cuda_graph and any(step.fn is not None for step in replay.steps):
            with SETUP_LOCK:  # Most programs need neither of these two imports.
                from .cuda_graph.program import CudaProgram

            compiled._program = CudaProgram(replay)
        else:
            with SETUP_LOCK:
                from .compiled.program import Program

            compiled._program = Program(replay, self._settings)
        return compiled

    def _ready(self, verb: str) -> Replay:
        if self._replay is None:
            raise EngineError(f"a graph can be {verb} only after its capture has ended well")
        return self._replay

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Graph cannot be pickled or copied; capture another")

    def __repr__(self) -> str:
        replay = self._replay
        return "<Graph, not ready>" if replay is None else f"<Graph of {len(replay.steps)} op(s)>"


class CompiledGraph:
    """A graph that `Graph.compile` has prepared. Any thread may launch it, many times."""

    __module__ = "depengine"
    _program: Program | CudaProgram
    _replay: Replay

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("a CompiledGraph is made from a captured graph: graph.compile()")

    def launch(self, /, *, times: int = 1, **values: Number) -> Op[None]:
        """Push one op that runs the steps `times` times, with these values for the parameters.

        Return its Op. If a step fails, no further step starts and the Op raises that step's
        exception. Cancelling the Op stops the launch between steps, or for a CUDA graph between
        repeats. Bad arguments raise the same errors as in `Graph.launch`.
        """
        replay = self._replay
        _refuse_in_capture(replay.pusher)
        times, values = _check_times(times), replay.params.values(values)
        self._program.check_values(values)
        if not (times and replay.steps):
            return replay.pusher.push(_do_nothing, name="launch", ctx="cpu")
        return self._program.push(times, values)

    def describe(self) -> str:
        """Return a text that summarises the graph.

        The text gives the number of steps and the longest chain. It also says which steps take the
        GIL, and why.
        """
        return self._program.describe()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a CompiledGraph cannot be pickled or copied; compile another")

    def __repr__(self) -> str:
        return f"<CompiledGraph of {len(self._replay.steps)} step(s)>"


def _refuse_in_capture(pusher: Pusher) -> None:
    if open_capture(pusher._scheduler) is not None:
        raise EngineError("a launch cannot be captured; call the code that made the graph")


def _check_times(times: int) -> int:
    if type(times) is int and 0 <= times <= _MOST_TIMES:
        return times
    if (number := integer(times, "times", 0)) > _MOST_TIMES:
        raise ValueError(f"times must be at most {_MOST_TIMES}, not {number}")
    return number


def _do_nothing(op_ctx: object) -> None:
    pass
