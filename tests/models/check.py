"""Checks every model with spin, and then that each fails without any one of its wake-ups.

`make test-models` runs this. Its arguments, if any, name the models to check.
"""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parent
MODELS = sorted(FOLDER.glob("*.pml"))
TIMEOUT = 600

# The monitor reads every thread's state, so partial order reduction would gain nothing.
COMPILE = ["cc", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", "-DMEMLIM=2048", "-o", "pan", "pan.c"]
# Threads may rest for ever, so -E turns off spin's own test for deadlocks in favour of the monitor.
SEARCH = ["./pan", "-E", "-n", "-m2000000", "-w21"]


@dataclass(frozen=True)
class Check:
    model: Path
    text: str
    scenario: str
    removed: str = ""  # This describes the wake-up that the text lacks.


def scenarios_of(text: str) -> list[str]:
    return re.findall(r"^ \* Scenario (\w+):", text, re.MULTILINE)


def checks_of(model: Path) -> Iterator[Check]:
    """Yield each scenario of the whole model, and then the model without each of its wake-ups."""
    text = model.read_text()
    scenarios = scenarios_of(text) or [""]
    for scenario in scenarios:
        yield Check(model, text, scenario)
    for wake in re.finditer(r"\bWAKE\s*\(", text):
        end = closing_bracket(text, wake.end())
        hint = re.match(r".*/\* Needed in ([\w, ]+)\.", text[end:])
        line = text.count("\n", 0, end) + 1
        without = text[: wake.end()] + "skip" + text[end:]
        for scenario in hint[1].split(", ") if hint else scenarios[:1]:
            yield Check(model, without, scenario, f"line {line}, {text[wake.end() : end]}")


def closing_bracket(text: str, start: int) -> int:
    depth = 1
    for place in range(start, len(text)):
        depth += {"(": 1, ")": -1}.get(text[place], 0)
        if not depth:
            return place
    raise ValueError("a WAKE has no closing bracket")


def search(check: Check) -> str:
    """Build and run the verifier, and return what it prints."""
    switches = [f"-D{name}={int(name == check.scenario)}" for name in scenarios_of(check.text)]
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(FOLDER / "common.h", folder)
        Path(folder, check.model.name).write_text(check.text)
        for command in (["spin", *switches, "-a", check.model.name], COMPILE, SEARCH):
            result = subprocess.run(
                command, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT
            )
            if result.returncode:
                raise RuntimeError(f"{check.model.name}: {result.stdout}{result.stderr}")
    return result.stdout


def has_counterexample(output: str) -> bool:
    return bool(re.search(r"^pan:1: assertion violated (?!- invalid array)", output, re.MULTILINE))


def is_exhaustive_and_clean(output: str) -> bool:
    """The verifier reports no errors even if it has run out of depth or memory."""
    is_cut_short = re.search("too small|not completed|out of memory|MEMLIM", output)
    return "Full statespace search" in output and "errors: 0" in output and not is_cut_short


def run(check: Check) -> tuple[bool, str]:
    output = search(check)
    name = f"{check.model.name} {check.scenario}".strip()
    if check.removed:
        if has_counterexample(output):
            return True, f"{name} fails without {check.removed}"
        return False, f"FAILED: {name} has no counterexample without {check.removed}\n{output}"
    if is_exhaustive_and_clean(output):
        states = re.findall(r"(\S+) states, stored", output)[-1]
        return True, f"{name} holds in all {float(states):,.0f} states"
    return False, f"FAILED: {name}\n{output}"


def main(names: list[str]) -> None:
    if not shutil.which("spin"):
        sys.exit("spin is not installed; on Debian, run: apt-get install spin")
    models = [FOLDER / f"{name}.pml" for name in names] or MODELS
    checks = [check for model in models for check in checks_of(model)]
    failures = 0
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
        for has_passed, report in pool.map(run, checks):
            print(report, flush=True)
            failures += not has_passed
    if failures:
        sys.exit(f"{failures} of {len(checks)} checks failed")
    print(f"all {len(checks)} checks passed")


if __name__ == "__main__":
    main(sys.argv[1:])
