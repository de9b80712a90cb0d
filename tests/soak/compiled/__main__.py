"""Checks random compiled graphs against a sequential oracle, for a set number of steps."""

import argparse
import faulthandler
import random
import sys
import time
from collections import Counter

import depengine as de
from tests.soak.compiled.graphs import RandomGraph
from tests.soak.compiled.shapes import SHAPES
from tests.soak.tally import missing, report
from tests.support import TIMEOUT, nothing

WORKERS = [1, 2, 2, 2, 3, 4, 8]
SIZES = [1, 3, 8, 20, 20, 50, 50, 120] * 3 + [300, 300, 800]
# Each graph runs for about this long. Those of short steps get more, as they bring most steps.
SHORT_STEP_NS, NS_FOR_SHORT_STEPS, NS_FOR_LONG_STEPS = 100, 30_000_000, 6_000_000
COMPARISONS_PER_GRAPH = 24
MOST_GRAPHS_FOR_FEATURES = 3000  # A short run goes on this far, until every feature has run.
FEATURES = [
    "steps",
    "steps that changed thread",
    "Python steps",
    "graphs",
    "graphs in stages",
    "graphs beside another",
    "launches",
    "comparisons",
    *(f"steps with {workers} worker(s)" for workers in sorted(set(WORKERS))),
    *(f"steps of {shape.__name__}" for shape in SHAPES),
]


def run_round(seed):
    """Run one or two graphs on a new engine, and return how much of each feature ran."""
    rng, tally = random.Random(seed), Counter()
    workers, other_ops = rng.choice(WORKERS), rng.choice([0, 0, 0, 3])
    engine = de.Engine(workers)  # After a hang, the end of a `with` block would hide the error.
    graphs = [RandomGraph(engine, rng, rng.choice(SIZES)) for _ in range(rng.choice([1, 1, 2]))]
    for _ in range(COMPARISONS_PER_GRAPH):
        launches = rng.choice([1, 1, 3])
        for graph in graphs * launches:
            is_short = graph.cost < SHORT_STEP_NS * graph.steps
            budget = NS_FOR_SHORT_STEPS if is_short else NS_FOR_LONG_STEPS
            mean = budget // (COMPARISONS_PER_GRAPH * launches * graph.cost)
            times = rng.randint(1, 3 if rng.random() < 0.15 else 2 * mean + 1)
            graph.launch(times, rng.randrange(2**62))
        for _ in range(other_ops):  # These make the workers leave the launch and come back.
            engine.push(nothing, priority=rng.randrange(2))
        for graph in graphs:
            graph.wait()  # The oracle would take a core from a launch that was still running.
        for graph in graphs:
            graph.check()
            tally.update(launches=launches, comparisons=1)
    engine.close()
    for graph in graphs:
        for feature in ("steps", f"steps with {workers} worker(s)", f"steps of {graph.shape}"):
            tally[feature] += graph.count_runs()
        tally["steps that changed thread"] += graph.count_moves()
        tally["Python steps"] += graph.python_steps * graph.times
        tally["graphs"] += 1
        tally["graphs in stages"] += "stage(s)" in graph.compiled.describe()
        tally["graphs beside another"] += len(graphs) > 1
    return tally


def soak(steps, seed):
    tally, began = Counter(), time.monotonic()

    def is_short_of(tenth):
        if tenth == 10 and tally["graphs"] < MOST_GRAPHS_FOR_FEATURES and missing(tally, FEATURES):
            return True
        return tally["steps"] < steps * tenth / 10

    for tenth in range(1, 11):
        while is_short_of(tenth):
            faulthandler.dump_traceback_later(2 * TIMEOUT, exit=True)
            try:
                tally.update(run_round(seed))
            except BaseException as error:
                error.add_note(f"to start with this round, pass the seed {seed}")
                raise
            seed += 1
        seconds = time.monotonic() - began
        print(
            f"{tally['steps']:,} steps of {tally['graphs']:,} graphs in {seconds:.0f} s", flush=True
        )
    faulthandler.cancel_dump_traceback_later()
    report(tally, FEATURES)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=float, default=1e9)
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    arguments = parser.parse_args()
    if not de.COMPILED:
        parser.error("the parallel executor needs the compiled build")
    print(f"seed {arguments.seed}, Python {sys.version}", flush=True)
    soak(arguments.steps, arguments.seed)
    print("passed")


if __name__ == "__main__":
    main()
