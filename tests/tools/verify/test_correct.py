"""A correct program is never accused."""

import re
from pathlib import Path

import pytest

from tests.test_docs import code_of, skip_without_numba
from tests.tools.verify.scripts import line_of, verify, write

ROOT = Path(__file__).parents[3]

CORRECT = {
    "memory": """
        for size in (3, 50, 5000):
            for turn in range(3):
                de.task(lambda n: np.full(n, np.pi).sum())(size)
                x, y = np.empty(size), np.empty(size)
                de.task(lambda x: x[:1].fill(1), writes="x")(x)
                de.task(lambda y: y[:1].fill(np.nan), overwrites="y")(y)
                de.task(lambda x, n: np.empty(n))(x, size)
        old = np.random.default_rng().random(4)
        fill(old, 1)
    """,
    "values": """
        @de.task(returns=2)
        def gather(x, into: de.Sum):
            into += x
            return x + 1, x + 2
        for turn in range(12):
            first, second = gather(a, b)
            add(first, second), add(a, first), total(first)
            gather(a, second)
    """,
    "objects": """
        import functools, logging, pathlib, tempfile
        class Table:
            def __init__(self):
                self.rows, self.log, self.memo = np.arange(4.0), logging.getLogger("x"), {}
                self._last, self.born, self.me = None, time.time(), self
                self.stats = Box(lock=threading.Lock(), calls=0, seen=[])
            @functools.cached_property
            def squares(self):
                return self.rows ** 2
        @de.task
        def look(table, i):
            table._last = table.memo[i] = i
            with table.stats.lock:
                table.stats.calls += 1
                table.stats.seen.append(i)
            return table.squares[i], table, {Box(), Box(i=i), "x", "y"}, repr(object())
        table = Table()
        for i in range(4):
            look(table, i)
            table.unused = i
        with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w") as file:
            de.task(lambda path: path.write_text("x"), writes="path")(pathlib.Path(folder, "f"))
            de.task(lambda name, file: file.write("x"))(folder, file)
            de.wait()
    """,
    "objects that are replaced": """
        boxes = [Box(n=0) for _ in range(3)]
        for _ in range(3):
            de.task(lambda boxes: Box(n=boxes.pop().n + 1), writes="boxes")(boxes)
    """,
    "fields": """
        class Model:
            def __init__(self):
                self.all = np.zeros((2, 4))
                self.u, self.v = self.all
                self.views, self.dt = [self.u, self.v], 1
            @de.task(reads=["self.dt"], writes=["self.u"])
            def step_u(self):
                self.u += self.dt
            @de.task(reads=["self.dt"], writes=["self.v"])
            def step_v(self):
                self.v += self.dt
                return self
        model = Model()
        for model.dt in range(3):
            model.step_u(), model.step_v()
    """,
    "variables and random resources": """
        def draw(op_ctx, x, i, order):
            order.append(i)
            x[i] = op_ctx.requested[0].get_random().random()
            return x
        order = []
        for other in (engine, de.Engine(), de.Engine(seed=1, mode="shuffle")):
            variables = [other.new_var() for _ in range(4)]
            for i, var in enumerate(variables):
                other.push(draw, a, i, order, writes=var, requests=de.ResourceRequest.RANDOM)
            other.push(lambda op_ctx: a.sum(), reads=variables).result()
        rng = np.random.default_rng(0)
        for _ in range(3):
            de.task(lambda rng: rng.random())(rng)
    """,
    "pushes from ops and callbacks": """
        def parent(op_ctx, i):
            add(a, i)
        for i in range(4):
            engine.push(parent, i).add_done_callback(lambda op, i=i: add(b, i))
        add(a, 7)
        de.wait()
        total(a), total(b)
    """,
    "pushes from threads and trio": """
        import trio
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda i: add(a, i).result(), range(9)))
        async def request(i):
            await trio.lowlevel.checkpoint()
            await add(b, i)
        async def main():
            async with trio.open_nursery() as nursery:
                for i in range(9):
                    nursery.start_soon(request, i)
        trio.run(main)
        total(a), total(b)
    """,
    "failures and cancellation": """
        de.task(lambda x: 1 / 0, writes="x")(a)
        assert total(a).exception() is not None
        fill(b, 1).cancel()
        try:
            de.wait()
        except ZeroDivisionError:
            sys.exit(0)
    """,
    "fork": """
        fill(a, 1).result()
        if (pid := os.fork()) == 0:
            add(a, os.getpid()).result()
            sys.exit(0)
        os.waitpid(pid, 0)
        total(a)
    """,
}


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_script_passes(name, tmp_path):
    assert "All runs agree" in verify(write(tmp_path, CORRECT[name]), 0, "--orders", "3")


def test_text_that_may_be_a_time_gives_only_a_note(tmp_path):
    source = """
        box = Box(name="m")
        de.task(lambda box: None, writes="box")(box)
        op = fill(a, 1)
        is_done = op.done
        print(f"{len(a)} {a.shape} {box.name} {is_done()}")  # here
        de.wait(a[:1])
        seconds = float(fill(a[1:], 2).done())
        print(f"{a[0]} after {seconds}")
        print(fill(b, 1).state)
    """
    path = write(tmp_path, source)
    assert f"Note: {line_of(path, 'here')} printed" in verify(path, 0, "--seed", "1")


def test_a_script_that_waits_for_an_event_does_not_hang(tmp_path):
    source = """
        event = threading.Event()
        de.task(lambda: event.set())()
        assert event.wait(30)
    """
    assert "run early" in verify(write(tmp_path, source), 0, "--seed", "1")


@pytest.mark.parametrize("value", ["np.random.rand()", "time.perf_counter()"])
def test_chance_cannot_be_judged(value, tmp_path):
    path = write(tmp_path, f"de.task(lambda: {value})()  # here")
    output = verify(path, 2)
    assert "two serial runs differ" in output and line_of(path, "here") in output


def test_chance_that_spares_the_first_serial_runs_cannot_be_judged(tmp_path):
    source = """
        with open("runs", "a") as runs:
            total(runs.tell() == 2)
            runs.write(".")
    """
    assert "did not repeat" in verify(write(tmp_path, source), 2, cwd=tmp_path)


def test_a_difference_after_a_cancellation_cannot_be_judged(tmp_path):
    path = write(tmp_path, "total(fill(a, 1).cancel())")
    assert "cancelled" in verify(path, 2)


def test_the_readme_passes(tmp_path):
    (path := tmp_path / "readme.py").write_text(code_of(ROOT / "README.md"), "utf-8")
    assert re.fullmatch(r"All runs agree: compared \d+ op\(s\) in 5 order\(s\).\n", verify(path, 0))


SMALL = {
    "shallow_water.py": ["--size", "32", "--steps", "20"],
    "cholesky_in_place.py": ["--size", "96", "--tile", "32", "--repeats", "1"],
    "heat.py": ["--size", "16"],
    "kernel_ridge.py": ["--copies", "1"],
    "label_spreading.py": ["--rounds", "5"],
}
# These need a model of a GPU, and clients.
DRIVERS = {
    "gpu_pipeline.py": """
        from tests.gpu.backends import backend
        backend()
        from examples.gpu_pipeline import main
        main()
    """,
    "inference_server.py": """
        import trio
        from examples.inference_server import Server
        async def main():
            async with de.Engine() as engine, trio.open_nursery() as nursery:
                server = Server(engine, timeout=30)
                for i in range(6):
                    nursery.start_soon(server.answer, {"x": [i] * 64} if i % 3 else {"scale": 2})
        trio.run(main)
    """,
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.name)
def test_every_example_passes(path, tmp_path):
    skip_without_numba(path.read_text("utf-8"))
    arguments = SMALL.get(path.name, [])
    if path.name in DRIVERS:
        path = write(tmp_path, f"\n        sys.path.append({str(ROOT)!r}){DRIVERS[path.name]}")
    assert "All runs agree" in verify(path, 0, "--orders", "1", arguments=arguments)
