"""Equal values have equal digests, and other values do not."""

import collections
import datetime
import enum
import pathlib
import random
import types

import numpy as np
import pytest

from depengine.engine.verify.digests import Digester

Colour = enum.Enum("Colour", ["A", "B"])
Pair = collections.namedtuple("Pair", ["x", "y"])


class Secretive:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value

    def __getattr__(self, name):
        pytest.fail(f"{name} was looked up")

    @property
    def __class__(self):
        pytest.fail("a property was run")


def digest(value):
    return Digester().digest(value)


def nested(value):
    for _ in range(20_000):
        value = [value, value]  # As a tree, this would be far too large.
    return value


def cycle(value):
    node = types.SimpleNamespace(value=value)
    node.next = [node]
    return node


def large_view(value):
    array = np.zeros((1200, 600))
    array[-2, -1] = value
    return array[::2].T


MAKERS = {
    "negative": lambda n: -1 - n,
    "text": str,
    "bytes": lambda n: bytes([n]),
    "bytearray": lambda n: bytearray([n]),
    "scalar": np.float32,
    "long double": lambda n: np.array([1, n], np.longdouble).cumsum() / 3,
    "times": lambda n: np.array([n], "M8[s]"),
    "strings": lambda n: np.array([str(n) * 50], "T"),
    "objects": lambda n: np.array([{"n": n}]),
    "mask": lambda n: np.ma.array([1], mask=[n]),
    "broadcast": lambda n: np.broadcast_to(n, (10**6, 10**6)),
    "large view": large_view,
    "slice": slice,
    "enum": lambda n: Colour(n + 1),
    "date": datetime.timedelta,
    "path": lambda n: pathlib.Path(str(n)),
    "named tuple": lambda n: Pair(n, 0),
    "order": lambda n: [str(n), str(1 - n)],
    "dict": lambda n: collections.OrderedDict(a=n, b=1 - n),
    "set": lambda n: {Secretive(n), Secretive(2), Secretive(3)},
    "generator": np.random.default_rng,
    "random": random.Random,
    "nested": nested,
    "cycle": cycle,
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_digest_follows_the_value(name):
    first, same, other = (digest(MAKERS[name](n)) for n in (0, 0, 1))
    assert first == same != other


def test_a_tensors_digest_follows_its_values():
    torch = pytest.importorskip("torch")
    for dtype in (torch.float32, torch.bfloat16):
        tensors = [torch.tensor([n], dtype=dtype, requires_grad=True) for n in (0, 0, 1)]
        first, same, other = map(digest, tensors)
        assert first == same != other


def test_padding_is_left_out():
    dtype = np.dtype([("flag", "u1"), ("x", "f8")], align=True)
    records = [np.full(32, byte, np.uint8).view(dtype) for byte in (0, 255)]
    for one in records:
        one["flag"], one["x"] = 1, np.nan
    assert digest(records[0]) == digest(records[1])
