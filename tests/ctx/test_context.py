import pickle

import pytest
import trio
import trio.testing

import depengine as de
from tests.support import TIMEOUT


def test_a_context_is_a_value():
    context = de.Context(de.DeviceType.GPU, 1)
    assert context == de.gpu(1) == de.Context.gpu(1) == pickle.loads(pickle.dumps(context))
    assert len({context, de.gpu(1), de.cpu(1), de.Context.cpu(1)}) == 2
    assert de.cpu(1) < de.gpu(0) < context < de.cpu_pinned()
    assert (context.get_device_type(), context.get_device_id(), str(context)) == (2, 1, "gpu(1)")
    with pytest.raises(AttributeError):
        context.device_id = 0


def test_pinned_memory_is_on_the_cpu():
    masks = [context.dev_mask for context in (de.cpu(), de.cpu_pinned(), de.gpu())]
    assert masks == [de.DevMask.CPU, de.DevMask.CPU, de.DevMask.GPU]


@pytest.mark.parametrize("text", ["gpu(0)", "gpu:0", "cuda:0", "gpu", "CUDA", " GPU( 0 )\n"])
def test_spellings(text):
    assert de.Context.parse(text) == de.gpu()


@pytest.mark.parametrize("text", ["", "tpu", "gpu:", "gpu:-1", "gpu(0", "gpu0"])
def test_a_bad_spelling_shows_good_ones(text):
    with pytest.raises(ValueError, match="gpu:1"):
        de.Context.parse(text)


@pytest.mark.parametrize(
    ("args", "argument"),
    [(["gpu"], "device_type"), ([2, -1], "device_id"), ([2, "0"], "device_id")],
)
def test_a_bad_field_is_named(args, argument):
    with pytest.raises((TypeError, ValueError), match=argument):
        de.Context(*args)


def test_with_blocks_nest():
    with de.gpu(1) as entered:
        with de.cpu(2), entered:
            assert de.current_context() == de.gpu(1)
        assert de.current_context() == de.gpu(1)
    assert de.current_context() == de.cpu()


async def test_with_sets_the_default_for_this_task(nursery):
    async def linger():
        with de.gpu(1):
            await trio.sleep_forever()

    nursery.start_soon(linger)
    await trio.testing.wait_all_tasks_blocked()
    assert de.current_context() == de.cpu()


def test_aux_stream_code_runs_in_sequence_on_a_cpu(engine):
    def op(op_ctx):
        log = []
        with op_ctx.get_gpu_aux_stream() as aux:
            with aux.get_stream():
                log.append("a")
            log.append("b")
        return aux, log

    aux, log = engine.push(op).result(TIMEOUT)
    assert log == ["a", "b"]
    with pytest.raises(de.EngineError, match="only inside"):
        aux.get_stream()
