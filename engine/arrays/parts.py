"""Finds the *parts* of an object, which are the arrays and the mutable objects inside it.

The walk is breadth first, so an object's own arrays are found even if the walk has to stop early.
It does not recurse, and the only code of the user's that it runs is ``__depengine_parts__``.
"""

from __future__ import annotations

import sys
from functools import partial
from itertools import islice
from typing import Any
from weakref import WeakSet

import numpy

from ..core.access import READ, WRITE, AccessMode
from ..core.targets import Var
from ..runtime.cpython import class_defines, identity
from ..runtime.free_lists import use_free_lists
from ..runtime.ndarrays import holds_objects, is_writable
from ..runtime.warn import warn_caller
from .claims import Claim, claim_array, claim_ndarray, claim_object, claim_through_holder
from .contents import LONG, is_container, is_unscanned, leaves_of
from .kinds import Kind, has_var, is_changed_by_use, is_function, is_value, kind_of
from .libraries import may_be_sorted_by_reading

_NDARRAY, _READ, _WRITE = numpy.ndarray, READ, WRITE
_MOST_OBJECTS = _LONG = LONG  # Arrays do not count towards the limit on objects.
_MOST_STEPS = 32 * _MOST_OBJECTS  # Each attribute or item that is not an array is a step.
_LONGEST_NAME, _MOST_NAMES = 80, 256

_names: dict[str, dict[Any, str]] = {}  # Finding a name is quicker than joining it again.
_turns = 0  # This many walks have written an object through its holder.
_warned: WeakSet[type] = WeakSet()


class Visit:
    """An object that a walk has reached, and what the op does to that object."""

    thing: Any
    name: str
    mode: AccessMode
    can_fail: bool  # A failure of the op poisons the object.
    is_inner = False  # It was found inside another object.
    # These are its attributes at the call, if no pending op may rebind them.
    attributes: dict[Any, Any] | None = None


class Walk:
    """Makes the claims of one op or wait. Meeting an object a second time costs nothing."""

    def set_up(self) -> None:
        self.has_watched, self._own_turn = False, 0
        self._visited: dict[int, int] = {}  # This maps an id to the ways in which it was visited.
        self.visits: list[Visit] = []  # This also keeps those ids from being reused.

    def add_claim(self, claim: Claim) -> None:
        raise NotImplementedError

    def is_being_written(self, thing: object) -> bool:
        """Say whether a pending op may change `thing` as a whole."""
        return False

    def _can_watch(self, visit: Visit, kind: Kind) -> bool:
        if not kind.is_watched or (visit.is_inner and visit.mode.writes):
            return False  # The writers of other holders may run before this op does.
        return not self.is_being_written(visit.thing)

    def _watch(self, visit: Visit, attributes: dict[Any, Any]) -> None:
        visit.attributes, self.has_watched = attributes, True

    def add_variable(self, target: object, visit: Visit) -> None:
        """Handle a variable that ``__depengine_parts__`` has returned."""
        raise NotImplementedError

    def writes(self, thing: object) -> bool:
        """Say whether this walk has claimed `thing` for writing."""
        return bool(self._visited.get(identity(thing), 0) & 2)  # See `_enqueue`.

    def add(self, root: Any, name: str, mode: AccessMode, is_marked: bool) -> None:
        """Claim `root` and its parts. The items of a list, tuple or dict are left to the caller."""
        self._is_marked, self._steps, self._is_cut = is_marked, _MOST_STEPS, False
        place, room = len(self.visits), _MOST_OBJECTS
        self._enqueue(root, name, mode, True, False)
        while place < len(self.visits) and room > 0 and self._steps >= 0:
            if not self._visit(self.visits[place]):
                room -= 1
            place += 1
        if self._is_cut or place < len(self.visits):
            for visit in self.visits[place:]:  # Another argument may yet lead to these.
                self._visited.pop(identity(visit.thing), None)
            _warn_once(
                type(root),
                f"a {type(root).__name__} holds more than {_MOST_OBJECTS:,} objects, so tasks may "
                "not see all of its arrays. Name the ones that they use with field marks, such as "
                'reads=["self.x"], or give the class a __depengine_parts__ method',
            )

    def _enqueue(
        self, thing: Any, name: str, mode: AccessMode, can_fail: bool, is_inner: bool
    ) -> None:
        if not (self._is_marked or mode.writes) and is_changed_by_use(thing):
            mode = _WRITE
        key = identity(thing)
        # Each bit is a way of visiting. An object is visited again only in a way that is new to it.
        ways = mode.reads | mode.writes << 1 | (mode.writes and can_fail) << 2
        ways |= (not self._is_marked) << 3 | is_inner << 4
        known = self._visited.get(key, 0) if self._visited else 0
        if ways & ~known:
            self._visited[key] = ways | known
            visit = Visit.__new__(Visit)
            visit.thing, visit.name, visit.mode = thing, name, mode
            visit.can_fail, visit.is_inner = can_fail, is_inner
            self.visits.append(visit)

    def _visit(self, visit: Visit) -> bool:
        """Claim one object and queue its parts. Return whether the object is an array."""
        kind, is_array = kind_of(visit.thing), False
        has_hook = class_defines(type(visit.thing), "__depengine_parts__")
        try:
            is_array = self._claim_itself(visit, kind)
            if not has_hook:
                self._enter(visit, kind, is_array)
        except (MemoryError, RecursionError):
            raise
        except Exception:  # It refuses to be inspected.
            self._claim(claim_object(visit.thing), visit)
        if has_hook:
            self._enter_declared(visit)
        return is_array

    def _claim_itself(self, visit: Visit, kind: Kind) -> bool:
        thing = visit.thing
        if kind.is_sparse and not (self._is_marked or visit.mode.writes):
            self._note_sorting(visit)
        claim = self._claim_of(thing, kind)
        if kind.is_ndarray and visit.is_inner and not is_writable(thing):
            visit.mode = _READ
        is_held = visit.is_inner and visit.mode.writes and not visit.can_fail
        if is_held and claim is None and not is_changed_by_use(thing) and not kind.is_frozen:
            self._claim(claim_through_holder(thing, self._turn()), visit)
        elif is_held and kind.is_path:
            self._claim(claim_through_holder(claim.holder, self._turn()), visit)  # type: ignore[union-attr]
        elif claim is not None or not (kind.is_frozen and visit.is_inner):
            self._claim(claim_object(thing) if claim is None else claim, visit)
        return claim is not None and kind.find_place is None

    def _enter(self, visit: Visit, kind: Kind, is_array: bool) -> None:
        thing = visit.thing
        if kind.is_ndarray and holds_objects(thing):
            array = _NDARRAY.view(thing, _NDARRAY)
            self._enter_items(visit, array.size, partial(_flat, array), visit.can_fail)
        if kind.find_parts is not None:
            if self._can_watch(visit, kind):
                self._watch(visit, kind.storage.read(thing))
            for suffix, part, is_read in kind.find_parts(thing):
                self._meet(
                    part, visit, "", suffix, _READ if is_read else visit.mode, visit.can_fail
                )
        elif kind.is_path:
            return
        elif not is_array:
            if kind.collection is not None and (visit.is_inner or not is_container(thing)):
                self._enter_collection(visit, kind.collection)
            if kind.has_attributes:
                self._enter_attributes(visit, kind)
        elif kind.has_attributes:  # An array of the user's own class may carry other arrays.
            for name, part in kind.storage.read(thing).items():
                if type(part) is _NDARRAY and not str(name).startswith("_"):
                    self._meet(part, visit, ".", name, visit.mode, False)

    def _turn(self) -> int:
        global _turns
        if not self._own_turn:
            self._own_turn = _turns = _turns + 1
        return self._own_turn

    def _claim_of(self, thing: Any, kind: Kind) -> Claim | None:
        """Claim the memory or file that has the object's data, or return None if it has neither."""
        if kind.find_place is not None:
            return kind.find_place(thing)  # type: ignore[no-any-return]
        own = kind.storage.own_dict(thing)
        if kind.may_be_array or "__cuda_array_interface__" in own or "__dlpack__" in own:
            try:
                return claim_array(thing)
            except MemoryError:
                raise
            except Exception:  # It may still have attributes to follow.
                if kind.is_ndarray:
                    raise
        return None

    def _note_sorting(self, visit: Visit) -> None:
        if may_be_sorted_by_reading(visit.thing, self.is_being_written(visit.thing)):
            visit.mode, visit.can_fail = _WRITE, False

    def _claim(self, claim: Claim, visit: Visit) -> None:
        claim.argument, claim.mode, claim.is_inner = visit.name, visit.mode, visit.is_inner
        if not visit.can_fail:
            claim.only_order()
        self.add_claim(claim)

    def _enter_declared(self, visit: Visit) -> None:
        cls = type(visit.thing)
        try:
            given = cls.__depengine_parts__(visit.thing)
            parts = [given] if issubclass(type(given), _NDARRAY) else list(given)
        except MemoryError:
            raise
        except Exception as error:
            _warn_once(
                cls,
                f"{cls.__name__}.__depengine_parts__() gave no parts, so such objects are tracked "
                f"only by their identity: {type(error).__name__}: {error}",
            )
            return
        for place, part in enumerate(parts):
            if type(part) is Var or has_var(part):
                self.add_variable(part, visit)
            else:
                self._meet(part, visit, "[", place, visit.mode, visit.can_fail)

    def _enter_attributes(self, visit: Visit, kind: Kind) -> None:
        own = kind.storage.own_dict(visit.thing)
        if len(own) > _LONG:
            self._enter_items(visit, len(own), partial(dict.values, own), False)
            return
        # This comes first, or a writer could rebind an attribute and finish in between.
        is_watched = self._can_watch(visit, kind)
        attributes = kind.storage.read(visit.thing)
        if is_watched:
            self._watch(visit, attributes)
        for name, part in attributes.items():
            self._meet(part, visit, ".", name, visit.mode, False)

    def _enter_collection(self, visit: Visit, base: Any) -> None:
        thing, size = visit.thing, base.__len__(visit.thing)
        if base is dict and size <= _LONG:
            for key, item in list(dict.items(thing)):
                self._meet(item, visit, "[", key, visit.mode, visit.can_fail)
                if type(key) is not str:
                    self._meet(key, visit, "[", None, visit.mode, visit.can_fail)
        else:
            items = partial(dict.values if base is dict else base.__iter__, thing)
            self._enter_items(visit, size, items, visit.can_fail)

    def _enter_items(self, visit: Visit, size: int, items: Any, can_fail: bool) -> None:
        """`items` is a function that returns a new iterable of the items at each call."""
        if is_unscanned(size, items()):
            return
        is_cut = size > _LONG and not kind_of(next(iter(items()))).may_be_array
        self._is_cut |= is_cut
        for place, item in enumerate(list(islice(items(), _LONG if is_cut else None))):
            self._meet(item, visit, "[", place, visit.mode, can_fail)

    def _meet(
        self, part: Any, owner: Visit, bracket: str, key: Any, mode: AccessMode, can_fail: bool
    ) -> None:
        """Claim or queue something found inside `owner`, unless it needs no tracking."""
        if type(part) is _NDARRAY and not holds_objects(part):
            claim = claim_ndarray(part)
            claim.argument = _name_of(owner.name, bracket, key)
            claim.mode = mode if is_writable(part) else _READ
            claim.is_inner, claim.only_orders = True, not can_fail
            self.add_claim(claim)
            return
        kind = kind_of(part)
        self._steps -= not kind.may_be_array
        is_part = kind.is_part and not is_function(part, kind)
        is_part = is_part and not (kind.is_changed_by_use and _is_global(part))
        is_part = is_part or class_defines(type(part), "__depengine_parts__")
        # An object with a variable orders its own work, which a task that claimed it would block.
        if is_part and not has_var(part):
            self._enqueue(part, _name_of(owner.name, bracket, key), mode, can_fail, True)


class Gatherer(Walk):
    """A walk that only lists what it finds."""

    def __init__(self) -> None:
        self.set_up()
        self.claims: list[Claim] = []
        self.variables: list[object] = []

    def add_claim(self, claim: Claim) -> None:
        self.claims.append(claim)

    def add_variable(self, target: object, visit: Visit) -> None:
        self.variables.append(target)


def _is_global(source: object) -> bool:
    """Say whether this is a standard stream or NumPy's global random generator.

    Many objects refer to these, as SciPy's distributions do, but few use them.
    """
    shared = sys.stdout, sys.stderr, numpy.random.shuffle.__self__  # type: ignore[attr-defined]
    return id(source) in map(id, shared)


def _flat(array: Any) -> Any:
    return array.flat


def _name_of(owner: str, bracket: str, key: Any) -> str:
    if len(owner) > _LONGEST_NAME or not (type(key) is str or type(key) is int):
        return owner
    if bracket == "[":
        return f"{owner}[{key!r}]"
    known = _names.get(owner)
    if known is None:
        known = _names[owner] = {}
    name = known.get(key)
    if name is None:
        if len(_names) + len(known) > _MOST_NAMES:
            _names.clear()
        name = known[key] = f"{owner}.{key}" if bracket else f"{owner}{key}"
    return name


def _warn_once(cls: type, message: str) -> None:
    if cls not in _warned:
        _warned.add(cls)
        warn_caller(message)


def claims_of(result: object) -> list[Claim]:
    """Return a read claim on each array and mutable object in `result`."""
    if type(result) is _NDARRAY and not holds_objects(result):
        return [claim_ndarray(result)]
    walk = Gatherer()
    for leaf in leaves_of(result, False) if is_container(result) else (result,):
        if has_var(leaf) and not issubclass(type(leaf), _NDARRAY):
            # Asking such an object for its memory might make it wait for the engine.
            walk.claims.append(claim_object(leaf))
        elif not is_value(leaf):
            walk.add(leaf, "", _READ, True)
    return walk.claims


def claim_whole(thing: object) -> Claim:
    """Claim an array by its memory, and anything else by its identity."""
    claim = claim_array(thing)
    return claim_object(thing) if claim is None else claim


use_free_lists(Visit)
