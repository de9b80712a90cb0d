import itertools
import sys
import weakref

import numpy as np
import pytest

import depengine as de
from tests.support import (
    TIMEOUT,
    Boom,
    blocks_leaked,
    boom,
    eventually,
    held,
    no_collection,
    nothing,
)


@pytest.fixture
def serial(make_engine):
    return make_engine(mode="serial")


def test_a_reader_of_an_overlapping_view_follows_a_held_writer(serial):
    matrix = np.zeros((4, 4))
    with held(serial, writes=matrix[:2, :2]):
        assert not serial.push(nothing, reads=matrix.T[1]).done()
        assert serial.push(nothing, writes=matrix[:2, 2:]).done()
        assert serial.push(nothing, writes=matrix[:0]).done()
        serial.wait_to_write(matrix[3, 2:], 0)
        with pytest.raises(TimeoutError):
            serial.wait_for_var(matrix, 0)


def test_tiles_stay_independent_behind_a_use_of_the_whole(serial):
    matrix, contexts = np.zeros((4, 4)), []
    with held(serial, writes=matrix):
        for tile in (matrix[:, :2], matrix[:, 2:]):
            serial.push_async(contexts.append, writes=tile)
        whole = serial.push(nothing, reads=matrix)
    assert (len(contexts), whole.done()) == (2, False)
    for op_ctx in contexts:
        op_ctx.async_on_complete()


def test_a_failure_poisons_only_its_bytes_and_clears_piece_by_piece(engine):
    matrix = np.zeros((4, 4))
    engine.push(boom, writes=matrix[:2])
    engine.wait_for_var(matrix[2:], TIMEOUT)
    with pytest.raises(Boom):
        engine.wait_for_var(matrix[:, 0], TIMEOUT)
    engine.push(nothing, overwrites=matrix[:, :2])
    engine.wait_for_var(matrix[:, 0], TIMEOUT)
    with pytest.raises(de.DependencyError):
        engine.wait_for_var(matrix, TIMEOUT)
    engine.push(nothing, overwrites=matrix[:, 2:])
    engine.wait_for_var(matrix, TIMEOUT)


def fail(engine, target):
    assert isinstance(engine.push(boom, writes=target).exception(TIMEOUT), Boom)


def test_a_failure_outlives_the_view_but_not_the_memory(serial):
    with no_collection():
        array = np.zeros(100)
        address, ref = array.ctypes.data, weakref.ref(array)
        fail(serial, array[10:20])
        assert serial.fence(array).state == "failed"
        del array
        assert ref() is None
        arrays = [np.zeros(100) for _ in range(20)]
    assert address in [array.ctypes.data for array in arrays]
    serial.wait_for_var(arrays, 0)


@pytest.mark.parametrize("everything", [False, True])
def test_what_refuses_weak_references_is_kept_until_cleared(serial, everything):
    buffer = bytearray(8)
    references = sys.getrefcount(buffer)
    with no_collection():
        fail(serial, np.frombuffer(buffer))
        assert sys.getrefcount(buffer) == references + 1
        serial.clear_failure(*([] if everything else [buffer]))
        assert sys.getrefcount(buffer) == references


def test_no_array_is_kept_past_its_last_op(engine):
    with no_collection():
        array = np.zeros(8)
        ref = weakref.ref(array)
        engine.push(nothing, writes=array[:4])
        engine.push(nothing, reads=array)
        engine.wait_to_write(array, TIMEOUT)
        del array
        eventually(lambda: ref() is None)


def test_sliding_windows_leave_nothing_behind(engine):
    array, starts, windows = np.zeros(25_000), itertools.count(), 4

    def slide():
        for start in itertools.islice(starts, windows):
            engine.push(
                nothing, reads=array[start : start + 8], writes=array[start + 8 : start + 9]
            )
        engine.wait_for_all(TIMEOUT)

    with no_collection():
        assert blocks_leaked(slide) / windows < 0.25
    assert next(starts) < len(array) - 8  # or the last windows were empty


def test_a_scalar_is_no_target(serial):
    with pytest.raises(TypeError, match="writes: a float64 is not a target"):
        serial.push(nothing, writes=np.zeros(3)[0])
