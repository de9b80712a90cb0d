"""Sets up the process that runs the script, and overrides the settings of its engines."""

from __future__ import annotations

import threading
import time
import weakref
from typing import TYPE_CHECKING

import attrs

from ..runtime.zeroed import zero_new_arrays
from .digests import combine
from .log import SERIAL, Log
from .orders import OrderedExecutor
from .prints import record_prints
from .recorder import Recorder

if TYPE_CHECKING:
    from ..core.scheduler import Scheduler
    from ..settings import Settings

_POLL_SECONDS = 0.02


class Session:
    def __init__(self, path: str, seed: int, patience: float) -> None:
        """`patience` is how many seconds the script may leave ops waiting and push nothing."""
        self._seed, self._patience = seed, patience
        self._log = Log(path)
        self.recorder = Recorder(self._log)
        self._executors: list[weakref.ref[OrderedExecutor]] = []
        zero_new_arrays()
        record_prints(self.recorder)
        if seed != SERIAL:
            threading.Thread(target=self._end_stalls, name="depengine-verify", daemon=True).start()

    def override(self, settings: Settings, has_seed: bool) -> Settings:
        """Return the settings that an engine has in this run.

        Check mode is off, since it would fail an op at a race that the comparison can explain
        better.
        """
        seed = settings.seed if has_seed else combine(self.recorder.new_key("engine")) % 2**63
        mode = "serial" if self._seed == SERIAL else "shuffle"
        return attrs.evolve(settings, mode=mode, seed=seed, check=False)

    def make_shuffle(self, scheduler: Scheduler, seed: int) -> OrderedExecutor:
        """Use the run's seed for the order. The engine's `seed` is the same in every run."""
        executor = OrderedExecutor(scheduler, self._seed)
        self._executors.append(weakref.ref(executor, self._executors.remove))
        return executor

    def _end_stalls(self) -> None:
        """Run the ready ops whenever the script has been idle for too long.

        Ops otherwise run only during a wait, so a script that polls or waits for an event would
        hang.
        """
        seen, since = -1, 0.0
        while True:
            time.sleep(_POLL_SECONDS)
            if seen != self.recorder.activity or self.recorder.is_running_inline():
                seen, since = self.recorder.activity, time.monotonic()
            elif time.monotonic() - since >= self._patience and self._run_ready_ops():
                self._patience = _POLL_SECONDS  # The script will probably do the same again.

    def _run_ready_ops(self) -> bool:
        executors = [one for ref in list(self._executors) if (one := ref()) and one.has_ready()]
        for executor in executors:
            self._log.write("stall")
            executor._drain()
        return bool(executors)
