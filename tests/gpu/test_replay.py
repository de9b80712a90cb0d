import pytest

from tests.engine.replays import check_launches
from tests.gpu.support import GPU


@pytest.mark.parametrize("seed", range(25))
def test_launches_equal_the_same_pushes_by_hand(cupy, seed):
    check_launches(seed, "threaded", cupy, GPU)
