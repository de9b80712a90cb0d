"""The methods of `Engine` that push ops. They are in a base class so that they are compiled."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE, CO_GENERATOR
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar

from ..ctx.context import ENTERED, ENTERED_ANY, HOST, Context, as_context
from ..ctx.resources import Resource, ResourceRequest
from .arrays.regions import Regions, gpu_of_targets
from .core.access import OVERWRITE, READ, WRITE
from .core.bulk import Bulk
from .core.groups import innermost_group
from .core.node import OpNode, Outcome, new_node
from .core.push_site import note_push_site
from .core.scheduler import Scheduler
from .core.spec import OpSpec, new_spec, plain_name
from .core.targets import Declaration, Var, make_var
from .core.thread_state import ThreadState, this_thread
from .core.waits import wait_for_room
from .executors.pool import ThreadPool
from .op import Op
from .params import Param
from .runtime.cpython import (
    code_of_function,
    copy_of_current_context,
    flags_of_code,
    name_of_function,
    require_stack,
    value_of,
)
from .runtime.free_lists import use_free_lists
from .settings import FnProperty, integer
from .wait import WaitMethods

if TYPE_CHECKING:
    from .aio.loops import Loops
    from .core.spec import Kind
    from .executors.op_context import OpContext
    from .executors.routing import Router

T = TypeVar("T")

_LAZY_FLAGS = CO_GENERATOR | CO_ASYNC_GENERATOR
_COROUTINE_FLAG = CO_COROUTINE
_MOST_PRIORITY = 2**63 - 1
_BURST = 600  # The records of this many pushes fill a core's cache.

# In the compiled build these are C variables, which are quicker to read than module globals. A push
# recognises a default argument by comparing its identity with them.
_NORMAL = FnProperty.NORMAL
_NOTHING = ()
_ZERO = 0
_OP, _HOST, _FUNCTION, _PARAM = Op, HOST, FunctionType, Param
_ENTERED, _ENTERED_ANY = ENTERED, ENTERED_ANY

use_free_lists(Op)

_READS = Declaration("reads", READ)
_WRITES = Declaration("writes", WRITE)
_OVERWRITES = Declaration("overwrites", OVERWRITE)
_DELETED = Declaration("var", WRITE)


class SelfPushing:
    """The base of callables that push an op when called, and so cannot be an op's function."""


class Pusher(WaitMethods):
    """Each push makes a node, declares its targets, picks its executor, and submits it."""

    def __init__(
        self, scheduler: Scheduler, regions: Regions, router: Router, loops: Loops
    ) -> None:
        WaitMethods.__init__(self, scheduler, regions)
        self._router, self._loops = router, loops
        self._normal = router.normal
        self._pool = router.normal if isinstance(router.normal, ThreadPool) else None
        self._bulks: dict[ThreadState, list[Bulk]] = {}

        # These are set when a feature is first used, so that other programs do not pay for it.
        self._has_groups = self._is_checking = False
        # The hook sees each op before it is linked, and may reroute it or wrap its function.
        self._push_hook: Callable[[OpNode], object] | None = None

    def new_var(self, name: str | None = None, *, carries_failure: bool = True) -> Var:
        """Return a new variable, which messages and traces call `name`.

        If `carries_failure` is false, the variable only orders ops, and never becomes failed.
        """
        name = None if name is None else plain_name(name)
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
        """Run ``fn(op_ctx, *args)`` after the earlier ops that it conflicts with. Return its Op.

        `reads`, `writes` and `overwrites` each take a target or an iterable of targets. An
        overwrite is a write that does not need the old contents, so it clears the target's failure.
        Among ready ops, a higher `priority` goes first. With `no_skip`, the op runs even if an
        input has failed.

        An ``async def`` function runs as a trio task, and occupies no worker.

        A push waits only if ``max_pending`` ops are unfinished. It raises `TypeError` or
        `ValueError` for a bad argument, and `EngineError` if the engine is closed or broken. An
        exception in `fn` is raised by a later wait.
        """
        op = self._new_op("op", fn, args, name)
        if is_train is not False or need_grad is not False or no_skip is not False:
            _set_flags(op.spec, is_train, need_grad, no_skip)
        self._declare(op, reads, writes, overwrites)
        self._place(op, ctx, priority, prop, requests)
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
        """Push an op that finishes when ``op_ctx.async_on_complete()`` is called. Return its Op.

        The op holds its targets until that call, but its worker is free as soon as `fn` returns.
        The arguments and errors are those of `push`, except that `fn` cannot be an ``async def``
        function.
        """
        op = self._new_op("op", fn, args, name)
        if op.spec.is_coroutine:
            raise TypeError("fn is an async function, so use push: it finishes when it returns")
        op.spec.needs_completion = True
        if is_train is not False or need_grad is not False or no_skip is not False:
            _set_flags(op.spec, is_train, need_grad, no_skip)
        self._declare(op, reads, writes, overwrites)
        self._place(op, ctx, priority, prop, requests)
        return self._submit(op)

    def delete_var(self, var: Var, fn: Callable[[OpContext], object] | None = None) -> Op[Any]:
        """Run ``fn(op_ctx)`` after every earlier op that uses `var`, and return that op's Op.

        Any later use of `var` raises `ValueError`.
        """
        if fn is None:
            op = new_node(new_spec(self._scheduler, "delete", "delete_var"))
        else:
            op = self._new_op("delete", fn, (), None)
            self._place(op, HOST, 0, _NORMAL, ())
        _DELETED.add_one(op, self._regions, var)
        if op.targets is not None:
            raise TypeError(f"var must be a Var, not a {type(var).__name__}")
        return self._submit(op)

    def fence(self, *targets: Any, write: bool = False) -> Op[None]:
        """Return an Op that finishes when `wait_for_var` would return for all these targets.

        With `write`, it finishes when `wait_to_write` would return, and with no targets when
        `wait_for_all` would. A fence delays no other op.
        """
        return self._submit(self._new_fence(targets, bool(write)))

    def _new_op(self, kind: Kind, fn: Any, args: tuple[Any, ...], name: str | None) -> OpNode:
        function = fn if type(fn) is _FUNCTION else _innermost_function(fn)
        flags = flags_of_code(code_of_function(function)) if type(function) is _FUNCTION else 0
        if flags & _LAZY_FLAGS:
            raise TypeError("fn must be a plain function: calling this one runs none of it")
        if name is None:
            name = name_of_function(fn) if type(fn) is _FUNCTION else _name_of(fn, function)
        op = self._new_node(kind, plain_name(name), flags & _COROUTINE_FLAG != 0)
        op.set_call(fn, args, copy_of_current_context())
        return op

    def _new_node(self, kind: Kind, name: str, is_coroutine: bool) -> OpNode:
        op = new_node(new_spec(self._scheduler, kind, name))
        op.spec.is_coroutine = is_coroutine
        if self._has_groups or is_coroutine:
            self._join_group(op)
        return op

    def _join_group(self, op: OpNode) -> None:
        group = innermost_group(self._scheduler)
        op.join_group(group)
        if op.spec.is_coroutine:
            op.route(self._loops.executor_for(group), None)

    def _declare(self, op: OpNode, reads: Any, writes: Any, overwrites: Any) -> None:
        if reads is not _NOTHING:
            _READS.add(op, self._regions, reads)
        if writes is not _NOTHING:
            _WRITES.add(op, self._regions, writes)
        if overwrites is not _NOTHING:
            _OVERWRITES.add(op, self._regions, overwrites)

    def _place(self, op: OpNode, ctx: Any, priority: Any, prop: Any, requests: Any) -> None:
        if ctx is None and op.targets is not None:
            ctx = gpu_of_targets(op)
        is_host = ctx is _HOST or (ctx is None and (not _ENTERED_ANY or value_of(_ENTERED) is None))
        ctx = op.spec.ctx = _HOST if is_host else as_context(ctx)
        if ctx is _HOST and prop is _NORMAL and not op.spec.is_coroutine:
            op.route(self._normal, None)
        elif isinstance(prop, FnProperty):
            self._router.place(op, ctx, prop)
        else:
            raise TypeError(f"prop must be a FnProperty, not {prop!r}")
        if priority is not _ZERO:
            op.spec.priority = _check_priority(priority)
        if requests is not _NOTHING:
            pool = self._router.resource_pool(ctx)
            op.run_state().resources = tuple([Resource(one, pool) for one in _listed(requests)])

    def _submit(self, op: OpNode) -> Op[Any]:
        thread = this_thread()
        note_push_site(op.spec, thread)
        sink = None if self._find_sink is None else self._find_sink(self._scheduler)
        if self._bulks and thread in self._bulks and op.spec.is_op:
            bulk = self._bulks[thread][-1]
            if bulk.size and bulk.opened_in is thread.op:
                op.join_bulk(bulk.new_slot())
        handle: Op[Any] = attach_handle(op)
        try:
            if sink is not None:
                sink.accept(op, thread)
                return handle
            require_stack()
            if op.call is not None and op.call.args:
                _refuse_params(op.call.args)
            if self._push_hook is not None and op.call is not None:
                self._push_hook(op)
            while not self._scheduler.accept(op, thread):
                wait_for_room(self._scheduler)
            self._yield_gil(thread)
            return handle
        finally:
            if op.seq < 0 and thread.lock is None and not op.phase.is_captured:
                op.discard()
            del handle  # An op that ran inside the push has this frame in its traceback.

    def _yield_gil(self, thread: ThreadState) -> None:
        """Let the workers have the GIL, which they would otherwise get only after 5 ms."""
        if self._scheduler.counters.pushes_since_start >= _BURST and thread.lock is None:
            self._scheduler.counters.pushes_since_start = 0
            if self._pool is not None:
                self._pool.let_catch_up(thread)


def attach_handle(op: OpNode) -> Any:
    handle: Outcome = _OP.__new__(_OP)
    op.attach(handle)
    return handle


def _refuse_params(args: tuple[Any, ...]) -> None:
    for value in args:
        if type(value) is _PARAM:
            raise value.misuse_error()


def _set_flags(spec: OpSpec, is_train: object, need_grad: object, no_skip: object) -> None:
    spec.is_train, spec.need_grad, spec.no_skip = bool(is_train), bool(need_grad), bool(no_skip)


def _innermost_function(fn: Any) -> Any:
    if not callable(fn):
        raise TypeError(f"fn must be callable, not {fn!r}; write push(f, x), not push(f(x))")
    if isinstance(fn, SelfPushing):
        raise TypeError(f"fn is {fn!r}, which pushes itself: just call it")
    while isinstance(fn, (MethodType, partial)):
        fn = fn.func if isinstance(fn, partial) else fn.__func__
    call = type(fn).__call__
    return call if type(call) is FunctionType and not hasattr(fn, "__name__") else fn


def _name_of(fn: object, function: object) -> str:
    name = getattr(function, "__name__", None)
    return name if type(name) is str and name != "__call__" else type(fn).__name__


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
