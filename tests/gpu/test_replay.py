import pytest

import depengine as de
from tests.engine.replays import check_launches
from tests.gpu.support import GPU
from tests.support import nothing


@pytest.mark.parametrize("seed", range(25))
def test_launches_equal_the_same_pushes_by_hand(cupy, seed):
    check_launches(seed, "threaded", cupy, GPU)


def test_compiling_refuses_a_gpu_step_by_name(threaded):
    with threaded.capture() as graph:
        threaded.push(nothing, ctx=GPU, name="scale")
    with pytest.raises(de.EngineError, match=r"step 'scale' pushed at .* runs on gpu\(0\)"):
        graph.compile()
