"""Trains a small network on scikit-learn's digits, with two operators of its own."""

import argparse
import gc
import sys
import zlib

import numpy as np
from sklearn.datasets import load_digits

import depengine as de
from depengine import operators as ops

HIDDEN, BATCH, EPOCHS, RATE = 128, 64, 15, 0.2

leaky_relu = ops.define(
    "leaky_relu",
    lambda x: x * (0.9 * (x > 0) + 0.1),
    grad=lambda out_grad, x: out_grad * (0.9 * (x > 0) + 0.1),
)


class BatchNorm(ops.CustomStatefulOp):
    """Normalises by the batch in training, and by running averages afterwards."""

    def __init__(self, momentum=0.9):
        self.momentum, self.mean, self.variance = momentum, 0, 1

    def forward(self, inputs, outputs, op_res):
        (x,), mean, variance = inputs, self.mean, self.variance
        if op_res.op_ctx.is_train:
            mean, variance = x.mean(0), x.var(0)
            self.mean = self.momentum * self.mean + (1 - self.momentum) * mean
            self.variance = self.momentum * self.variance + (1 - self.momentum) * variance
        op_res.saved["scale"] = scale = (variance + 1e-5) ** -0.5
        outputs[0][...] = (x - mean) * scale

    def backward(self, inputs, outputs, op_res):
        out_grad, _, y = inputs
        if op_res.op_ctx.is_train:
            out_grad = out_grad - out_grad.mean(0) - y * (out_grad * y).mean(0)
        outputs[0][...] = out_grad * op_res.saved["scale"]


class Network:
    def __init__(self):
        self.norm = BatchNorm.create()
        first, second = ops.normal((64, HIDDEN), scale=0.1), ops.normal((HIDDEN, 10), scale=0.1)
        self.weights = [first, ops.zeros(HIDDEN), second, ops.zeros(10)]
        for weight in self.weights:
            weight.attach_grad()

    def __call__(self, x):
        first, shift, second, bias = self.weights
        hidden = leaky_relu(self.norm(x @ first) + shift)
        return ops.dropout(hidden, p=0.2) @ second + bias

    def train(self, images, labels):
        with ops.record():
            loss = ops.softmax_cross_entropy(self(ops.tensor(images)), ops.tensor(labels))
        loss.backward()
        for weight in self.weights:
            weight -= weight.grad * (RATE / len(images))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mode", choices=["threaded", "serial", "shuffle"])
    images, labels = load_digits(return_X_y=True)
    images, is_test = images / 16, np.arange(len(labels)) % 4 == 0
    rng, blocks = np.random.default_rng(0), []

    with de.Engine(mode=parser.parse_args().mode, seed=0, blas_threads=1):
        network = Network()
        for _ in range(EPOCHS):
            order = rng.permutation(np.flatnonzero(~is_test))
            for batch in np.array_split(order, len(order) // BATCH):
                network.train(images[batch], labels[batch])
            de.wait()
            gc.collect()
            blocks.append(sys.getallocatedblocks())
        predicted = network(ops.tensor(images[is_test])).numpy().argmax(1)
        checksum = zlib.crc32(b"".join(weight.numpy().tobytes() for weight in network.weights))

    print(f"test accuracy: {(predicted == labels[is_test]).mean():.1%}")
    print(f"weights' checksum: {checksum:08x}")
    # The median shows a leak, which recurs in every epoch, but not the rare growth of a free list.
    print(f"objects gained in a typical epoch: {np.median(np.diff(blocks)):.0f}")


if __name__ == "__main__":
    main()
