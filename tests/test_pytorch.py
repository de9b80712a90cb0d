import numpy as np
import pytest

import depengine as de
from tests.engine.objects.support import APART, FOLLOWS_THE_MARK, fails, roles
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


def network():
    torch.manual_seed(0)
    layers = torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4), torch.nn.Linear(4, 1)
    model = torch.nn.Sequential(*layers)
    return model, torch.optim.Adam(model.parameters())


def backward(model: de.InOut, x):
    model(x).square().sum().backward()


def descend(optimiser: de.InOut):
    optimiser.step()
    optimiser.zero_grad(set_to_none=False)


def test_the_parts_of_a_module_and_of_an_optimiser(make_engine):
    model, optimiser = network()
    backward(model, torch.rand(5, 3))
    descend(optimiser)
    weight = model[0].weight
    with make_engine(mode="serial").activate():
        for part in (weight.detach().numpy()[0], weight.grad, model[1].running_mean, model[2]):
            assert roles(model, part) == FOLLOWS_THE_MARK
            assert fails(part, after=model)
        for part in (weight, weight.grad, optimiser.state[weight]["exp_avg"], model):
            assert roles(optimiser, part) == FOLLOWS_THE_MARK
        assert roles(model, network()[0]) == roles(optimiser, network()[1]) == APART
        deep = torch.nn.Sequential(*[torch.nn.Linear(1, 1) for _ in range(1000)])
        assert roles(deep, deep[-1].bias) == FOLLOWS_THE_MARK


def test_training_equals_the_plain_loop(engine):
    def train(wrap):
        model, optimiser = network()
        for batch in torch.rand(8, 5, 3):
            wrap(backward)(model, batch)
            wrap(descend)(optimiser)
        de.wait(model, timeout=TIMEOUT)
        return torch.cat([one.flatten() for one in model.parameters()])

    with engine.activate():
        assert torch.equal(train(de.task), train(lambda fn: fn))


def test_a_task_runs_in_the_callers_modes(engine):
    def product(gate=None):
        result = weight @ torch.ones(2, 2)
        return result.requires_grad, result.is_inference(), result.dtype

    weight, ops, expected = torch.ones(2, 2, requires_grad=True), [], []
    modes = [torch.no_grad(), torch.inference_mode(), torch.autocast("cpu"), torch.enable_grad()]
    with engine.activate():
        with held(engine) as gate:
            for mode in modes * 3:
                with mode:
                    ops.append(de.task(product)(gate))
                    expected.append(product())
        with torch.inference_mode(), torch.autocast("cpu", torch.float16):
            assert [op.result(TIMEOUT) for op in ops] == expected
    assert len(set(expected)) == 4
