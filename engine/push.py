"""The calls that put ops and fences into an engine. `Engine` inherits them, compiled."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar

from ..ctx.context import ENTERED, HOST, Context, DeviceType, as_context, gpu
from ..ctx.errors import EngineError
from ..ctx.resources import Resource, ResourceRequest
from .arrays.check import Checked
from .arrays.claims import Claim
from .capture import open_capture
from .core import waits
from .core.bulk import Bulk
from .core.interpreter import (
    code_of_frame,
    code_of_function,
    copy_of_current_context,
    innermost_frame,
    last_instruction,
    name_of_function,
)
from .core.lock import ThreadState, this_thread
from .core.members import innermost
from .core.node import FenceNode, OpNode
from .core.op import Op
from .core.outcome import Outcome
from .core.scheduler import Scheduler
from .core.seams import Sink
from .settings import FnProperty, integer
from .targets import Role, Var, make_var

if TYPE_CHECKING:
    from .core.node import Kind
    from .core.op_context import OpContext
    from .lanes.routing import Router

T = TypeVar("T")

_LAZY_FLAGS = CO_GENERATOR | CO_ASYNC_GENERATOR
_PACKAGE = __name__.partition(".")[0]
_MOST_PRIORITY = 2**63 - 1
_BURST = 600  # pushes, whose records fill a core's cache

# Defaults, recognised by identity, and lookups made once.
_NORMAL = FnProperty.NORMAL
_NOTHING = ()
_ZERO = 0
_entered = ENTERED.get
_OP, _HOST, _FUNCTION = Op, HOST, FunctionType

_READS = Role("reads", reads=True, writes=False)
_WRITES = Role("writes", reads=True, writes=True)
_OVERWRITES = Role("overwrites", reads=False, writes=True)
_WAITED_FOR = Role("target", reads=True, writes=False)
_CLEARED = Role("target", reads=False, writes=True)
_DELETED = Role("var", reads=True, writes=True)


class Pusher:
    def __init__(self, scheduler: Scheduler, router: Router, check: bool) -> None:
        self._scheduler = scheduler
        self._router = router
        self._normal_lane = router.normal
        self._remote_lane = router.remote
        self._check = check
        self._user_code: object = None  # the last that was found not to be ours
        self._plain_code: object = None  # the last that was found not to be async
        self._bulks: dict[ThreadState, list[Bulk]] = {}

    def new_var(self, name: str | None = None, *, carries_failure: bool = True) -> Var:
        """Make a variable. Without `carries_failure` it only orders ops, and is never failed."""
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        return make_var(self._scheduler, name, bool(carries_failure))

    def push(
        self,
        fn: Callable[..., T],
        /,
        *args: Any,
        reads: Any = (),
        writes: Any = (),
        overwrites: Any = (),
        ctx: Context | str | None = None,
        priority: int = 0,
        prop: FnProperty = FnProperty.NORMAL,
        name: str | None = None,
        requests: ResourceRequest | Iterable[ResourceRequest] = (),
        is_train: bool = False,
        need_grad: bool = False,
        no_skip: bool = False,
    ) -> Op[T]:
        """Run ``fn(op_ctx, *args)`` after the earlier ops that it conflicts with.

        `reads`, `writes` and `overwrites` each take a target or an iterable of them. An overwrite
        is a write that does not need the old contents, so it heals a failed variable. Among ready
        ops a higher `priority` goes first. With `no_skip` the op runs despite failed inputs.

        An ``async def`` function runs as a trio task, and occupies no worker.
        """
        op = self._new_op("op", fn, name)
        op.args = args
        self._declare(op, reads, writes, overwrites)
        self._place(op, ctx, priority, prop, requests)
        op.is_train, op.need_grad, op.no_skip = bool(is_train), bool(need_grad), bool(no_skip)
        return self._submit(op)

    def push_async(
        self,
        fn: Callable[..., object],
        /,
        *args: Any,
        reads: Any = (),
        writes: Any = (),
        overwrites: Any = (),
        ctx: Context | str | None = None,
        priority: int = 0,
        prop: FnProperty = FnProperty.NORMAL,
        name: str | None = None,
        requests: ResourceRequest | Iterable[ResourceRequest] = (),
        is_train: bool = False,
        need_grad: bool = False,
        no_skip: bool = False,
    ) -> Op[Any]:
        """As `push`, but the op holds its variables until ``op_ctx.async_on_complete()``.

        Its worker is free as soon as `fn` returns.
        """
        op = self._new_op("op", fn, name)
        op.args = args
        op.is_async = True
        if op.lane is not None:
            raise TypeError("fn is an async function, so use push: it finishes when it returns")
        self._declare(op, reads, writes, overwrites)
        self._place(op, ctx, priority, prop, requests)
        op.is_train, op.need_grad, op.no_skip = bool(is_train), bool(need_grad), bool(no_skip)
        return self._submit(op)

    def delete_var(self, var: Var, fn: Callable[[OpContext], object] | None = None) -> Op[Any]:
        """Run ``fn(op_ctx)`` after every earlier user of `var`, and refuse any later one."""
        if fn is None:
            op = OpNode(self._scheduler, "delete", "delete_var")
        else:
            op = self._new_op("delete", fn, None)
            self._place(op, HOST, 0, _NORMAL, ())
        op.no_skip = True
        _DELETED.declare(op, [var])
        if op.claims is not None:
            raise TypeError(f"var must be a Var, not a {type(var).__name__}")
        return self._submit(op)

    def fence(self, *targets: Any, write: bool = False) -> Op[None]:
        """An Op that finishes when a wait for these targets, or for all, would return.

        With `write`, the wait is `wait_to_write`. A fence delays nothing.
        """
        return self._submit(self._new_fence(targets, not targets, bool(write)))

    def wait_for_var(self, target: Any, timeout: float | None = None) -> None:
        """Wait for the writes of `target` pushed so far, and raise if they failed."""
        waits.wait_and_raise(self._new_fence((target,), False, False), timeout)

    def wait_to_write(self, target: Any, timeout: float | None = None) -> None:
        """As `wait_for_var`, but wait for the reads too."""
        waits.wait_and_raise(self._new_fence((target,), False, True), timeout)

    def wait_for_all(self, timeout: float | None = None) -> None:
        """Wait for the ops pushed so far and those they push. Raise any unreported failure."""
        waits.refuse_inside_op(self._scheduler, "wait_for_all()")
        waits.wait_for_fence(self._new_fence((), True, False), timeout)
        self._scheduler.resolver.sweep()
        waits.raise_unreported(self._scheduler)

    def clear_failure(self, *targets: Any) -> None:
        """From this point in push order, these variables (none given: all) are not failed."""
        scheduler = self._scheduler
        if not targets:
            self._refuse_in_capture("clear_failure() without targets")
            scheduler.lock.call_soon(scheduler.clear_all_failures)
        everything = OpNode(scheduler, "clear", "clear_failure")
        for target in targets:
            _CLEARED.declare(everything, target)
        scheduler.check(everything, this_thread())
        # One op for each, or the slowest variable would hold up the rest.
        for target in (*everything.variables(), *(everything.claims or ())):
            op = OpNode(scheduler, "clear", "clear_failure")
            op.no_skip = True
            if isinstance(target, Claim):
                op.claims = [target]
            else:
                op.add_use(target, False, True)
            self._submit(op)

    def _new_fence(self, targets: Iterable[Any], for_all: bool, for_write: bool) -> FenceNode:
        self._refuse_in_capture("a wait or fence")
        fence = FenceNode(self._scheduler, for_all, for_write)
        for target in targets:
            _WAITED_FOR.declare(fence, target)
        return fence

    def _refuse_in_capture(self, what: str) -> None:
        if self._scheduler.has_captures and open_capture(self._scheduler) is not None:
            raise EngineError(f"{what} cannot be captured: the ops before it have not been pushed")

    def _new_op(self, kind: Kind, fn: Any, name: str | None) -> OpNode:
        function = fn if type(fn) is _FUNCTION else _innermost(fn)
        is_coroutine = False
        if (
            type(function) is _FUNCTION
            and (code := code_of_function(function)) is not self._plain_code
        ):
            if code.co_flags & _LAZY_FLAGS:
                raise TypeError("fn must be a plain function: calling this one runs none of it")
            is_coroutine = bool(code.co_flags & CO_COROUTINE)
            self._plain_code = None if is_coroutine else code
        if name is None and type(fn) is _FUNCTION:
            name = name_of_function(fn)
        elif name is None:
            name = getattr(function, "__name__", None)
            if type(name) is not str or name == "__call__":
                name = type(fn).__name__
        elif not isinstance(name, str):
            raise TypeError(f"name must be a string, not {name!r}")
        return self._new_node(kind, fn, name, is_coroutine)

    def _new_node(self, kind: Kind, fn: Any, name: str, is_coroutine: bool) -> OpNode:
        op = OpNode.__new__(OpNode)
        op.set_up(self._scheduler, kind, name)
        op.fn = fn
        op.context_vars = copy_of_current_context()
        if self._scheduler.has_groups:
            op.group = innermost(self._scheduler)
        if is_coroutine:
            op.lane = self._router.loop_for(op)
        return op

    def _declare(self, op: OpNode, reads: Any, writes: Any, overwrites: Any) -> None:
        if reads is not _NOTHING:
            _READS.declare(op, reads)
        if writes is not _NOTHING:
            _WRITES.declare(op, writes)
        if overwrites is not _NOTHING:
            _OVERWRITES.declare(op, overwrites)

    def _place(self, op: OpNode, ctx: Any, priority: Any, prop: Any, requests: Any) -> None:
        if ctx is None and op.claims is not None:
            ctx = _gpu_of_targets(op.claims)
        is_host = ctx is _HOST or (ctx is None and _entered() is None)
        op.ctx = _HOST if is_host else as_context(ctx)
        if op.ctx is _HOST and prop is _NORMAL and op.lane is None:
            op.lane = self._normal_lane
        elif isinstance(prop, FnProperty):
            self._router.place(op, op.ctx, prop)
        else:
            raise TypeError(f"prop must be a FnProperty, not {prop!r}")
        if priority is not _ZERO:
            op.priority = _check_priority(priority)
        if requests is not _NOTHING:
            supplies = self._router.supplies_for(op.ctx)
            op.resources = tuple([Resource(request, supplies) for request in _listed(requests)])

    def _submit(self, op: OpNode) -> Op[Any]:
        self._note_site(op)
        sink: Sink = self._scheduler
        if self._scheduler.has_captures and (capture := open_capture(self._scheduler)) is not None:
            sink = capture
        else:
            self._prepare(op)
        thread = this_thread()
        if self._bulks and thread in self._bulks:
            bulk = self._bulks[thread][-1]
            if bulk.size and bulk.opened_in is thread.op:
                op.bulk = bulk
        handle: Op[Any] = _OP.__new__(_OP)
        handle._attach(op)
        op.outcome = handle
        try:
            while not sink.accept(op, thread):
                waits.wait_for_room(self._scheduler)
            self._give_way(thread)
            return handle
        except BaseException:
            if op.seq < 0:
                op.outcome = op.fn = None  # refused, so nothing else will break these cycles
            raise
        finally:
            del handle  # an op that ran inside the push has this frame in its traceback

    def _prepare(self, op: OpNode) -> None:
        if self._remote_lane is not None:
            self._remote_lane.adopt(op)
        elif self._check and op.claims is not None and op.fn is not None:
            op.fn = Checked(op, self._scheduler.resolver)  # type: ignore[arg-type]

    def _give_way(self, thread: ThreadState) -> None:
        """Let a woken worker have the GIL, which it would otherwise get only after 5 ms."""
        if self._scheduler.tally.since_start >= _BURST and not thread.locked:
            self._scheduler.tally.since_start = 0
            if self._scheduler.host_lane.is_kept_waiting():
                time.sleep(1e-5)  # with 0 this thread would take it straight back

    def _note_site(self, op: OpNode) -> None:
        """The innermost frame outside this library."""
        frame: Any = innermost_frame()
        if frame is None:
            return
        code = code_of_frame(frame)
        if code is not self._user_code:
            while frame.f_back is not None and _is_ours(frame):
                frame = frame.f_back
            code = self._user_code = frame.f_code
        op.code, op.lasti = code, last_instruction(frame)


def _is_ours(frame: Any) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] == _PACKAGE


def _gpu_of_targets(claims: list[Any]) -> Context | None:
    """That of a written CuPy array, else of one that is read, else of an Op that is consumed."""
    found = ran_on = None
    for entry in claims:
        if type(entry) is Claim:
            claim = entry
            if claim.gpu is not None and (claim.writes or found is None):
                found = claim.gpu
        elif isinstance(entry, Outcome) and (ctx := entry._node.ctx) is not None:
            ran_on = ctx if ctx.device_type is DeviceType.GPU else ran_on
    return ran_on if found is None else gpu(found)


def _innermost(fn: Any) -> Any:
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}; write push(f, x), not push(f(x))")
    if (type(fn).__module__, type(fn).__name__) == (_PACKAGE, "Task"):
        raise TypeError(f"fn is {fn!r}, which pushes itself: just call it")
    while isinstance(fn, (MethodType, partial)):
        fn = fn.func if isinstance(fn, partial) else fn.__func__
    call = type(fn).__call__
    return call if type(call) is FunctionType and not hasattr(fn, "__name__") else fn


def _check_priority(priority: Any) -> int:
    number = integer(priority, "priority", -_MOST_PRIORITY)
    if number > _MOST_PRIORITY:
        raise ValueError(f"priority must be at most {_MOST_PRIORITY}, not {number}")
    return number


def _listed(requests: Any) -> list[ResourceRequest]:
    listed = list(requests) if isinstance(requests, Iterable) else [requests]
    for request in listed:
        if not isinstance(request, ResourceRequest):
            raise TypeError(f"requests must hold ResourceRequest members, not {requests!r}")
    return listed
