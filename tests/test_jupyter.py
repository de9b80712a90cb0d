"""The progress bar and the inline report, in a real kernel."""

import os
import sys
import textwrap

import pytest

from tests.engine.trace.test_notebook import page_of
from tests.support import TIMEOUT

pytest.importorskip("ipykernel")
jupyter_client = pytest.importorskip("jupyter_client")


@pytest.fixture(scope="module")
def run_cell(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    manager = jupyter_client.KernelManager(connection_file=str(folder / "kernel.json"))
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel", "-f", "{connection_file}"]
    manager.start_kernel(cwd=folder, env={**os.environ, "IPYTHONDIR": str(folder)})
    client = manager.client()

    def run_cell(source, on_output=lambda content: None):
        """Return the cell's outputs, each as its type and its content."""
        outputs = []

        def keep(message):
            if message["msg_type"] not in ("status", "execute_input"):
                outputs.append((message["msg_type"], message["content"]))
                on_output(message["content"])

        client.execute_interactive(textwrap.dedent(source), output_hook=keep, timeout=TIMEOUT)
        return outputs

    try:
        client.start_channels()
        client.wait_for_ready(3 * TIMEOUT)
        run_cell.interrupt, run_cell.folder = manager.interrupt_kernel, folder
        assert not run_cell("""
            import os, sys, threading, time
            import depengine as de
            sys.modules["ipywidgets"] = None

            def until_exists(op_ctx, name):
                while not os.path.exists(name):
                    time.sleep(0.001)
                print("saw", name)
        """)
        yield run_cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def text_of(content):
    return content.get("data", {}).get("text/plain", "")


@pytest.mark.parametrize("mode", ["threaded", "shuffle"])
def test_the_bar_updates_one_output(run_cell, mode):
    def release_next_op(content):
        for done in 0, 1:
            if f"{done}/2 ops" in text_of(content):
                (run_cell.folder / f"{mode}{done}").touch()

    outputs = run_cell(
        f"""
        with de.Engine(mode="{mode}") as engine:
            var = engine.new_var()
            for n in range(2):
                engine.push(until_exists, f"{mode}{{n}}", writes=var)
            de.wait(var, progress=True)
        """,
        release_next_op,
    )
    kinds, bars = zip(*[output for output in outputs if output[0] != "stream"], strict=True)
    assert kinds[0] == "display_data" and set(kinds[1:]) == {"update_display_data"}
    assert len({bar["transient"]["display_id"] for bar in bars}) == 1
    assert text_of(bars[-1]).startswith("100%  2/2 ops") and "━" in bars[-1]["data"]["text/html"]
    printed = "".join(content["text"] for kind, content in outputs if kind == "stream")
    assert printed == f"saw {mode}0\nsaw {mode}1\n"


def test_interrupting_the_kernel_ends_the_wait(run_cell):
    seen = []

    def interrupt_once(content):
        seen.append(content)
        if len(seen) == 2:
            run_cell.interrupt()

    outputs = run_cell(
        """
        engine, gate = de.Engine(), threading.Event()
        engine.push(lambda op_ctx: gate.wait())
        engine.wait_for_all(progress=True)
        """,
        interrupt_once,
    )
    assert "stopped after" in text_of(outputs[-2][1])
    assert outputs[-1][1]["ename"] == "KeyboardInterrupt"
    assert run_cell("gate.set(); engine.close()") == []


def test_each_trace_shows_its_own_report(run_cell):
    outputs = run_cell("""
        traces = []
        with de.Engine() as engine:
            for name in "first-op", "second-op":
                with engine.trace(f"{name[0]}.json") as trace:
                    engine.push(lambda op_ctx: None, name=name)
                traces.append(trace)
        display(traces[0])
        traces[1]
    """)
    assert [kind for kind, _ in outputs] == ["display_data", "execute_result"]
    pages = [page_of(content["data"]["text/html"]) for _, content in outputs]
    assert [("first-op" in page, "second-op" in page) for page in pages] == [
        (True, False),
        (False, True),
    ]
