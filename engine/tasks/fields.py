"""Field marks, such as ``reads=["self.h"]``: a task that uses only some fields of an object.

At the call, the object is replaced by a `Snapshot`, and the fields' values are added to the
arguments, where they are declared and prepared like any other. When the task starts, it gets a
shallow copy of the object that holds those prepared values.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from ...ctx.errors import EngineError
from ..arrays.attributes import attributes_of, set_attributes, shallow_copy
from ..arrays.claims import claim_against_writers, claim_field, claim_object
from ..arrays.contents import is_op
from ..arrays.kinds import Untracked, has_var, is_value
from ..arrays.parts import claims_of
from ..core.access import READ
from .arguments import Argument, wait_for_writers
from .rebinding import first_rebound

if TYPE_CHECKING:
    from ..arrays.regions import Regions
    from ..core.node import OpNode
    from ..replay.capture import Capture
    from .inputs import Inputs
    from .parameters import Field

_ABSENT = object()


class FieldPlan:
    """The field marks of one shape of call."""

    def __init__(self, fields: dict[int, Field], arguments: list[Argument], protect: bool) -> None:
        """Append an argument for each marked field to `arguments`.

        `fields` has the marks of each marked argument, by the argument's position.
        """
        self.fields, self.count = fields, len(arguments)
        self.places: dict[Field, int] = {}  # Each field's value has this place in the arguments.
        self.arguments = arguments
        todo = list(fields.values())
        for field in todo:
            todo += field.children.values()
            self.places[field] = len(arguments)
            arguments.append(Argument(field.path, field.mark or field.widest_mark(), protect))

    def take(
        self,
        values: tuple[Any, ...],
        regions: Regions,
        op: OpNode,
        capture: Capture | None,
        is_checking: bool,
    ) -> tuple[Any, ...]:
        """Claim the marked fields, and return `values` with snapshots and the fields' values."""
        call = _Call(self, [*values, *[None] * len(self.places)], regions, op, capture, is_checking)
        for place, field in self.fields.items():
            if _has_fields(values[place]):
                call.values[place] = Snapshot(values[place], field, call)
        return tuple(call.values)

    def assemble(self, prepared: list[Any], inputs: Inputs) -> list[Any]:
        """Return the arguments of the task's function."""
        inputs.copies, given = [], prepared[: self.count]
        for place in self.fields:
            if type(given[place]) is Snapshot:
                given[place] = given[place].build(prepared, self.places, inputs.copies)
        return given


def _has_fields(thing: object) -> bool:
    """Say whether field marks can apply to `thing`. If not, it is declared as a whole."""
    return not (is_value(thing) or is_op(thing) or has_var(thing))


class _Call:
    """The state that the snapshots of one call share."""

    def __init__(
        self,
        plan: FieldPlan,
        values: list[Any],
        regions: Regions,
        op: OpNode,
        capture: Capture | None,
        is_checking: bool,
    ) -> None:
        self.plan, self.values, self.regions, self.op = plan, values, regions, op
        self.capture, self.is_checking = capture, is_checking


class Snapshot(Untracked):
    """An object as it was at the call.

    If a pending task writes the whole object, the copy is made only when this task starts.
    """

    def __init__(self, thing: Any, field: Field, call: _Call) -> None:
        self._thing, self._field, self._hides = thing, field, call.is_checking
        # A task that is captured later may write the object, which the next launch must see.
        self._written = () if call.capture is None else call.capture.written
        if call.capture is not None:
            wait_for_writers(call.regions, thing)
        call.regions.add_claim(call.op, claim_against_writers(thing), field.path, READ)
        is_late = id(thing) in self._written or call.regions.whole_writers_of(thing)
        self._copy = None if is_late else shallow_copy(thing)
        self._found: dict[str, Any] = {}
        self._inner: dict[str, Snapshot] = {}
        if field.mark is not None:  # The whole object is read, and some fields are written.
            call.values[call.plan.places[field]] = thing
        for name, child in field.children.items():
            self._take_field(name, child, call)

    def _take_field(self, name: str, field: Field, call: _Call) -> None:
        place = call.plan.places[field]
        mode = READ if field.children else call.plan.arguments[place].mode
        claim = claim_field(claim_object(self._thing), name)
        call.regions.add_claim(call.op, claim, field.path, mode)
        try:
            value = self._found[name] = getattr(self._thing, name)
        except AttributeError as error:
            if self._copy is None:
                return  # The pending writer may add it.
            error.add_note(f"{call.op.spec.name} has the field mark {field.path!r}")
            raise
        if field.children and _has_fields(value):
            self._inner[name] = Snapshot(value, field, call)
        elif not is_value(value):
            call.values[place] = value

    def build(self, prepared: list[Any], places: dict[Field, int], copies: list[Any]) -> Any:
        """Return the copy that the task gets, and add a `Copy` that watches it to `copies`."""
        is_late = self._copy is None or id(self._thing) in self._written
        twin = shallow_copy(self._thing if is_late else self._copy)
        own, changes = attributes_of(twin), {}
        for name, field in self._field.children.items():
            # A property stays as it is, and so does a field that an earlier task has rebound.
            if name in self._found and own.get(name, _ABSENT) is self._found[name]:
                if name in self._inner:
                    changes[name] = self._inner[name].build(prepared, places, copies)
                elif not is_value(own[name]):
                    changes[name] = prepared[places[field]]
        traps = self._traps(own) if self._hides else {}
        set_attributes(twin, changes | traps)
        copies.append(Copy(twin, self._field.path, own | changes | traps, list(traps.values())))
        return twin

    def _traps(self, own: dict[Any, Any]) -> dict[Any, Undeclared]:
        """Return an `Undeclared` for each field that has arrays but no mark.

        A field counts as marked if a marked property returns one of its arrays.
        """
        if self._field.mark is not None:
            return {}
        fields = self._field.children
        by_property = [self._found[name] for name in self._found if name not in own]
        allowed = _owners_of_arrays(by_property)
        return {
            name: Undeclared(f"{self._field.path}.{name}")
            for name, value in own.items()
            if name not in fields and (owners := _owners_of_arrays(value)) and not owners & allowed
        }


def _owners_of_arrays(value: object) -> set[int]:
    """Return the ids of the owners of the writable arrays in `value`."""
    return {
        id(claim.anchor())
        for claim in claims_of(value)
        if not claim.is_object()
        and getattr(getattr(claim.holder, "flags", None), "writeable", True)
    }


class Copy:
    """The copy that a task was given in place of an object, to be checked when the task ends."""

    def __init__(
        self, twin: Any, path: str, given: dict[Any, Any], traps: list[Undeclared]
    ) -> None:
        self._twin, self._path, self._given, self._traps = twin, path, given, traps

    def check(self) -> None:
        for trap in self._traps:
            if trap._was_used:  # The task has caught the error.
                trap._fail()
        name = first_rebound(self._twin, self._given, True)
        if name is not None:
            field = f"{self._path}.{name}"
            raise EngineError(
                f"the task rebound {field}, but with field marks it has a copy of {self._path}, so "
                f"that would be lost. Change an array in place, as in {field}[...] = value, or "
                f"remove the field marks so that the task writes all of {self._path}"
            )


class Undeclared:
    """In check mode, this stands in for an array field that a task has not declared."""

    def __init__(self, path: str) -> None:
        vars(self).update(_path=path, _was_used=False)

    def _fail(self, *args: object, **kwargs: object) -> NoReturn:
        vars(self)["_was_used"] = True
        raise EngineError(
            f"the task uses {self._path}, which is not among its field marks; "
            f'add "{self._path}" to reads or writes'
        )

    def __repr__(self) -> str:
        return f"<undeclared field {self._path}>"

    if TYPE_CHECKING:
        _path: str
        _was_used: bool


_BINARY = "add sub mul matmul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
_OTHERS = "getattr setattr getitem setitem len iter bool float int index call neg pos abs invert"
for _name in [
    *[side + operator for operator in _BINARY for side in ("", "r", "i")],
    *_OTHERS.split(),
    *("lt", "le", "gt", "ge", "eq", "ne", "array", "array_ufunc", "array_function"),
]:
    setattr(Undeclared, f"__{_name}__", Undeclared._fail)
