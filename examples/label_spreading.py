"""Labels spread from a few of scikit-learn's handwritten digits to the ones that look like them.

A kernel takes only microseconds, so one round is compiled into a graph and launched many times.
The images are the UCI optical digits of E. Alpaydin and C. Kaynak.
"""

import argparse
import time

import numba
import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.datasets import load_digits

import depengine as de

CLASSES = 10
LABELS_PER_CLASS = 5
NEIGHBOURS = 10
TILES = 8
ALPHAS = [0.9, 0.95, 0.99]


@numba.njit
def spread(scores, neighbours, seeds, alpha, out: de.Out):
    """Each image takes the share `alpha` of its scores from its neighbours."""
    for image in range(len(out)):
        for digit in range(CLASSES):
            total = 0.0
            for n in range(NEIGHBOURS):
                total += scores[neighbours[image, n], digit]
            out[image, digit] = alpha / NEIGHBOURS * total + (1 - alpha) * seeds[image, digit]


def load():
    """Return each image's nearest neighbours, the first scores, and the true labels."""
    images, labels = load_digits(return_X_y=True)
    # With similar images side by side, a core seldom needs scores that another core has written.
    order = leaves_list(linkage(images, "ward"))
    images, labels, places = images[order], labels[order], order.argsort()
    distances = (images * images).sum(1) - 2 * images @ images.T
    np.fill_diagonal(distances, np.inf)
    neighbours = distances.argsort(kind="stable")[:, :NEIGHBOURS].astype(np.uint32)
    seeds = np.zeros((len(labels), CLASSES))
    for digit in range(CLASSES):
        seeds[places[labels[places] == digit][:LABELS_PER_CLASS], digit] = 1
    return neighbours, seeds, labels


def one_round(scores, neighbours, seeds):
    """List the arrays for each call. The scores go to a spare array and back, tile by tile."""
    spare, size = np.empty_like(scores), -(-len(scores) // TILES)
    tiles = [slice(start, start + size) for start in range(0, len(scores), size)]
    return [
        (old, neighbours[tile], seeds[tile], new[tile])
        for old, new in [(scores, spare), (spare, scores)]
        for tile in tiles
    ]


def run_round(kernel, calls, alpha):
    for scores, neighbours, seeds, out in calls:
        kernel(scores, neighbours, seeds, alpha, out)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=1000, help="for each alpha")
    rounds = parser.parse_args().rounds
    neighbours, seeds, labels = load()
    unlabelled, scores = ~seeds.any(1), seeds.copy()
    calls = one_round(scores, neighbours, seeds)
    print(f"Spreading {(~unlabelled).sum()} labels over {len(labels)} images")

    def timed(run):
        results, start = [], time.perf_counter()
        for alpha in ALPHAS:
            scores[:] = seeds
            run(alpha)
            results.append(scores.copy())
        return results, time.perf_counter() - start

    def plain_loop(alpha):
        for _ in range(rounds):
            run_round(spread, calls, alpha)

    with de.Engine() as engine:
        with engine.capture() as graph:
            run_round(de.task(spread), calls, de.param("alpha", ALPHAS[0]))
        step = graph.compile()

        # Both versions run once first, or numba's compilation would be timed.
        run_round(spread, calls, ALPHAS[0])
        step.launch().result()
        expected, plain_seconds = timed(plain_loop)
        results, seconds = timed(lambda alpha: step.launch(times=rounds, alpha=alpha).result())

    for alpha, result in zip(ALPHAS, results, strict=True):
        accuracy = (result.argmax(1) == labels)[unlabelled].mean()
        print(f"alpha {alpha}: accuracy {accuracy:.1%} on the other {unlabelled.sum()} images")
    kernels, same = len(ALPHAS) * rounds * len(calls), np.array_equal(results, expected)
    print(f"{kernels} kernels of {plain_seconds / kernels * 1e6:.1f} µs each in {seconds:.2f} s")
    print(f"equal to the plain loop, bit for bit: {same}")
    print(f"speed-up over the plain loop: {plain_seconds / seconds:.2f}x")
    return 0 if same else 1


if __name__ == "__main__":
    raise SystemExit(main())
