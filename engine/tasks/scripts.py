"""The functions that a script calls besides its tasks. They all act on the current engine."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

import numpy

from ...ctx.context import gpu
from ...ctx.cuda.devices import gpu_of
from ...ctx.memory import check_transfer, packed, transfer
from ..arrays.contents import is_op, leaves_of
from ..arrays.kinds import has_var, is_value
from ..arrays.parts import Gatherer, claim_whole, claims_of
from ..core.access import READ
from ..core.targets import Var
from ..core.thread_state import this_thread
from ..core.waits import check_timeout
from ..op import Op
from ..progress.counts import NeededOps
from ..progress.polling import showing_progress
from ..settings import FnProperty
from .clearing import clear_failures
from .composite import gpu_of_value
from .current import CURRENT
from .task import Task, task

if TYPE_CHECKING:
    from ..push import Pusher


def wait(*targets: Any, timeout: float | None = None, progress: bool = False) -> None:
    """Wait until the host may read and write the targets, or with no targets for all ops.

    A target is an array, an Op, a Var, a mutable object, or a container of those. With `progress`,
    show a bar of the ops that the wait needs. Inside a task, the call returns at once.

    If a target has failed, raise the error of the op that failed. With no targets, raise any
    failure that has not been reported. Raise TimeoutError after `timeout` seconds, and TypeError
    for something that is not a target.
    """
    if this_thread().is_in_task():
        return
    engine = CURRENT.get()
    if not targets:
        engine.wait_for_all(timeout, progress=progress)
        return
    flat = _targets(targets)
    if not progress:
        _wait_for(engine, targets, flat, timeout, None)
        return
    check_timeout(timeout)
    count = NeededOps()
    engine._count_needed(flat, count)
    with showing_progress(count):
        _wait_for(engine, targets, flat, timeout, count)


def _wait_for(
    engine: Pusher,
    targets: tuple[Any, ...],
    flat: list[Any],
    timeout: float | None,
    count: NeededOps | None,
) -> None:
    start = time.monotonic()
    engine.wait_to_write(flat, timeout)
    results = [claim for op in flat if isinstance(op, Op) for claim in claims_of(op._value)]
    # Unlike a consumer, the host may block until an operator's tensor shows its memory.
    results = [claim_whole(one.holder) if has_var(one.holder) else one for one in results]
    if not all(issubclass(type(target), (numpy.ndarray, Op)) for target in targets):
        results += _targets(targets)  # The tasks may have put other arrays into them.
    if results:
        if count is not None:
            engine._count_needed(results, count)
        engine.wait_to_write(results, timeout and max(timeout - time.monotonic() + start, 0))


def clear_failure(*targets: Any) -> None:
    """From this point in push order, treat the targets as not failed.

    With no targets, clear all failures. The call does not wait. It raises TypeError for something
    that is not a target.
    """
    clear_failures(CURRENT.get(), (_targets(targets),) if targets else ())


def _targets(given: tuple[Any, ...]) -> list[Any]:
    for target in given:
        if issubclass(type(target), Task):
            raise TypeError(f"{target!r} is not a target; pass the Op that calling it returns")
        if is_value(target):
            raise TypeError(f"{target!r} is not a target; pass an array, an Op or a mutable object")
    walk = Gatherer()
    for leaf in leaves_of(given, True):
        if issubclass(type(leaf), (Op, Var)) or has_var(leaf):
            walk.variables.append(leaf)
        elif not is_value(leaf):
            walk.add(leaf, "target", READ, True)
    return [*walk.variables, *walk.claims]


_transfer = task(transfer, overwrites="dst").options(name="copy")
_gather = task(lambda src: packed(src)).options(name="copy")


def copy(dst: Any, src: Any) -> Op[None]:
    """Push an op that overwrites `dst` with `src`, and return its Op.

    `src` is an array of the same shape, or an Op whose result is such an array. Either array may be
    a NumPy array, or a CuPy array on any GPU. A copy to or from a GPU runs on a copy stream.

    Raise ValueError if the shapes differ, and TypeError if `dst` cannot hold the dtype of `src`.
    If `src` is an Op, it is the new op that fails with those errors.
    """
    check_transfer(dst, dst if is_op(src) else src)
    target = gpu_of(dst)
    source = gpu_of_value(src)
    if target is None and source is None:
        return _transfer.options(ctx="cpu")(dst, src)
    if target is None:
        assert source is not None
        return _transfer.options(ctx=gpu(source), prop=FnProperty.COPY_FROM_GPU)(dst, src)
    if source not in (None, target) and (is_op(src) or not src.flags.c_contiguous):
        src = _gather(src)  # Only a plain range of memory can cross between GPUs.
    return _transfer.options(ctx=gpu(target), prop=FnProperty.COPY_TO_GPU)(dst, src)
