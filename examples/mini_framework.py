"""A lazy tensor on the engine, with gradients exchanged during the backward pass."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import depengine as de

LAYERS, WIDTH, STEPS, RATE = 4, 128, 60, 0.02


class Tensor:
    """An array whose `data` is None until the op that computes it has run."""

    def __init__(self, data=None):
        self.data = data
        self._var = de.current_engine().new_var()

    def __depengine_var__(self):
        return self._var

    def numpy(self):
        de.current_engine().wait_for_var(self)
        return self.data.copy()


def lazily(fn, *inputs):
    def compute(op_ctx):
        output.data = fn(*[tensor.data for tensor in inputs])

    output = Tensor()
    de.current_engine().push(compute, reads=inputs, overwrites=output)
    return output


class Network:
    """Imitates a transport that has its own threads. Its only peer sends back the same gradient."""

    def __init__(self):
        self._wire = ThreadPoolExecutor(1)
        self.overlapped = threading.Event()

    def average(self, gradient, priority, still_to_come):
        def send(op_ctx):
            if still_to_come.data is None:
                self.overlapped.set()
            sent = self._wire.submit(lambda: np.mean([gradient.data] * 2, 0, out=gradient.data))
            sent.add_done_callback(lambda sent: op_ctx.async_on_complete(sent.exception()))

        # A prioritised op does not queue behind computation. An async op frees its thread at once.
        de.current_engine().push_async(
            send, writes=gradient, prop=de.FnProperty.PRIORITIZED, priority=priority
        )


def descend(op_ctx, weight, gradient):
    weight.data -= RATE * gradient.data


def train_step(weights, x, target, network):
    activations = [x]
    for weight in weights:
        activations.append(lazily(lambda a, w: np.tanh(a @ w), activations[-1], weight))
    error = lazily(np.subtract, activations[-1], target)
    loss = lazily(lambda e: np.mean(e * e), error)

    for layer in reversed(range(LAYERS)):
        delta = lazily(lambda e, a: e * (1 - a * a), error, activations[layer + 1])
        gradient = lazily(lambda a, d: a.T @ d / len(a), activations[layer], delta)
        error = lazily(lambda d, w: d @ w.T, delta, weights[layer])
        # The first layers are needed first by the next step.
        network.average(gradient, priority=-layer, still_to_come=error)
        de.current_engine().push(
            descend, weights[layer], gradient, reads=gradient, writes=weights[layer]
        )
    return loss


def main():
    rng, network = np.random.default_rng(0), Network()
    with de.Engine(blas_threads=1):
        weights = [Tensor(rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH))) for _ in range(LAYERS)]
        x = Tensor(rng.normal(size=(1024, WIDTH)))
        target = lazily(lambda x: np.tanh(x) / 2, x)
        losses = [train_step(weights, x, target, network) for _ in range(STEPS)]
        print(f"loss: {losses[0].numpy():.3f} -> {losses[-1].numpy():.3f}")
    print(f"an exchange overlapped the backward pass: {network.overlapped.is_set()}")


if __name__ == "__main__":
    main()
