"""The CUDA calls that the engine adds to an op."""

import runpy
from pathlib import Path

from tests.gpu.real import needs_counter

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "cuda_calls.py"


@needs_counter
def test_the_calls_for_each_op_of_a_chain():
    script = runpy.run_path(str(SCRIPT))
    ops, counts = script["OPS"], script["measure"]()
    assert counts["engine"]["cuLaunchKernel"] == counts["plain CuPy"]["cuLaunchKernel"] == ops
    added = counts["engine"] - counts["plain CuPy"]
    # How far the device lags decides these, so they only have bounds.
    waits = added.pop("cudaEventSynchronize", 0) + added.pop("cudaEventQuery", 0)
    new_events = added.pop("cudaEventCreateWithFlags", 0)
    assert ops <= waits <= 2 * ops
    assert new_events <= ops // 2
    assert added == {
        "cuCtxGetCurrent": ops + new_events,
        "cuThreadExchangeStreamCaptureMode": 2 * ops,
        "cudaEventRecord": ops,
        "cudaGetDevice": 2 * ops - 1,  # Plain CuPy makes one for its final wait.
        "cudaSetDevice": ops,
        "cudaStreamIsCapturing": ops,
        "cudaStreamQuery": ops,
    }
