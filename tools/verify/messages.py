"""Puts a difference into words."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .comparing import find_missing_mark

if TYPE_CHECKING:
    from .comparing import Difference
    from .records import Run, Site

_WAIT_TO_READ = "call de.wait() on it before the host reads it"


def describe(difference: Difference) -> str:
    op, name = _label(difference.site), difference.name
    match difference.kind:
        case "inputs":
            return f"{op} got other inputs: argument {name!r} differs at its start."
        case "outputs":
            what = "its result differs" if name == "result" else f"{name!r} differs at its end"
            what = f"it {name} in only one of the runs" if name.startswith("raised ") else what
            return f"{op} made other outputs from the same inputs: {what}."
        case "global":
            return f"{op} changes {name!r}, and what the script prints of that differs."
        case "missing":
            return f"{op} is in the serial run, but was not pushed in the other."
        case "extra":
            return f"{op} is not in the serial run, but was pushed in the other."
    serial, shuffled = difference.texts
    return f"The call at {difference.site.line} printed {shuffled!r} in place of {serial!r}."


def cause_and_fix(serial: Run, difference: Difference) -> tuple[str, str]:
    name = difference.name
    if difference.kind == "print":
        return f"the host read {name!r} while a write to it was pending", _WAIT_TO_READ
    if difference.kind == "global":
        return f"{name!r} is a global, not an argument", "pass it as a de.InOut argument"
    if difference.kind in ("missing", "extra"):
        return "the host decided what to push from data that had a write pending", _WAIT_TO_READ
    if (suspect := find_missing_mark(serial, difference)) is not None:
        return (
            f"a missing mark. {_label(suspect[0])} changed {suspect[1]!r} without declaring that",
            "mark that parameter de.InOut, or list it in writes",
        )
    if difference.kind == "outputs":
        return (
            "the op uses something that is not among its arguments, such as a global, a variable "
            "of an enclosing function or a shared random generator",
            "pass that as an argument, and mark it de.InOut in the tasks that change it",
        )
    if "." in name:
        return (
            f"the host changed {name!r} between the call and the start of the op, or an op "
            "changed it without declaring that",
            "call de.wait() on the object before changing it, or pass the value as an argument",
        )
    return (
        f"the host made {name!r} from an array that had a write pending, as a[0] and a[[1, 2]] "
        "do, or wrote to it before the op had started. Or an op changed it without declaring that",
        "call de.wait() on an array before the host reads or writes it, or pass a view, such as "
        "a[0:1]. Give an op all that it changes as de.InOut arguments",
    )


def _label(site: Site) -> str:
    return f"Op {site.name!r} pushed at {site.line}"
