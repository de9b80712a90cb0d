"""Decides which runs to make, and gives the verdict."""

from __future__ import annotations

import argparse
import math
import shlex
import signal
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from ...engine.verify.log import SERIAL
from ..trace.text import printable
from .comparing import Comparison, Difference, compare
from .messages import cause_and_fix, describe
from .progress import showing
from .records import Table
from .running import Runner

if TYPE_CHECKING:
    from collections.abc import Sequence

    from .records import Run

_AGREE, _DIFFER, _CANNOT_JUDGE = 0, 1, 2
_ORDERS = 5
_CONFIRMATIONS = 2  # Both runs are repeated this often, so that chance is not called a race.
_MOST_LINES = 5
_CHANCE = (
    "Something other than the order varies, such as an unseeded random generator, a time or an "
    "id(). Seed it, or keep it out of the arguments and results of ops."
)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.description = (
        "Finds races by comparing serial runs of a script with runs in other legal orders. The "
        "script runs several times, side effects included. The exit status is 0 if all runs "
        "agree, 1 if they differ, and 2 if they cannot be judged."
    )
    add = parser.add_argument
    add("--orders", type=_count, default=_ORDERS, metavar="N", help=f"by default {_ORDERS}")
    add("--seed", type=_count, metavar="N", help="try only the order with this seed")
    add("--timeout", type=_seconds, metavar="SECONDS", help="for each run")
    add("script", type=Path)
    add("arguments", nargs=argparse.REMAINDER, help="for the script").required = False
    parser.set_defaults(command=verify)


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 up, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a positive number, not {text!r}")


def verify(
    script: Path, arguments: list[str], orders: int, seed: int | None, timeout: float | None
) -> int:
    """Run the script in several orders, print the verdict, and return the exit status."""
    script.open("rb").close()
    command = [str(script), *arguments]
    # The script is in another process group, so this process must survive a signal to stop it.
    previous = {
        number: signal.signal(number, lambda number, frame: sys.exit(128 + number))
        for number in (signal.SIGTERM, signal.SIGHUP)
    }
    try:
        with tempfile.TemporaryDirectory(prefix="depengine-verify-") as folder:
            seeds = range(1, orders + 1) if seed is None else [seed]
            return Verification(Runner(command, Path(folder), timeout), command, seeds).judge()
    except CannotJudge as reason:
        _say(f"Cannot judge: {reason.args[0]}", *reason.args[1:])
        return _CANNOT_JUDGE
    except KeyboardInterrupt:
        print("depengine: interrupted", file=sys.stderr)
        return 128 + signal.SIGINT
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class CannotJudge(Exception):
    """The runs allow no verdict. The exception's arguments are the lines to print."""


class Verification:
    def __init__(self, runner: Runner, command: list[str], seeds: Sequence[int]) -> None:
        self._runner, self._command, self._seeds = runner, command, seeds
        self._ops: int | None = None

    def judge(self) -> int:
        serial = self._serial = self._run_serially("Serial run 1 of 2")
        self._ops = serial.count_ops()
        if not self._ops:
            raise CannotJudge("the script ran no op in its own process.")
        self._repeat = self._run_serially("Serial run 2 of 2")
        self._require_same(self._repeat)
        self._repeat.pushes = self._repeat.ends = Table()  # Only its prints are needed now.
        excused, other_text, has_stalled = 0, set[str](), False
        for place, seed in enumerate(self._seeds, 1):
            run = self._run(seed, f"Order {place} of {len(self._seeds)}")
            comparison = compare(serial, run, self._repeat)
            if comparison.difference is not None:
                return self._report(comparison.difference, comparison, seed)
            if run.problem:
                raise CannotJudge(
                    f"the script {run.problem} with seed {seed}, though no op differs.",
                    *[f"  {line}" for line in run.stderr],
                    "It succeeds in serial mode, so the host may use data without de.wait().",
                    self._how_to_repeat(seed),
                )
            excused = max(excused, comparison.excused)
            other_text |= comparison.other_text
            has_stalled |= run.has_stalled
            run.path.unlink()
        _say(f"All runs agree: compared {self._ops:,} op(s) in {len(self._seeds)} order(s).")
        if excused:
            _say(
                f"Note: {excused:,} op(s) could not be compared, since they were cancelled or were "
                "pushed in an order that may vary."
            )
        if has_stalled:
            _say("Note: the script waited in a way that runs no ops, so some were run early.")
        for line in sorted(other_text)[:_MOST_LINES]:
            _say(
                f"Note: {line} printed other text in another order. That is harmless for a time. "
                "For data, a de.wait() is missing."
            )
        return _AGREE

    def _report(self, difference: Difference, comparison: Comparison, seed: int) -> int:
        if comparison.is_in_doubt:
            raise CannotJudge(
                "an op differs, but so do earlier ops that were cancelled or were pushed in an "
                "order that may vary.",
                describe(difference),
                self._how_to_repeat(seed),
            )
        for turn in range(1, _CONFIRMATIONS + 1):
            title = f"Confirming a difference, {turn} of {_CONFIRMATIONS}"
            again = compare(self._serial, self._run(seed, title), self._repeat).difference
            serial = self._run_serially(f"{title}, serially")
            self._require_same(serial)
            is_text_stable = (
                difference.site.line not in compare(self._serial, serial, self._repeat).other_text
            )
            if again != difference or not is_text_stable:
                raise CannotJudge("a difference did not repeat.", describe(difference), _CHANCE)
        cause, fix = cause_and_fix(self._serial, difference)
        _say(
            f"The result depends on the order. {describe(difference)}",
            f"Likely cause: {cause}.",
            f"Fix: {fix}.",
            self._how_to_repeat(seed),
        )
        return _DIFFER

    def _require_same(self, serial: Run) -> None:
        difference = compare(self._serial, serial, None).difference
        if difference is not None:
            raise CannotJudge("two serial runs differ.", describe(difference), _CHANCE)

    def _run_serially(self, title: str) -> Run:
        run = self._run(SERIAL, title)
        if run.problem:
            lines = [f"  {line}" for line in run.stderr]
            raise CannotJudge(f"the script {run.problem} in serial mode.", *lines)
        return run

    def _run(self, seed: int, title: str) -> Run:
        with showing(title, self._ops) as update:
            return self._runner.run(seed, update)

    def _how_to_repeat(self, seed: int) -> str:
        return f"To repeat it: depengine verify --seed {seed} {shlex.join(self._command)}"


def _say(*lines: str) -> None:
    for line in lines:
        print(printable(line))
