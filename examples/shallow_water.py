"""Waves carry dye around a periodic sea. The model is an ordinary class, plus four decorators."""

import argparse
import time

import numpy as np

import depengine as de

GRAVITY, DEPTH, DRAG = 9.8, 1.0, 0.01
X, Y = 1, 0  # These are the axes.


def ahead(field, axis):
    return np.roll(field, -1, axis) - field


def behind(field, axis):
    return field - np.roll(field, 1, axis)


def friction(speed, height):
    """This is Manning's law for the sea bed."""
    return DRAG * speed * np.abs(speed) / (DEPTH + height) ** (4 / 3)


class Sea:
    def __init__(self, size):
        y, x = np.ogrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
        self.h = 0.1 * np.exp(-20 * (x**2 + y**2))  # This is the height of the surface.
        self.u, self.v = np.zeros((size, size)), np.zeros((size, size))
        self.dye = np.sin(np.pi * x) * np.cos(np.pi * y)
        self.dt = 0.0

    @de.task(reads=["self.h", "self.dt"], writes=["self.u"])
    def step_u(self):
        self.u -= self.dt * (GRAVITY * ahead(self.h, X) + friction(self.u, self.h))

    @de.task(reads=["self.h", "self.dt"], writes=["self.v"])
    def step_v(self):
        self.v -= self.dt * (GRAVITY * ahead(self.h, Y) + friction(self.v, self.h))

    @de.task(reads=["self.u", "self.v", "self.dt"], writes=["self.h"])
    def step_h(self):
        self.h -= self.dt * DEPTH * (behind(self.u, X) + behind(self.v, Y))

    @de.task(reads=["self.u", "self.v", "self.dt"], writes=["self.dye"])
    def step_dye(self):
        self.dye -= self.dt * (self.u * behind(self.dye, X) + self.v * behind(self.dye, Y))

    def run(self, steps):
        for step in range(steps):
            self.dt = min(0.01 * (step + 1), 0.15)  # Each task keeps the value at its call.
            self.step_u()
            self.step_v()
            self.step_h()
            self.step_dye()


class PlainSea(Sea):
    """The same class without its decorators."""

    step_u, step_v = Sea.step_u.__wrapped__, Sea.step_v.__wrapped__
    step_h, step_dye = Sea.step_h.__wrapped__, Sea.step_dye.__wrapped__


def seconds_to_run(sea, steps):
    start = time.perf_counter()
    sea.run(steps)
    de.wait(sea)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=60)
    options = parser.parse_args()

    plain, sea = PlainSea(options.size), Sea(options.size)
    before, after = seconds_to_run(plain, options.steps), seconds_to_run(sea, options.steps)
    is_same = all(np.array_equal(value, vars(sea)[name]) for name, value in vars(plain).items())
    print(f"plain: {before:.2f} s; with tasks: {after:.2f} s, {before / after:.2f} times as fast")
    print(f"equal to the plain class, bit for bit: {is_same}")


if __name__ == "__main__":
    main()
