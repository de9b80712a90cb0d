"""Numbers a trace's tracks and names them from its metadata events."""

from __future__ import annotations

from collections import Counter

from .fields import Event, text_of, with_integers
from .model import Numbering


class Tracks:
    def __init__(self, numbers: Numbering) -> None:
        self._numbers = numbers
        self._known: dict[object, int] = {}  # Its keys are the ids as the file spells them.
        self._threads: dict[int, str] = {}
        self._processes: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def of(self, event: Event) -> int:
        return self.number(event.get("pid"), event.get("tid"))

    def number(self, process: object, thread: object) -> int:
        track = self._known.get((process, thread))
        if track is None:
            key = tuple(map(str, with_integers([process, thread])))
            track = self._known[process, thread] = self._numbers[key]
        return track

    def add_metadata(self, event: Event) -> None:
        what, process = event.get("name"), text_of(event.get("pid"))
        if what == "thread_name":
            self._threads[self.of(event)] = text_of(event["args"]["name"]).strip()
        elif what == "process_name":
            self._processes[process] = text_of(event["args"]["name"]).strip()
        elif what == "process_labels":
            labels = event["args"]["labels"]
            parts = labels if isinstance(labels, list) else [labels]
            self._labels[process] = ", ".join(map(text_of, parts))

    def process_name(self, process: str) -> str:
        name = self._processes.get(process) or _named_by_id("process", process)
        labels = self._labels.get(process)
        return f"{name} ({labels})" if labels else name

    def process_names(self, processes: set[str]) -> dict[str, str]:
        """Name each process. Processes that would have the same name get their ids added."""
        names = {process: self.process_name(process) for process in processes}
        uses = Counter(names.values())
        return {key: name if uses[name] == 1 else f"{name} [{key}]" for key, name in names.items()}

    def names(self, with_process: bool) -> list[str]:
        processes = self.process_names({process for process, _ in self._numbers})
        return [
            (f"{processes[process]}: " if with_process else "")
            + (self._threads.get(track) or _named_by_id("thread", thread))
            for (process, thread), track in self._numbers.items()
        ]


def _named_by_id(what: str, ident: str) -> str:
    """Name a process or a thread that no metadata event names. A missing id arrives as "None"."""
    if ident.strip() in ("", "None"):
        return f"unnamed {what}"
    return ident if (what, ident) == ("thread", "async") else f"{what} {ident}"
