"""Writes small scripts, and verifies them."""

import sys
import textwrap

from tests.support import run

COMMAND = [sys.executable, "-m", "depengine", "verify"]
PRELUDE = """\
import dataclasses, os, sys, threading, time
import numpy as np
import depengine as de

@de.task
def fill(x: de.Out, value):
    x[...] = value

@de.task
def add(x: de.InOut, value):
    x += value

@de.task
def total(x):
    return float(np.sum(x))

class Box:
    def __init__(self, **attributes):
        vars(self).update(attributes)

a, b = np.zeros(4), np.zeros(4)
engine = de.current_engine()
"""


def write(folder, source):
    path = folder / "script.py"
    path.write_text(PRELUDE + textwrap.dedent(source), "utf-8")
    return path


def line_of(path, comment):
    lines = path.read_text("utf-8").splitlines()
    (number,) = [n for n, line in enumerate(lines, 1) if line.endswith(f"# {comment}")]
    return f"{path}:{number}"


def verify(path, status, *options, arguments=(), **settings):
    return run([*COMMAND, *options, str(path), *arguments], status, **settings).stdout
