"""The cluster lane beside the same graph submitted by hand, on two local worker processes."""

import gc
import statistics
import time
import timeit

import numpy as np
import psutil
from distributed import Client, LocalCluster

import depengine as de

TILES = 8


def mix(tile: de.InOut, neighbour):
    tile += neighbour


def mixed(tile, neighbour):
    return tile + neighbour


def count(rounds):
    total = 0
    for number in range(rounds):
        total += number * number
    return total


def time_depengine(client, tasks, size=16, report=lambda: None):
    tiles, task = np.zeros((TILES, size)), de.task(mix)
    with de.Engine(cluster=client):
        start = time.perf_counter()
        for step in range(tasks):
            task(tiles[step % TILES], tiles[(step + 3) % TILES])
            if step % 4000 == 3999:
                de.task(len)(tiles[step % TILES]).result()
                report()
        de.wait(tiles)
        return time.perf_counter() - start


def time_by_hand(client, tasks, size=16):
    tiles = list(np.zeros((TILES, size)))
    start = time.perf_counter()
    for step in range(tasks):
        own, other = step % TILES, (step + 3) % TILES
        tiles[own] = client.submit(mixed, tiles[own], tiles[other], pure=False)
    client.gather(tiles)
    return time.perf_counter() - start


def settle(client):
    while client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks)):
        gc.collect()


def compare_overhead(client, tasks=1000):
    times = {time_depengine: [], time_by_hand: []}
    for _ in range(5):
        for timer, samples in times.items():
            settle(client)
            samples.append(timer(client, tasks) / tasks * 1e3)
    ours, theirs = map(statistics.median, times.values())
    print(f"ms per task: {ours:.2f}, and {theirs:.2f} by hand: {ours / theirs:.2f}x")


def count_into(total: de.Out, rounds):
    total[:] = count(rounds)


def compare_python_tasks(client, tasks=60):
    start = time.perf_counter()
    count(2_000_000)
    rounds = int(2_000_000 * 0.05 / (time.perf_counter() - start))

    def serially():
        for _ in range(tasks):
            count(rounds)

    def in_place():
        with de.Engine(cluster=client):
            for total in np.zeros((tasks, 1)):
                de.task(count_into)(total, rounds)

    def as_results():
        with de.Engine(cluster=client):
            for op in [de.task(count)(rounds) for _ in range(tasks)]:
                op.result()

    def by_hand():
        client.gather([client.submit(count, rounds, pure=False) for _ in range(tasks)])

    runs = serially, in_place, as_results, by_hand
    seconds = np.array(
        [[timeit.timeit(run, gc.enable, number=1) for run in runs] for _ in range(9)]
    )
    print("pure-Python tasks of 50 ms, times as fast as serial")
    for run, speed in zip(runs, np.median(seconds[:, :1] / seconds, axis=0), strict=True):
        print(f"{run.__name__:12}{speed:6.2f}")


def watch_memory(client):
    def resident():
        return psutil.Process().memory_info().rss / 2**20

    def report():
        sizes = [resident(), *client.run(resident).values()]
        known = client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks))
        print("".join(f"{size:12.0f}" for size in (*sizes, known)))

    print("after each 4,000 tasks on tiles of 80 kB: MiB of the driver with the scheduler,")
    print("MiB of each worker, and tasks that the scheduler holds")
    time_depengine(client, 24_000, 10_000, report)


def main():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        compare_overhead(client)
        compare_python_tasks(client)
        watch_memory(client)


if __name__ == "__main__":
    main()
