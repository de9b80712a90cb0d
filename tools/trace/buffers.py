"""Works out a program's dependencies as they would be if some variables had a second buffer."""

from __future__ import annotations

import numpy
from numpy import asarray, concatenate

from .costs import Array
from .model import Edges
from .variables import without_slice


def with_second_buffer(edges: Edges, kept: Array, names: set[str]) -> tuple[Array, Array]:
    """Return the sources and targets of the edges, if each variable in `names` had two buffers.

    A write then follows the readers of the write before last, instead of the latest readers. It
    still follows the last write, whose result it may need. `kept` has the numbers of the edges to
    start from. A name stands for all the slices of its variable.
    """
    columns = edges.source, edges.target, edges.reason, edges.variable
    source, target, reason, variable = (asarray(column)[kept] for column in columns)
    variable = variable.astype(numpy.int64) << 32
    hazards = asarray([hazard * (without_slice(name) in names) for hazard, name in edges.reasons])
    is_war, is_raw = (hazards == "WAR")[reason], (hazards == "RAW")[reason]
    readers, writers = source[is_war], target[is_war]

    # A key has a variable's number in its upper 32 bits, and an op's id in its lower 32 bits.
    keys = variable[is_war] | writers
    writes = numpy.unique(keys)
    following = numpy.append(writes, -1)[writes.searchsorted(keys, "right")]
    has_next = following >> 32 == keys >> 32

    reads = variable[is_raw] | target[is_raw]
    order = reads.argsort()
    wanted = variable[is_war] | readers
    found = reads[order].searchsorted(wanted)
    has_last = numpy.append(reads[order], -1)[found] == wanted

    sources = [source[~is_war], readers[has_next], source[is_raw][order[found[has_last]]]]
    targets = [target[~is_war], following[has_next] & 0xFFFFFFFF, writers[has_last]]
    return concatenate(sources), concatenate(targets)
