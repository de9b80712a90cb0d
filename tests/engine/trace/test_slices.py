import numpy as np
import pytest

import depengine as de
from depengine.tools.trace.variables import argument_of, without_slice
from tests.traces import edges


@de.task
def fill(tile: de.Out):
    tile[...] = 1


def name_of(view, engine, file):
    with engine.trace(file), engine.activate():
        fill(view)
        fill(view)
    ((_, _, _, name),) = edges(file)
    assert (without_slice(name), argument_of(name)) == ("fill(tile)", "tile")
    return name.removeprefix("fill(tile)")


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "index",
    [
        "[0:2, :, :]",
        "[1, 2:4, :]",
        "[:, :, 3]",
        "[1:3, 1:5, 2:7]",
        "[0:3:2, :, 1:8:3]",
        "[3, 5, 7]",
    ],
)
def test_a_view_is_shown_with_its_slices(threaded, file, order, index):
    view = eval(f"array{index[:-1]}, ...]", {"array": np.zeros((4, 6, 8), order=order)})
    assert name_of(view, threaded, file) == index


@pytest.mark.parametrize(
    ("view", "shown"),
    [
        (np.zeros((4, 4)), ""),
        (np.zeros((4, 4)).T, ""),
        (np.zeros(8)[5:1:-1], "[2:6]"),
        (np.zeros(64).reshape(8, 8)[2:4, 4:], ".reshape(-1, 8)[2:4, 4:8]"),
        (np.zeros((4, 4)).ravel()[3:9], ".ravel()[3:9]"),
        (np.zeros((4, 4)).ravel()[::5], ".ravel()[part of 0:16]"),
    ],
)
def test_other_views(threaded, file, view, shown):
    assert name_of(view, threaded, file) == shown
