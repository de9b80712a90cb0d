"""Many engines in one process."""

import subprocess
import sys

import depengine as de

from .support import nothing, pattern

# The engine's exit hook is registered later than this one, and so runs earlier.
_EXITING = """
import atexit, sys, threading, time
atexit.register(lambda: print(time.process_time() - start))
import depengine as de
engines = [de.Engine(1) for _ in range(int(sys.argv[1]))]
start = time.process_time()
"""
_KEEP_PUSHING = """
busy = de.Engine(1, max_pending=4)
def keep_pushing():
    while not busy.closed:
        busy.push(lambda op_ctx: time.sleep(0.001))
busy.push(lambda op_ctx: time.sleep(0.01))
threading.Thread(target=keep_pushing, daemon=True).start()
"""


def _seconds_to_exit(source, n):
    command = [sys.executable, "-c", source, str(n)]
    return float(subprocess.run(command, capture_output=True, check=True, timeout=300).stdout)


@pattern(500)
def exit_with_idle_engines(n):
    return _seconds_to_exit(_EXITING, n)


@pattern(200)
def exit_while_a_daemon_thread_pushes(n):
    return _seconds_to_exit(_EXITING + _KEEP_PUSHING, n)


@pattern(100)
def open_engines_with_a_worker_each(n):
    engines = [de.Engine(1) for _ in range(n)]
    for engine in engines:
        engine.push(nothing).result()
    for engine in engines:
        engine.close()


@pattern(50)
def open_engines_that_cap_blas(n):
    for engine in [de.Engine(1, blas_threads=1) for _ in range(n)]:
        engine.close()
