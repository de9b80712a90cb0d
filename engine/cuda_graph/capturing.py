"""Calls the steps in order under stream capture, so that each follows only its predecessors.

``ctx/cuda/branches.py`` explains branches and points.
"""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any

from ...ctx.cuda.branches import Point, newest
from ...ctx.cuda.capture import relaxed_capture_mode
from ...ctx.cuda.graphs import CapturedCall, CudaGraph, GraphCapture
from ...ctx.errors import EngineError
from ..params import with_values
from ..replay.plan import replace_ops
from .calls import call_step
from .refusals import HeldArrays, refusal

if TYPE_CHECKING:
    from ..compiled.edges import Edges
    from ..core.node import Outcome
    from ..executors.gpu import Gpu
    from ..replay.launch import Replay
    from ..replay.plan import Step


def capture_steps(replay: Replay, edges: Edges, gpu: Gpu) -> CudaGraph:
    device = gpu.device
    with relaxed_capture_mode(), device.selected:
        kinds = {name: type(param.default) for name, param in replay.params.by_name.items()}
        capture = GraphCapture(device, kinds)
        try:
            capture.branches.begin()
            _Steps(replay, edges, capture, gpu).call_all()
            try:
                return capture.end()
            except RuntimeError as error:
                raise EngineError(
                    f"CUDA refused the captured steps as a graph: {error}. A step that uses a "
                    "stream of its own must make the op's stream wait for it"
                ) from error
        except BaseException:
            capture.branches.abandon()
            raise


class _Steps:
    def __init__(self, replay: Replay, edges: Edges, capture: GraphCapture, gpu: Gpu) -> None:
        self._allocate_when_short = gpu.allocate_when_short
        self._steps, self._places, self._capture = replay.steps, replay.places, capture
        self._offsets, self._successors = edges.offsets.tolist(), edges.successors.tolist()
        self._scalars = {name: scalar.array for name, scalar in capture.scalars.items()}
        self._held = HeldArrays(self._steps)
        self._results: dict[int, Outcome] = {}
        self._last_users = {
            producer: index for index, step in enumerate(self._steps) for producer in step.given
        }
        # For each node, `_after` has the end points of the predecessors that have been called, and
        # `_missing` counts the other predecessors.
        self._after: dict[int, list[Point]] = defaultdict(list)
        self._missing = [0] * edges.nodes
        for node in range(edges.nodes):
            for successor in self._successors_of(node):
                self._missing[successor] += 1

    def call_all(self) -> None:
        joins = range(len(self._steps), len(self._missing))
        for join in [join for join in joins if not self._missing[join]]:
            self._pass_on(join, [])
        for index, step in enumerate(self._steps):
            points = self._after.pop(index, [])
            if step.fn is not None:  # A step without a function only clears a failure.
                points = [self._call(index, step, points)]
            self._pass_on(index, points)

    def _successors_of(self, node: int) -> list[int]:
        """Return the successors in the same repeat. The repeats of a CUDA graph never overlap."""
        return self._successors[self._offsets[2 * node] : self._offsets[2 * node + 1]]  # type: ignore[no-any-return]

    def _pass_on(self, node: int, points: list[Point]) -> None:
        """Give a node's end points to its successors, and on through any join that is complete."""
        ended = [(node, points)]
        for node, points in ended:
            ends = newest(points)
            for successor in self._successors_of(node):
                self._after[successor] += ends
                self._missing[successor] -= 1
                if successor >= len(self._steps) and not self._missing[successor]:
                    ended.append((successor, self._after.pop(successor)))

    def _call(self, index: int, step: Step, after: list[Point]) -> Point:
        capture = self._capture
        try:
            branch = capture.branches.start_step(after)
            gpu_call = CapturedCall(branch, capture.pool, self._allocate_when_short)
            gpu_call.keep(step.fn, step.args, step.kept)
            self._results[index] = call_step(step, self._arguments(step), gpu_call)
            end = capture.branches.end_step(branch)
        except Exception as error:
            problem = f"raised {type(error).__name__} under stream capture: {error}"
            raise refusal(step, problem) from error
        finally:
            replaced = self._held.restore(step)
        if replaced is not None:
            raise refusal(step, f"replaces the array in {replaced}; change it in place instead")
        capture.kept.append(gpu_call.kept)
        for producer in (index, *step.given):
            if self._last_users.get(producer, index) == index:
                self._results.pop(producer, None)
        capture.pool.take_back(branch)
        return end

    def _arguments(self, step: Step) -> tuple[Any, ...]:
        def result_of(captured: Outcome) -> Outcome:
            return self._results.get(self._places[captured._node], captured)

        args = with_values(step.args, self._scalars) if step.has_params else step.args
        return replace_ops(args, result_of) if step.given else args
