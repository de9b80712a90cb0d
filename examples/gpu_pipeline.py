"""Uploads, computes and downloads batches through two buffers, so that the three overlap."""

import cupy
import numpy as np

import depengine as de

BATCHES, SIZE, BUFFERS = 16, 2**18, 2


def upload(op_ctx, device, host):
    device.set(host)


def compute(op_ctx, x):
    with op_ctx.get_gpu_aux_stream() as aux:
        with aux.get_stream():
            sine = cupy.sin(x)
        root = cupy.sqrt(x)  # This overlaps the sine.
    cupy.add(sine, root, out=x)


def download(op_ctx, host, device):
    device.get(out=host, blocking=False)


def main():
    # Only page-locked memory can be copied without blocking.
    inputs, outputs = (de.empty((BATCHES, SIZE), "float32", "cpu_pinned") for _ in range(2))
    inputs[:] = np.random.default_rng(0).random(inputs.shape)

    with de.Engine() as engine, de.gpu():
        buffers = [(de.empty(SIZE, "float32"), engine.new_var()) for _ in range(BUFFERS)]
        for batch in range(BATCHES):
            x, var = buffers[batch % BUFFERS]
            engine.push(upload, x, inputs[batch], overwrites=var, prop=de.FnProperty.COPY_TO_GPU)
            engine.push(compute, x, writes=var)
            engine.push(download, outputs[batch], x, reads=var, prop=de.FnProperty.COPY_FROM_GPU)

    same = np.allclose(outputs, np.sin(inputs) + np.sqrt(inputs), atol=1e-5)
    print(f"{BATCHES} batches, equal to NumPy: {same}")


if __name__ == "__main__":
    main()
