import numpy as np
import pytest

import depengine as de
from tests.gpu.backends import has_gpu
from tests.support import TIMEOUT, Boom, boom, held, nothing

torch = pytest.importorskip("torch")


def test_tensors_and_arrays_over_the_same_memory_conflict(make_engine):
    engine, array = make_engine(mode="serial"), np.zeros((4, 6))
    tensor = torch.from_numpy(array)
    with held(engine, writes=tensor.T[::2]):
        assert engine.push(nothing, writes=array[:, 1::2]).done()
        assert engine.push(nothing, writes=tensor[:, 1]).done()
        assert not engine.push(nothing, reads=array[1]).done()


@pytest.mark.parametrize("options", [{"requires_grad": True}, {"dtype": torch.bfloat16}], ids=str)
def test_tensors_that_numpy_cannot_view(make_engine, options):
    engine, tensor = make_engine(mode="serial"), torch.zeros(4, **options)
    assert isinstance(engine.push(boom, writes=tensor[:2]).exception(0), Boom)
    assert [engine.fence(part).state for part in (tensor[1:], tensor[2:])] == ["failed", "done"]


def test_tasks_mix_the_two(engine):
    @de.task
    def mix(source, target: de.InOut):
        target *= 3
        target += float(source.sum()) % 7

    def run(step, array):
        tensor = torch.from_numpy(array)
        for i in range(24):
            step(array[i % 4], tensor[:, (i + 1) % 4])
            step(tensor[:2, :2], array[2:, i % 4 :])
        return array

    with engine.activate():
        result = run(mix, np.ones((4, 4)))
        de.wait(result, timeout=TIMEOUT)
    assert np.array_equal(result, run(mix.__wrapped__, np.ones((4, 4))))


def test_an_ops_stream_can_be_handed_to_pytorch(threaded):
    if not (has_gpu() and torch.cuda.is_available()):
        pytest.skip("needs a GPU")

    def add_one(op_ctx, tensor):
        with torch.cuda.stream(torch.cuda.ExternalStream(op_ctx.get_stream().ptr)):
            torch.cuda._sleep(10**6)
            tensor += 1

    tensor = torch.zeros(8, device="cuda")
    for prop in list(de.FnProperty) * 5:
        threaded.push(add_one, tensor, writes=tensor, ctx="gpu", prop=prop)
    threaded.wait_for_var(tensor, TIMEOUT)
    assert tensor.tolist() == [20] * 8
