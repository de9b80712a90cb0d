"""Finds the steps that a CUDA graph cannot hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...ctx.cuda.devices import gpu_of
from ...ctx.errors import EngineError
from ...ctx.resources import ResourceRequest
from ..arrays.attributes import attributes_of, set_attributes
from ..arrays.kinds import is_value
from ..arrays.parts import claims_of

if TYPE_CHECKING:
    from ...ctx.context import Context
    from ..arrays.claims import Claim
    from ..core.node import Outcome
    from ..replay.plan import Step

SAME_DRAWS = "every launch would repeat the same draws"
_OPERATORS = __name__.partition(".")[0] + ".operators."


def refusal(step: Step, problem: str) -> EngineError:
    return EngineError(
        f"the graph cannot be compiled as a CUDA graph: step {step.model.spec.label()} {problem}"
    )


def check_steps(steps: list[Step]) -> Context:
    """Return the steps' GPU. At least one of them must have a function."""
    steps = [step for step in steps if step.fn is not None]
    first = steps[0].model.spec
    assert first.ctx is not None
    for step in steps:
        spec = step.model.spec
        if spec.is_coroutine or spec.needs_completion:
            raise refusal(step, "is async, and a compiled step must finish by returning")
        if step.prop is None:
            raise refusal(step, f"runs on {spec.ctx}, and all steps must run on one GPU")
        if spec.ctx != first.ctx:
            raise refusal(step, f"runs on {spec.ctx}, but step {first.label()} on {first.ctx}")
        # Operators request it whether or not they draw, so they are refused only when they do.
        if draws_of(step) and not str(getattr(step.fn, "__module__", "")).startswith(_OPERATORS):
            raise refusal(step, f"requests a random resource, and {SAME_DRAWS}")
        for claim, _ in step.claims:
            _check_claim(step, claim, claim.argument)
    return first.ctx


def draws_of(step: Step) -> int:
    resources = () if step.model.run is None else step.model.run.resources
    return sum([resource._request is ResourceRequest.RANDOM for resource in resources])


def check_input(step: Step, handle: Outcome) -> None:
    """The step is given this finished Op from outside the graph."""
    name = f"the result of {handle._node.spec.name!r}"
    if handle._node.phase.state != "done":
        raise refusal(step, f"needs {name}, but that op did not succeed") from handle._error
    for claim in claims_of(handle._value):
        _check_claim(step, claim, name)


def _check_claim(step: Step, claim: Claim, name: str) -> None:
    ctx = step.model.spec.ctx
    assert ctx is not None
    if claim.on_host:
        raise refusal(
            step, f"uses host memory ({name}); copy it to or from {ctx} outside the graph"
        )
    if claim.gpu not in (None, ctx.device_id):
        raise refusal(step, f"runs on {ctx}, but uses an array on gpu({claim.gpu}) ({name})")


class HeldArrays:
    """The GPU arrays that the steps' objects hold before the first step is called.

    A graph keeps using the addresses that it was captured with. So after ``self.x = self.x + 1``
    every launch would start from the old array, and ``self.x`` would be unset until the first.
    """

    def __init__(self, steps: list[Step]) -> None:
        self._held = {id(one): _arrays_in(one) for step in steps for one in _objects_of(step)}

    def restore(self, step: Step) -> str | None:
        """Put back any array that the step has replaced, and return the name of one."""
        name = None
        for thing in _objects_of(step):
            if before := self._held[id(thing)]:
                now = _arrays_in(thing)
                for key in [key for key in before if now.get(key) is not before[key]]:
                    name = _put_back(thing, key, before[key])
        return name


def _objects_of(step: Step) -> list[object]:
    """Unless a container is declared, it may be a copy or an operator's own."""
    written = [holder for claim, holder in step.claims if claim.is_object() and claim.mode.writes]
    return written + [arg for arg in step.args if not isinstance(arg, list | dict)]


def _arrays_in(thing: Any) -> dict[Any, Any]:
    if is_value(thing) or gpu_of(thing) is not None:
        return {}
    if isinstance(thing, list):
        parts = dict(enumerate(thing))
    else:
        parts = thing if isinstance(thing, dict) else attributes_of(thing)
    return {key: part for key, part in parts.items() if gpu_of(part) is not None}


def _put_back(thing: Any, key: Any, array: Any) -> str:
    if isinstance(thing, list):
        thing[key : key + 1] = [array]
    elif isinstance(thing, dict):
        thing[key] = array
    else:
        set_attributes(thing, {key: array})
        return f"{type(thing).__name__}.{key}"
    return f"item {key!r} of a {type(thing).__name__}"
