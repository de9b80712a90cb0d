import numpy as np
import pytest

import depengine as de
from depengine import operators as ops
from tests.gpu.support import GPU
from tests.operators import cases
from tests.operators.test_stateful import Split


@pytest.fixture(autouse=True)
def current(gpu, threaded):
    with threaded.activate():
        yield


@cases.every_case
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_value_and_dtype_match_numpy(case, dtype):
    cases.check_value(case, dtype, GPU)


@cases.every_case
def test_gradients(case):
    cases.check_gradients(case, GPU)


def test_sources_and_dropout():
    cases.check_sources_and_dropout(GPU)


def test_gradients_follow_a_tensor_between_contexts():
    def travel(x):
        last = de.gpu(de.num_gpus() - 1)
        return (ops.exp(x.to(GPU)).to(last) * x.to("cpu_pinned").to(last)).to("cpu")

    ops.check_gradient(travel, np.array([0.5, 1.0]))
    with pytest.raises(ValueError, match=r"add: the inputs are on gpu\(0\) and cpu\(0\)"):
        ops.ones(1, ctx=GPU) + ops.ones(1)


def test_each_device_has_its_own_function():
    entry = ops.register("where_am_i")
    for mask in de.DevMask:
        entry.set_function(mask, lambda x, env, out, req, ctx, mask=mask: out.fill(int(mask)))
    ops.unregister("where_am_i")
    assert [float(entry(ops.ones(1, ctx=ctx))) for ctx in ("cpu", "gpu")] == [1, 2]


def test_a_stateful_operator(cupy):
    class OnGpu(Split):
        def forward(self, inputs, outputs, op_res):
            assert op_res.get_cuda_stream() is cupy.cuda.get_current_stream()
            assert isinstance(op_res.alloc_gpu(8), cupy.ndarray)
            assert isinstance(op_res.alloc_cpu(8), np.ndarray)
            super().forward(inputs, outputs, op_res)

    ops.check_gradient(OnGpu.create(), ops.tensor([1.0, 2.0], GPU), ops.tensor(cupy.ones(2), GPU))
