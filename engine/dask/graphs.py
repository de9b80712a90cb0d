"""Reads a Dask graph: which tasks the wanted keys need, and in what order."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any

from dask.local import get_sync
from dask.order import order
from dask.task_spec import DataNode, GraphNode
from dask.utils import key_split

Key = Any
Nodes = dict[Key, Any]  # The values are Dask's graph nodes.


def to_nodes(dsk: Any) -> Nodes:
    """Turn an expression, or a graph that may have tuples as tasks, into a new dict of nodes."""
    if not isinstance(dsk, Mapping) and not hasattr(dsk, "__dask_graph__"):
        raise TypeError(f"dsk must be a Dask graph or expression, not {type(dsk).__name__}")
    nodes: Nodes = {}

    def take(converted: Nodes) -> None:
        nodes.update(converted)
        converted.clear()

    # Dask's converter is private, but a start callback is given its output and may change that.
    get_sync(dsk, [], callbacks=[(take, None, None, None, None)], cache={})
    return nodes


def needed_nodes(nodes: Nodes, wanted: Iterable[Key], known: Mapping[Key, Any]) -> Nodes:
    """Return the nodes that the `wanted` keys need. `known` may have values that `nodes` lacks."""
    needed: Nodes = {}
    stack = list(wanted)
    while stack:
        key = stack.pop()
        if key in needed:
            continue
        if key in nodes:
            node = nodes[key]
        elif key in known:
            node = DataNode(key, known[key])
        else:
            raise _missing_key_error(key, needed)
        # A start callback may have put a bare value in place of a task, as Dask's cache does.
        node = needed[key] = node if isinstance(node, GraphNode) else DataNode(key, node)
        stack += node.dependencies
    return needed


def _missing_key_error(key: Key, nodes: Nodes) -> Exception:
    """Return an error of the type that Dask's own schedulers raise for a missing key."""
    for user, node in nodes.items():
        if key in node.dependencies:
            return ValueError(
                f"Missing dependency: {user!r} needs {key!r}, which is not in the graph"
            )
    return KeyError(key)


def data_of(nodes: Nodes) -> dict[Key, Any]:
    """Return the values that are stored in the graph itself, and so need no task."""
    return {key: node() for key, node in nodes.items() if isinstance(node, DataNode)}


def ordered_tasks(nodes: Nodes, data: Container[Key]) -> list[Key]:
    """Return the tasks in Dask's order, which respects dependencies and frees values early."""
    places = order(nodes)
    return sorted([key for key in nodes if key not in data], key=places.__getitem__)


def op_name(key: Key) -> str:
    """Return the key without its hash and chunk index, so that similar tasks share a name."""
    return str(key_split(key[0] if type(key) is tuple and key else key))
