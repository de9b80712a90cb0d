"""GPU ops beside plain CuPy on one stream, and beside hand-written streams and graphs."""

import argparse
import statistics
import time

import cupy
import cupyx

import depengine as de
from depengine import operators

REPEATS = 7
STREAMS = 4

# One block for about 0.2 ms: it leaves nearly all of the GPU free.
_narrow = cupy.ElementwiseKernel(
    "", "float32 x", "for (int k = 0; k < 5000; k++) x = cosf(x)", "narrow"
)
_heavy = cupy.ElementwiseKernel(
    "", "float32 x", "for (int k = 0; k < 400; k++) x = cosf(x)", "wide"
)


def new_stream():
    return cupy.cuda.Stream(non_blocking=True)


def follow(waiter, leader):
    waiter.wait_event(leader.record(cupy.cuda.Event(disable_timing=True)))


class SmallKernels:
    """A chain of tiny kernels: the cost of a launch."""

    ops = 5000

    def __init__(self):
        self.x, self.stream = cupy.zeros(32, "f4"), new_stream()

    def step(self, op_ctx=None):
        self.x += 1

    def plain(self):
        for _ in range(self.ops):
            self.step()

    def by_hand(self):
        with self.stream:
            self.plain()

    def pushed(self, engine):
        var, step = engine.new_var(), self.step
        for _ in range(self.ops):
            engine.push(step, writes=var)


class Independent:
    """Kernels that each underfill the GPU."""

    ops = 400

    def __init__(self):
        self.arrays = [cupy.zeros(128, "f4") for _ in range(self.ops)]
        self.streams = [new_stream() for _ in range(STREAMS)]

    def plain(self):
        for x in self.arrays:
            _narrow(x)

    def by_hand(self):
        for index, x in enumerate(self.arrays):
            with self.streams[index % STREAMS]:
                _narrow(x)

    def pushed(self, engine):
        for x in self.arrays:
            engine.push(lambda op_ctx, x: _narrow(x), x, writes=engine.new_var())


class Pipeline:
    """Upload, compute and download, through three buffers."""

    ops = 48

    def __init__(self, size=2**23):
        self.source, self.target = (cupyx.zeros_pinned(size, "f4") for _ in range(2))
        self.buffers = [cupy.zeros(size, "f4") for _ in range(3)]
        self.streams = [new_stream() for _ in range(3)]

    def upload(self, op_ctx, x):
        x.set(self.source)

    def download(self, op_ctx, x):
        x.get(out=self.target, blocking=False)

    def plain(self):
        for batch in range(self.ops):
            x = self.buffers[batch % 3]
            self.upload(None, x)
            _heavy(x)
            self.download(None, x)

    def by_hand(self):
        up, compute, down = self.streams
        free = {}
        for batch in range(self.ops):
            x = self.buffers[batch % 3]
            if batch >= 3:
                up.wait_event(free[batch % 3])
            with up:
                self.upload(None, x)
            follow(compute, up)
            with compute:
                _heavy(x)
            follow(down, compute)
            with down:
                self.download(None, x)
            free[batch % 3] = down.record(cupy.cuda.Event(disable_timing=True))

    def pushed(self, engine):
        variables = [engine.new_var() for _ in self.buffers]
        for batch in range(self.ops):
            x, var = self.buffers[batch % 3], variables[batch % 3]
            engine.push(self.upload, x, overwrites=var, prop=de.FnProperty.COPY_TO_GPU)
            engine.push(lambda op_ctx, x: _heavy(x), x, writes=var)
            engine.push(self.download, x, reads=var, prop=de.FnProperty.COPY_FROM_GPU)


class AuxStream:
    """A chain of ops that each have two branches."""

    ops = 200

    def __init__(self):
        self.a, self.b = cupy.zeros(128, "f4"), cupy.zeros(128, "f4")
        self.main, self.aux = new_stream(), new_stream()

    def plain(self):
        for _ in range(self.ops):
            _narrow(self.a)
            _narrow(self.b)

    def by_hand(self):
        for _ in range(self.ops):
            follow(self.aux, self.main)
            with self.aux:
                _narrow(self.a)
            with self.main:
                _narrow(self.b)
            follow(self.main, self.aux)

    def branches(self, op_ctx):
        with op_ctx.get_gpu_aux_stream() as aux:
            with aux.get_stream():
                _narrow(self.a)
            _narrow(self.b)

    def pushed(self, engine):
        var = engine.new_var()
        for _ in range(self.ops):
            engine.push(self.branches, writes=var)


class Dropout:
    """A chain of dropouts. Plain CuPy keeps one generator, whereas each op has its own draws."""

    ops = 1000

    def __init__(self, size=2**16):
        self.x, self.stream = cupy.ones(size, "f4"), new_stream()
        self.generator = cupy.random.default_rng(0)
        self.tensor = operators.tensor(self.x, de.gpu())

    def plain(self):
        x = self.x
        for _ in range(self.ops):
            x = x * ((self.generator.random(x.shape) >= 0.001).astype(x.dtype) / 0.999)

    def by_hand(self):
        with self.stream:
            self.plain()

    def pushed(self, engine):
        x = self.tensor
        with operators.record():
            for _ in range(self.ops):
                x = operators.dropout(x, p=0.001)


class GraphChain:
    """A chain of tiny kernels: as a loop, captured by hand, and compiled as a CUDA graph."""

    ops = 200
    launches = 50
    branches = 1

    def __init__(self):
        self.arrays = [cupy.zeros(32, "f4") for _ in range(self.branches)]
        self.streams = [new_stream() for _ in range(self.branches)]
        main, *others = self.streams
        main.begin_capture()
        for stream in others:
            follow(stream, main)
        for index in range(self.ops):
            with self.streams[index % self.branches]:
                self.step(None, self.arrays[index % self.branches])
        for stream in others:
            follow(main, stream)
        self.captured = main.end_capture()

        engine = de.current_engine()
        with engine.capture() as graph:
            for index in range(self.ops):
                x = self.arrays[index % self.branches]
                engine.push(self.step, x, writes=[x])
        self.compiled = graph.compile(cuda_graph=True)

    def step(self, op_ctx, x):
        x += 1

    def plain(self):
        arrays = [self.arrays[index % self.branches] for index in range(self.ops)]
        for _ in range(self.launches):
            for x in arrays:
                x += 1

    def by_hand(self):
        for _ in range(self.launches):
            self.captured.launch(self.streams[0])

    def pushed(self, engine):
        for _ in range(self.launches):
            self.compiled.launch()


class GraphBranches(GraphChain):
    """The same kernels, in independent chains."""

    branches = STREAMS


CASES = SmallKernels, Independent, Pipeline, AuxStream, Dropout, GraphChain, GraphBranches


def seconds(run):
    start = time.perf_counter()
    run()
    cupy.cuda.Device().synchronize()
    return time.perf_counter() - start


def measure(case, engine, repeats):
    def pushed():
        case.pushed(engine)
        engine.wait_for_all()

    cupy.cuda.Device().synchronize()
    rounds = [
        [seconds(run) for run in (case.plain, case.by_hand, pushed)] for _ in range(repeats + 1)
    ]
    warm = zip(*rounds[1:], strict=True)
    steps = case.ops * getattr(case, "launches", 1)
    return [statistics.median(times) / steps * 1e6 for times in warm]


def make_tiny(kind):
    tiny = type(kind.__name__, (kind,), {"ops": 4})
    return tiny(size=64) if kind in (Pipeline, Dropout) else tiny()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="only check that every case runs")
    is_tiny = parser.parse_args().tiny
    repeats = 1 if is_tiny else REPEATS
    name = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"µs per step on {name}, median of {repeats}")
    titles = ["one stream", "by hand", "depengine", "/ one stream", "/ by hand"]
    print(f"{'':14}" + "".join(f"{title:>14}" for title in titles))
    with de.Engine(gpu_streams=STREAMS) as engine, de.gpu():
        for case in CASES:
            plain, by_hand, ours = measure(make_tiny(case) if is_tiny else case(), engine, repeats)
            row = plain, by_hand, ours, ours / plain, ours / by_hand
            print(f"{case.__name__:14}" + "".join(f"{value:14.2f}" for value in row))
    print("The target for a CUDA graph is at most 0.20 of the time on one stream.")


if __name__ == "__main__":
    main()
