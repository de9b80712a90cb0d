"""Traces with chosen times, so that every figure has a known answer."""

import json

from depengine.tools.trace.analysis import Analysis
from depengine.tools.trace.reading import read_trace
from depengine.tools.trace.summary import summarise

PUSHER, WORKER = 1, 2


class Run:
    """Ops run one after another on one track, and the pusher takes no time unless told to."""

    def __init__(self, workers=2, blas_threads=1, cpus=8):
        engine = {"mode": "threaded", "workers": workers, "blas_threads": blas_threads}
        self.header = {"format": "depengine", "version": 1, "cpus": cpus, "engines": [engine]}
        self._events = []
        self._count = self._pusher_time = self._worker_time = 0
        self._writers, self._readers = {}, {}

    def op(self, name, length, reads="", writes="", start=None, track=WORKER, **args):
        """Each letter is a variable. An argument that is None is left out of the file."""
        after = [[self._writers[x], "RAW", x, ord(x)] for x in reads if x in self._writers]
        for x in writes:
            if readers := self._readers.pop(x, None):
                after += [[reader, "WAR", x, ord(x)] for reader in readers]
            elif x in self._writers:
                after.append([self._writers[x], "WAW", x, ord(x)])
            self._writers[x] = self._count
        for x in reads:
            self._readers.setdefault(x, []).append(self._count)
        if start is None:
            start = max(self._worker_time, self._pusher_time)
        facts = {"id": self._count, "state": "done", "ctx": "cpu(0)", "lane": "worker"}
        times = {"push": self._pusher_time, "ready": start, "cpu": length}
        args = {**facts, **times, "site": f"{name}.py:1", "after": after, **args}
        args = {key: value for key, value in args.items() if value is not None}
        self._add("op", name, track, start, length, args)
        self._count, self._worker_time = self._count + 1, max(self._worker_time, start + length)

    def think(self, length):
        self._pusher_time += length

    def wait(self):
        length = self._worker_time - self._pusher_time
        self._add("wait", "wait", PUSHER, self._pusher_time, length, {"for": "all"})
        self._pusher_time = self._worker_time

    def _add(self, category, name, track, start, length, args):
        place = {"ph": "X", "pid": 1, "tid": track, "ts": start, "dur": length}
        args = {"engine": 0, "thread": PUSHER, **args}
        self._events.append({**place, "cat": category, "name": name, "args": args})

    def save(self, path):
        path.write_text(json.dumps({"otherData": self.header, "traceEvents": self._events}))
        return path


def summary_of(path):
    return summarise(Analysis(read_trace(path)))
