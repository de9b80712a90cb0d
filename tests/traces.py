"""Reads the trace files that tests record."""

import gzip
import json


def _refuse(constant):
    raise ValueError(f"{constant} is not strict JSON")


def load(path):
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return json.loads(data.decode("ascii"), parse_constant=_refuse)


def events(path, **wanted):
    return [event for event in load(path)["traceEvents"] if wanted.items() <= event.items()]


def ops(path):
    """By name."""
    return {event["name"]: event for event in events(path, cat="op")}


def edges(path):
    """Each is two ops' names, with the hazard and the variable's name."""
    found = events(path, cat="op")
    names = {event["args"]["id"]: event["name"] for event in found}
    return {
        (names[source], event["name"], hazard, variable)
        for event in found
        for source, hazard, variable, _ in event["args"]["after"]
    }


def track_names(path):
    return {event["tid"]: event["args"]["name"] for event in events(path, name="thread_name")}
