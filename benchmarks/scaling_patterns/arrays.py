"""Many views of one array, and many arrays."""

import numpy as np

import depengine as de

from .support import held, new_engine, nothing, pattern, read, update


@pattern(300)
def row_writes_then_whole_reads(n):
    array = np.zeros((n, 2))
    with new_engine() as engine, held(engine, writes=array):
        for row in array:
            update(row)
        for _ in range(n):
            read(array)


@pattern(300)
def reads_of_a_growing_prefix(n):
    array = np.zeros((n, 2))
    with new_engine() as engine, held(engine, writes=array):
        for at, row in enumerate(array):
            update(row)
            read(array[: at + 1])


@pattern(300)
def writes_of_a_shrinking_suffix(n):
    array = np.zeros((n, 2))
    with new_engine() as engine, held(engine, writes=array):
        for at in range(n):
            update(array[at:])


@pattern(300)
def whole_reads_then_row_fences(n):
    array = np.zeros((n, 2))
    with new_engine() as engine, held(engine, writes=array):
        for _ in range(n):
            read(array)
        for row in array:
            engine.fence(row, write=True)


@pattern(500)
def tasks_that_return_what_they_wrote(n):
    @de.task
    def step(x: de.InOut):
        return x

    array = np.zeros(4)
    with new_engine() as engine, held(engine, writes=array):
        for _ in range(n):
            read(step(array))


@pattern(1000)
def column_writes(n):
    array = np.zeros((4, n))
    with new_engine() as engine, held(engine, writes=array):
        for column in array.T:
            update(column)


@pattern(500)
def strided_arrays_of_many_widths(n):
    with new_engine() as engine, held(engine) as gate:
        for width in range(2, n + 2):
            engine.push(nothing, reads=gate, writes=np.empty((2, width), np.uint8)[:, 0])
