"""Awaiting an op from trio, beside ``trio.to_thread.run_sync``."""

import statistics
import time

import trio
from overhead import WORKERS, nothing

import depengine as de

REPEATS = 5


async def microseconds_per_call(call, in_flight, calls):
    async def repeat():
        for _ in range(calls // in_flight):
            await call()

    start = time.perf_counter()
    async with trio.open_nursery() as nursery:
        for _ in range(in_flight):
            nursery.start_soon(repeat)
    return (time.perf_counter() - start) / calls * 1e6


async def main():
    print(f"µs per awaited call, median of {REPEATS}")
    async with de.Engine(WORKERS) as engine:
        calls = (lambda: engine.push(nothing), lambda: trio.to_thread.run_sync(nothing))
        for in_flight, count in ((1, 3000), (1000, 20_000)):
            rounds = [
                [await microseconds_per_call(call, in_flight, count) for call in calls]
                for _ in range(REPEATS)
            ]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"{in_flight} at once: {ours:.1f}; to_thread {theirs:.1f} ({theirs / ours:.1f}x)")


if __name__ == "__main__":
    trio.run(main)
