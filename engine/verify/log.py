"""The file through which a run tells the command what happened. Each line is a JSON list.

- ``["site", site, name, line, has_polling]`` comes before the first use of that site.
- ``["push", key, lineage, site, pusher]``: an op was pushed. `pusher` numbers its thread or task.
- ``["end", key, digest, parts]``: the op has run. `digest` covers its parts.
- ``["print", key, digest, site, text, variables]``: the script wrote to its standard output.
- ``["stall"]``: ops were run although the script had not waited for them.
"""

from __future__ import annotations

import enum
import json
import os

SERIAL = 0  # As a seed, this stands for serial mode.
UNORDERED = -1  # As a pusher, this stands for a callback, whose timing depends on the order.


class Role(enum.IntEnum):
    """What an op has declared about a part of its arguments."""

    READ = 0
    UPDATED = 1
    OVERWRITTEN = 2
    INNER_READ = 3  # It is inside an object, of which the op may use only some parts.
    INNER_WRITTEN = 4
    UNDECLARED = 5  # Other ops may use it in any order.
    RESULT = 6
    GLOBAL = 7  # It is never compared, and only shows which op changes it.


class Log:
    def __init__(self, path: str) -> None:
        self._file = os.open(path, os.O_WRONLY | os.O_APPEND)
        self._process = os.getpid()

    def write(self, *record: object) -> None:
        """Append a line. One unbuffered write needs no lock, and no fork or crash can spoil it."""
        if os.getpid() == self._process:
            os.write(self._file, f"{json.dumps(record)}\n".encode())
