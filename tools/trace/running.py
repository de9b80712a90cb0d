"""``depengine trace run``: records an unchanged script by setting ``DEPENGINE_TRACE``."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path


def run_script(script: Path, arguments: list[str], output: Path) -> tuple[int, bool]:
    """Run the script, and return its exit status and whether it wrote a trace."""
    script.stat()
    output = output.resolve()
    if output.exists() and (not output.is_file() or output.samefile(script)):
        raise OSError(0, "the trace would replace this", str(output))
    output.parent.stat()
    # The script writes to a new folder. If it writes nothing, an old trace at `output` is then
    # neither lost nor mistaken for the new trace.
    with tempfile.TemporaryDirectory(dir=output.parent, prefix=".") as folder:
        fresh = Path(folder, output.name)
        environment = {**os.environ, "DEPENGINE_TRACE": str(fresh)}
        with subprocess.Popen([sys.executable, "--", script, *arguments], env=environment) as child:
            # Ctrl-C reaches the script by itself, and it must have time to write its trace.
            previous = {
                signal.SIGINT: signal.signal(signal.SIGINT, lambda *args: None),
                signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *args: child.terminate()),
            }
            try:
                status = child.wait()
            finally:
                for number, handler in previous.items():
                    signal.signal(number, handler)
        if is_written := fresh.exists():
            fresh.replace(output)
    return (status if status >= 0 else 128 - status), is_written
