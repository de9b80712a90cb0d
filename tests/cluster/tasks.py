import os
import time
from pathlib import Path

import depengine as de
from tests.support import TIMEOUT, Boom


@de.task
def add(tile: de.InOut, value):
    tile += value


@de.task
def total(tile):
    return tile.sum()


@de.task
def process(*args):
    return os.getpid()


@de.task
def spoil(tile: de.InOut):
    raise Boom("remote")


@de.task
def stall(tile: de.InOut, folder):
    """Say which process runs it, and wait for a file."""
    Path(folder, f"{os.getpid()}.pid").touch()
    deadline = time.monotonic() + TIMEOUT
    while not Path(folder, "go").exists():
        assert time.monotonic() < deadline
        time.sleep(0.005)
    tile += 1
