"""Whether memory and the cost per op stay flat, and what an idle engine costs. Linux only."""

import os
import time
import tracemalloc
from pathlib import Path

import depengine as de


def nothing(op_ctx: de.OpContext) -> None:
    pass


def resident_mib() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def memory_over_time(engine: de.Engine) -> None:
    print("resident MiB after each million ops")
    var = engine.new_var()
    cases = {
        "one variable, written": lambda: engine.push(nothing, writes=[var]),
        "one variable, only read": lambda: engine.push(nothing, reads=[var]),
        "a new variable each": lambda: engine.push(nothing, writes=[engine.new_var()]),
    }
    for name, push in cases.items():
        sizes = []
        for _ in range(5):
            for _ in range(1_000_000):
                push()
            sizes.append(resident_mib())
        engine.wait_for_all()
        print(f"{name:26}" + "".join(f"{size:8.1f}" for size in sizes))


def push_behind_a_gate(engine: de.Engine, ops: int) -> de.OpContext:
    var, gate = engine.new_var(), []
    engine.push_async(gate.append, writes=[var])
    engine.push(nothing, priority=-1).result()
    for _ in range(ops):
        engine.push(nothing, writes=[var])
    return gate[0]


def cost_by_backlog() -> None:
    print("\nµs per op, with this many pending at once")
    for ops in (1_000, 10_000, 100_000, 1_000_000):
        rounds = 1_000_000 // ops
        with de.Engine(1, max_pending=None) as engine:
            start = time.perf_counter()
            for _ in range(rounds):
                push_behind_a_gate(engine, ops).async_on_complete()
                engine.wait_for_all()
            print(f"{ops:26,}{(time.perf_counter() - start) / (rounds * ops) * 1e6:8.2f}")


def bytes_per_pending_op(ops: int = 100_000) -> None:
    with de.Engine(1, max_pending=None) as engine:
        tracemalloc.start()
        gate = push_behind_a_gate(engine, ops)
        print(f"\nbytes per pending op: {tracemalloc.get_traced_memory()[0] / ops:.0f}")
        tracemalloc.stop()
        gate.async_on_complete()


def main() -> None:
    with de.Engine(2) as engine:
        memory_over_time(engine)
        before = time.process_time()
        time.sleep(5)
        print(f"\nCPU time while idle for 5 s: {(time.process_time() - before) * 1e3:.2f} ms")
    cost_by_backlog()
    bytes_per_pending_op()


if __name__ == "__main__":
    main()
