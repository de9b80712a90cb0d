"""Wraps the function of each op, and logs its push and its end.

An op's *key* names it in every run. The key is made from the key of the op that pushed it, the push
site, and the number of earlier pushes by the same op or host from that site.

An op's *lineage* is a digest of the keys of all the ops that wrote its data before it. Where
several threads or ops push, a lineage may legally differ between runs, and then so may the op's
values.
"""

from __future__ import annotations

import threading
import weakref
from collections import defaultdict
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

from ...ctx.cuda.capture import is_capturing
from ..aio.wakers import current_task
from ..arrays.contents import is_op
from ..arrays.region_set import claims_of_op
from ..core.push_site import note_push_site
from ..core.spec import OpSpec, new_spec
from ..core.thread_state import this_thread
from .arguments import Arguments, Target
from .digests import combine, digest_of_text
from .log import UNORDERED, Log, Role

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ..core.node import OpNode
    from ..replay.plan import Step

_POLLING = frozenset(["done", "state", "stats", "cancel_requested"])


class Pushes:
    """Counts the pushes that the host or one op has made from each site."""

    def __init__(self, key: int, lineage: int) -> None:
        self.key, self.lineage = key, lineage
        self.counts: defaultdict[int, Iterator[int]] = defaultdict(count)

    def next_key(self, site: int) -> int:
        return combine(self.key, site, next(self.counts[site]))


class Recorder:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.activity = 0  # It grows with every push, start and end.
        self._events = 0  # It grows with every start and end.
        self._host = Pushes(0, 0)
        self._running: dict[OpNode, Pushes] = {}
        self._sites: dict[tuple[object, ...], tuple[int, object, object]] = {}
        self._lineages: dict[int, int] = {}  # This maps an object's id to its writer's lineage.
        self._watched: dict[int, object] = {}
        self._pushers: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self._numbers = count(1)

    def is_running_inline(self) -> bool:
        return any(not op.spec.is_coroutine for op in list(self._running))

    def parent(self) -> Pushes:
        op = this_thread().op
        return self._host if op is None else self._running.get(op, self._host)

    def new_key(self, name: str) -> int:
        return self.parent().next_key(hash(name))

    def site(self, spec: OpSpec, launch: OpSpec | None = None) -> int:
        """Return the digest of a push site, including the line that launched its graph, if any."""
        code = spec.code
        key = spec.name, id(code), spec.lasti, launch and (id(launch.code), launch.lasti)
        if key not in self._sites:
            line = f"{spec.site()}" + (f" and launched at {launch.site()}" if launch else "")
            site = combine(hash(spec.name), digest_of_text(line), spec.lasti)
            self._sites[key] = site, code, launch  # These keep the ids from being reused.
            has_polling = code is not None and not _POLLING.isdisjoint(code.co_names)
            self.log.write("site", site, spec.name, line, has_polling)
        return self._sites[key][0]

    def wrap_op(self, op: OpNode) -> None:
        """Log a push and wrap the op's function. The pusher calls this for each op."""
        call, spec, thread = op.call, op.spec, this_thread()
        if call is None or not spec.is_op:
            return
        here = new_spec(None, "op", "")
        note_push_site(here, thread)
        is_replay = (here.code, here.lasti) != (spec.code, spec.lasti)
        site = self.site(spec, here if is_replay else None)
        parent = self.parent()
        key = parent.next_key(site)
        own = Pushes(key, self._lineage(op, key, parent))
        self.activity += 1
        self.log.write("push", key, own.lineage, site, self._pusher(parent))
        # The targets of a compiled graph are recorded with its steps, and not with its launch.
        is_launch = op.job is not None and spec.name == "launch"
        targets = [] if is_launch else _targets([(one, one.holder) for one in claims_of_op(op)])
        fn = self._call_async if spec.is_coroutine else self._call
        op.set_call(partial(fn, own, call.fn, targets, op.kept), call.args, call.context_vars)

    def wrap_step(self, step: Step) -> Callable[..., Any]:
        """Wrap the function of a step of a compiled graph.

        The steps of one site may run in any order, so each is numbered now, as it is compiled.
        """
        return partial(self._call_step, step, self.new_key("step"), _targets(step.claims))

    def _call_step(
        self, step: Step, number: int, targets: list[Target], op_ctx: object, *args: Any
    ) -> Any:
        launch, op = self.parent(), this_thread().op
        site = self.site(step.model.spec, op.spec if op is not None else None)
        own = Pushes(launch.next_key(number), launch.lineage)
        self.log.write("push", own.key, own.lineage, site, 0)
        return self._call(own, step.fn, targets, step.kept, op_ctx, *args)

    def _pusher(self, parent: Pushes) -> int:
        """Number the thread or task that pushes. A plain op gets 0, as it pushes in one order."""
        thread = this_thread()
        if thread.lock is not None or (thread.in_callback and parent is self._host):
            return UNORDERED
        if parent is not self._host and not (thread.op and thread.op.spec.is_coroutine):
            return 0
        pusher = current_task() or threading.current_thread()
        if pusher not in self._pushers:
            self._pushers[pusher] = next(self._numbers)
        return self._pushers[pusher]

    def _lineage(self, op: OpNode, key: int, parent: Pushes) -> int:
        used = [(claim.anchor(), claim.mode.writes) for claim in claims_of_op(op)]
        used += [(use.var, use.mode.writes) for use in op.all_uses() if not use.var.is_result]
        used += [(kept, False) for kept in op.kept or () if is_op(kept)]
        earlier = {self._lineages.get(id(thing), 0) for thing, _ in used}
        lineage = combine(key, parent.lineage, *sorted(earlier - {0}))
        for thing, writes in [*used, (op.outcome, op.outcome is not None)]:
            if writes:
                if id(thing) not in self._watched:
                    with suppress(TypeError):  # Then a later object may inherit the lineage.
                        forget = partial(self._forget, id(thing))
                        self._watched[id(thing)] = weakref.ref(thing, forget)
                self._lineages[id(thing)] = lineage
        return lineage

    def _forget(self, address: int, reference: object) -> None:
        self._watched.pop(address, None)
        self._lineages.pop(address, None)

    def _call(
        self, own: Pushes, fn: Any, targets: list[Target], kept: Any, op_ctx: object, *args: Any
    ) -> Any:
        with _Run(self, own, Arguments(fn, args, targets, kept)) as run:
            try:
                run.result = fn(op_ctx, *args)
            finally:
                _wait_for_stream(op_ctx)
        return run.result

    async def _call_async(
        self, own: Pushes, fn: Any, targets: list[Target], kept: Any, op_ctx: object, *args: Any
    ) -> Any:
        with _Run(self, own, Arguments(fn, args, targets, kept)) as run:
            run.result = await fn(op_ctx, *args)
        return run.result


class _Run:
    """One call of an op's function."""

    def __init__(self, recorder: Recorder, own: Pushes, arguments: Arguments) -> None:
        op = this_thread().op
        assert op is not None
        self._recorder, self._own, self._arguments, self._op = recorder, own, arguments, op
        self.result: Any = None

    def __enter__(self) -> _Run:
        recorder = self._recorder
        self._outer = recorder._running.get(self._op)  # A step runs inside its launch.
        recorder._running[self._op] = self._own
        recorder.activity += 1
        self._events = recorder._events = recorder._events + 1
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: object) -> None:
        recorder, op, arguments = self._recorder, self._op, self._arguments
        # A cancelled op may stop anywhere, so it is logged as one that never ran.
        if not (op.run is not None and op.run.cancel_requested):
            has_ended = not op.spec.needs_completion
            parts = arguments.parts(recorder._events == self._events, has_ended)
            if kind is not None:
                parts.append([f"raised {kind.__name__}", Role.RESULT, 0, 1])
            elif has_ended:
                parts.append(["result", Role.RESULT, 0, arguments.digest_result(self.result)])
            recorder.log.write("end", self._own.key, hash(repr(parts)), parts)
        recorder.activity += 1
        recorder._events += 1
        if self._outer is None:
            del recorder._running[op]
        else:
            recorder._running[op] = self._outer


def _wait_for_stream(op_ctx: Any) -> None:
    """A download may still be writing to a host array that is about to be digested."""
    if (stream := op_ctx.get_stream()) is not None and not is_capturing(stream):
        stream.synchronize()


def _targets(claims: list[tuple[Any, object]]) -> list[Target]:
    return [(claim.argument, holder, claim.mode) for claim, holder in claims]
