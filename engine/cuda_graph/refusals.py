"""Finds the steps that a CUDA graph cannot hold."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...ctx.cuda.allocator import bound_to
from ...ctx.cuda.devices import gpu_of
from ...ctx.errors import EngineError
from ..arrays.attributes import attributes_of, set_attributes
from ..arrays.contents import is_container, leaves_of
from ..arrays.kinds import is_value
from ..arrays.parts import claims_of
from ..compiled.steps import draws_of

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
    """Return the steps' GPU, or raise `EngineError`. At least one step must have a function."""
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
        # An operator may request a random resource and not use it, so it is refused only on use.
        if draws_of(step) and not _is_operator(step):
            raise refusal(step, f"requests a random resource, and {SAME_DRAWS}")
        for claim, _ in step.claims:
            _check_claim(step, claim, claim.argument)
    return first.ctx


def _is_operator(step: Step) -> bool:
    return str(getattr(step.fn, "__module__", "")).startswith(_OPERATORS)


def check_input(step: Step, handle: Outcome) -> None:
    """Raise `EngineError` if the step cannot take this finished Op from outside the graph."""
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
        self._held: dict[tuple[int, bool], list[tuple[object, dict[Any, Any]]]] = {}
        for step in steps:
            for thing, may_enter in _objects_of(step):
                if (key := (id(thing), may_enter)) not in self._held:
                    holders = [thing, *_containers_in(thing)] if may_enter else [thing]
                    found = [(holder, _arrays_in(holder)) for holder in holders]
                    self._held[key] = [(holder, arrays) for holder, arrays in found if arrays]

    def restore(self, step: Step) -> str | None:
        """Put back any array that the step has replaced, and return the name of one."""
        name = None
        for thing, may_enter in _objects_of(step):
            for holder, before in self._held.get((id(thing), may_enter), ()):
                now = _parts_of(holder)
                for key in [key for key in before if now.get(key) is not before[key]]:
                    name = _put_back(holder, key, before[key])
        return name


def _objects_of(step: Step) -> list[tuple[object, bool]]:
    """Return the step's objects, each with whether to search the lists and dicts inside it."""
    written = [holder for claim, holder in step.claims if claim.is_object() and claim.mode.writes]
    if step.model.spec.is_task or _is_operator(step):
        # An undeclared list or dict may be a copy made for the task, or belong to the operator.
        given = [arg for arg in step.args if not isinstance(arg, list | dict)]
        return [(thing, False) for thing in written + given]
    return [
        (thing, True) for thing in (*written, *step.args, *bound_to(step.fn, with_closure=False))
    ]


def _containers_in(thing: object) -> list[object]:
    if is_value(thing) or gpu_of(thing) is not None:
        return []
    parts = thing if is_container(thing) else tuple(attributes_of(thing).values())
    return [part for part in leaves_of(parts, False) if isinstance(part, list | dict)]


def _parts_of(thing: Any) -> dict[Any, Any]:
    if isinstance(thing, list):
        return dict(enumerate(thing))
    return dict(thing) if isinstance(thing, dict) else attributes_of(thing)


def _arrays_in(thing: Any) -> dict[Any, Any]:
    if is_value(thing) or gpu_of(thing) is not None:
        return {}
    return {key: part for key, part in _parts_of(thing).items() if gpu_of(part) is not None}


def _put_back(thing: Any, key: Any, array: Any) -> str:
    if isinstance(thing, list):
        thing[key : key + 1] = [array]
    elif isinstance(thing, dict):
        thing[key] = array
    else:
        set_attributes(thing, {key: array})
        return f"{type(thing).__name__}.{key}"
    return f"item {key!r} of a {type(thing).__name__}"
