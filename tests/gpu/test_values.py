import numpy as np

import depengine as de
from tests.support import TIMEOUT


def test_reductions_run_on_the_gpu_of_their_target(threaded, gpu, cupy):
    @de.task
    def add(value, total: de.Sum):
        assert isinstance(total, cupy.ndarray)
        total += value

    total, rows = cupy.zeros(4), [cupy.full(2, float(n)) for n in range(20)]
    gpu.fall_behind()
    with threaded.activate():
        for row in rows:
            add(row, total[::2]), add(1.0, total)
        de.wait(total, timeout=TIMEOUT)
    assert cupy.asnumpy(total).tolist() == [210, 20, 210, 20]


def test_results_on_the_gpu_are_split_and_changed(threaded, gpu, cupy):
    ones = cupy.ones(2)
    gpu.fall_behind()
    with threaded.activate():
        first, second = de.task(lambda x: (x + 1, x + 2), returns=2)(ones)
        before = de.task(lambda x: x + 0)(second)
        de.task(lambda x, y: x.__imul__(y), writes="x")(second, first)
        found = [cupy.asnumpy(op.result(TIMEOUT)) for op in (before, second)]
    assert np.array_equal(found, [[3, 3], [6, 6]])
