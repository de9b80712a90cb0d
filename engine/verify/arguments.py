"""Divides the arguments of one op into named parts, and digests them at its start and its end."""

from __future__ import annotations

from contextlib import suppress
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy

from ..arrays.attributes import attributes_of
from ..arrays.contents import is_container, is_op, replace_leaves
from ..arrays.kinds import has_lock, has_var, is_changed_by_use, is_value, kind_of
from ..runtime.cpython import class_defines
from ..tasks.arguments import WithOps
from ..tasks.binding import CallBinding
from ..tasks.fields import Snapshot
from ..tasks.wrappers import Wrapper
from .digests import Digester, attributes_to_digest
from .log import Role

if TYPE_CHECKING:
    from ..core.access import AccessMode
    from ..tasks.parameters import Field

Target = tuple[str, Any, "AccessMode"]  # This has an argument's name, its value and its mode.
Part = tuple[str, Role, Any]

_MOST_PARTS = 256  # Beyond this many, an object is digested as a whole.
_UNDECLARED_STEPS = 8192  # Many ops may share a large argument that they do not declare.
_ABSENT = object()
_INNER = {
    Role.READ: Role.INNER_READ,
    Role.UPDATED: Role.INNER_WRITTEN,
    Role.OVERWRITTEN: Role.INNER_WRITTEN,
}


class Arguments:
    """Holds the digests of one op's arguments from its start, to compare with those at its end."""

    def __init__(self, fn: Any, args: tuple[Any, ...], targets: list[Target], kept: Any) -> None:
        """Call this as the op starts. `kept` has its targets that stand for variables."""
        self._written = [thing for _, thing, mode in targets if mode.writes]
        if isinstance(fn, CallBinding):
            self._roots = _of_task(fn, args) + _global_arrays(fn.fn)
        else:
            self._roots = _of_push(fn, args, targets, kept)
        self._shared: dict[int, object] = {}  # Parts of these may legally differ. The keys are ids.
        self._before = self._digests()

    def parts(self, is_alone: bool, has_ended: bool) -> list[list[Any]]:
        """Return each part's name, its role, and its digests at the op's start and end.

        The digest at the end is None if another op may have caused the change, or if this op has
        not ended. `is_alone` says that no other op has run since the start.
        """
        after = self._digests() if has_ended else {}
        parts = []
        for name in self._before | after:
            role, before, thing = self._before.get(name) or (after[name][0], 0, None)
            end = after[name][1] if name in after else 0 if has_ended else None
            if role in (Role.READ, Role.INNER_READ, Role.UNDECLARED) and end != before:
                is_own_change = is_alone and (role is Role.UNDECLARED or not self._aliases(thing))
                end = end if is_own_change else None
            if name not in self._before and role is Role.INNER_READ:
                role = Role.UNDECLARED  # A reader may cache a value in a new attribute.
            parts.append([name, role.value, before, end])
        return parts

    def digest_result(self, result: object) -> int:
        """Digest a result, leaving out the objects whose parts were digested as arguments."""
        return Digester(skipped=self._shared).digest(result)

    def _aliases(self, thing: Any) -> bool:
        """Say whether the op's declared writes might explain a change to `thing`."""
        if type(thing) is not numpy.ndarray:
            return bool(self._written) and not is_value(thing)
        arrays = [one for one in self._written if kind_of(one).may_be_array]
        return any(
            type(one) is not numpy.ndarray or numpy.may_share_memory(one, thing) for one in arrays
        )

    def _digests(self) -> dict[str, tuple[Role, int, Any]]:
        declared, others = Digester(), Digester(_UNDECLARED_STEPS)
        found: dict[str, tuple[Role, int, Any]] = {}
        parts, entered = list(self._roots), dict[int, object]()
        for name, role, thing in parts:
            attributes = attributes_to_digest(thing)
            if attributes is not None and id(thing) in entered:
                continue
            if attributes is not None and len(parts) + len(attributes) <= _MOST_PARTS:
                entered[id(thing)] = thing
                parts += _attribute_parts(name, role, thing, attributes)
                continue
            digester = others if role in (Role.UNDECLARED, Role.GLOBAL) else declared
            before = digester.meetings
            digest = digester.digest(thing)
            if digester.meetings > before:  # It holds objects, of which the op may use only a part.
                role = _INNER.get(role, role)
                role = Role.UNDECLARED if role is Role.INNER_READ else role
            if role in (Role.INNER_READ, Role.UNDECLARED) and not is_value(thing):
                self._shared[id(thing)] = thing
            found[name] = role, digest, thing
        self._shared |= entered | declared.instances | others.instances
        return found


def _attribute_parts(name: str, role: Role, thing: Any, attributes: dict[Any, Any]) -> list[Part]:
    role = _INNER.get(role, role)
    has_own_rule = class_defines(type(thing), "__depengine_parts__")
    if has_own_rule or has_var(thing) or (role is Role.INNER_READ and has_lock(attributes)):
        role = Role.UNDECLARED
    parts = []
    for key, value in attributes.items():
        key = key if type(key) is str else "?"
        # A reader may keep a cache, and these are the usual places for it.
        may_be_cache = value is None or kind_of(value).collection is dict or key.startswith("_")
        is_excused = role is Role.INNER_READ and may_be_cache and not kind_of(value).may_be_array
        parts.append((f"{name}.{key}", Role.UNDECLARED if is_excused else role, value))
    return parts


def _role(mode: AccessMode) -> Role:
    return Role.READ if not mode.writes else Role.UPDATED if mode.reads else Role.OVERWRITTEN


def _of_task(task: CallBinding, args: tuple[Any, ...]) -> list[Part]:
    parts: list[Part] = []
    plan = task.fields
    given = list(zip(task.arguments, args if plan is None else args[: plan.count], strict=False))
    for place, (argument, value) in enumerate(given + task.implied):
        role = _role(argument.mode)
        if plan is not None and type(value) is Snapshot:
            copy = value.build(list(args), plan.places, [])
            parts += _of_fields(copy, plan.fields[place], args, plan.places, task)
            continue
        if not argument.is_marked and is_changed_by_use(value):
            role = Role.UPDATED
        elif has_var(value) and role is Role.OVERWRITTEN:
            role = Role.UNDECLARED
        elif is_op(value) or type(value) is WithOps or (role is Role.READ and is_container(value)):
            value = replace_leaves(value, _result_of, {})
        parts.append((argument.name, role, value))
    return parts


def _global_arrays(fn: Any) -> list[Part]:
    """Return the arrays that the function names as globals or takes from enclosing functions."""
    while isinstance(fn, Wrapper):
        fn = fn.fn
    if type(fn) is not FunctionType:
        return []
    named = [(name, fn.__globals__.get(name)) for name in fn.__code__.co_names]
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        with suppress(ValueError):  # The cell may be empty.
            named.append((name, cell.cell_contents))
    return [
        (f"global {name}", Role.GLOBAL, one) for name, one in named if type(one) is numpy.ndarray
    ]


def _result_of(leaf: Any) -> Any:
    return leaf._value if is_op(leaf) else leaf


def _of_fields(
    copy: Any, field: Field, args: tuple[Any, ...], places: dict[Field, int], task: CallBinding
) -> list[Part]:
    attributes = attributes_of(copy)
    others = {name: value for name, value in attributes.items() if name not in field.children}
    parts = [
        # Only for an array can a missing mark be told apart from the filling of a cache.
        (name, role if kind_of(value).may_be_array else Role.UNDECLARED, value)
        for name, role, value in _attribute_parts(field.path, Role.READ, copy, others)
    ]
    for name, child in field.children.items():
        value = attributes.get(name, _ABSENT)
        value = args[places[child]] if value is _ABSENT else value  # It is a property.
        if child.children and attributes_to_digest(value) is not None:
            parts += _of_fields(value, child, args, places, task)
        else:
            parts.append((child.path, _role(task.arguments[places[child]].mode), value))
    return parts


def _of_push(fn: Any, args: tuple[Any, ...], targets: list[Target], kept: Any) -> list[Part]:
    parts: list[Part] = [
        (f"{name}[{place}]", _role(mode), thing)
        for name in dict.fromkeys(target[0] for target in targets)
        for place, (_, thing, mode) in enumerate(one for one in targets if one[0] == name)
    ]
    declared = {id(thing) for _, thing, _ in targets}
    for place, value in enumerate(args):
        if id(value) not in declared:
            declared.add(id(value))
            parts.append(
                (f"args[{place}]", Role.READ if is_value(value) else Role.UNDECLARED, value)
            )
    parts += [
        (f"targets[{place}]", Role.UNDECLARED, thing)
        for place, thing in enumerate(kept or ())
        if id(thing) not in declared
    ]
    if not is_value(fn):
        parts.append(("fn", Role.UNDECLARED, fn))
    return parts
