"""Notices an attribute that is rebound between a task's call and its start."""

from __future__ import annotations

import sys
from typing import Any

import numpy

from ...ctx.errors import EngineError
from ..arrays.attributes import storage_of
from ..arrays.kinds import has_lock, is_value
from ..arrays.parts import Visit
from ..core.spec import OpSpec
from ..runtime.cpython import class_defines
from ..runtime.warn import warn_at

_ABSENT = object()
_COMPARABLE = (int, float, complex, str, bytes, numpy.number)


def check_not_rebound(visits: list[Visit], spec: OpSpec, warned: set[str] | None) -> None:
    """Warn if an attribute of a watched object has been rebound since the task's call.

    `warned` has the push sites that have had their warning. If it is None, raise an error instead.
    """
    for visit in visits:
        if visit.attributes is not None:
            name = first_rebound(visit.thing, visit.attributes, False)
            if name is not None and not _changes_by_itself(visit):
                _report(f"{visit.name}.{name}", spec, warned)


def first_rebound(thing: object, before: dict[Any, Any], is_strict: bool) -> Any:
    """Return the name of an attribute that has been set or deleted since `before`, or None.

    Unless `is_strict`, ignore the attributes in which a reader may have cached a value.
    """
    storage = storage_of(type(thing))
    if storage.holds(thing, before):
        return None
    now = storage.read(thing)
    for name, old in before.items():
        new = now.get(name, _ABSENT)
        if new is old or _is_equal(old, new):
            continue
        if is_strict or not _may_be_cache(type(thing), str(name), old, new):
            return name
    if len(now) > len(before):
        for name in now:
            if name not in before and _counts_as_set(type(thing), name, is_strict):
                return name
    return None


def _changes_by_itself(visit: Visit) -> bool:
    """Say whether other threads may be expected to change the object.

    An object with a lock is meant to be shared, and a library's object may have its own threads.
    """
    file = getattr(sys.modules.get(type(visit.thing).__module__), "__file__", None) or ""
    return has_lock(visit.attributes or {}) or (visit.is_inner and "-packages" in file)


def _may_be_cache(cls: type, name: str, old: object, new: object) -> bool:
    """Say whether a change looks like the filling of a cache.

    Any change to a private attribute does, unless it replaces the value behind a property.
    """
    if old is None and not is_value(new):
        return True
    return name.startswith("_") and (old is None or not class_defines(cls, name[1:]))


def _is_equal(old: Any, new: Any) -> bool:
    return type(old) is type(new) and issubclass(type(old), _COMPARABLE) and bool(old == new)


def _counts_as_set(cls: type, name: Any, is_strict: bool) -> bool:
    default = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), _ABSENT)
    is_cached_property = hasattr(type(default), "__get__") and not hasattr(type(default), "__set__")
    if is_cached_property:
        return False
    return is_strict or not (default is _ABSENT or str(name).startswith("_"))


def _report(attribute: str, spec: OpSpec, warned: set[str] | None) -> None:
    message = (
        f"{attribute} was rebound between the call of {spec.name!r} and its start, so the task "
        "sees the new value. Call de.wait() on the object before changing it, or use field marks, "
        "which give the task a copy. If a task changes the object, mark it de.InOut"
    )
    if warned is None:
        raise EngineError(message)
    site = spec.site() or "unknown:0"
    if site not in warned:
        warned.add(site)
        warn_at(site, message)
