"""The random generator of a GPU op."""

import itertools

import numpy as np
import pytest
from scipy import stats

import depengine as de
from depengine import operators as ops
from tests.gpu.support import GPU, settled
from tests.support import TIMEOUT

RANDOM = de.ResourceRequest.RANDOM
DISTRIBUTIONS = {"random": "uniform", "standard_normal": "norm", "standard_exponential": "expon"}
# These methods use CuPy's precompiled kernels. The arguments are those before `size`.
PRECOMPILED = {
    "beta": (1.0, 2.0),
    "binomial": (5, 0.5),
    "geometric": (0.5,),
    "hypergeometric": (5, 5, 3),
    "integers": (0, 9),
    "logseries": (0.5,),
    "poisson": (2.0,),
    "standard_gamma": (2.0,),
}


def push_draw(engine, fn, **options):
    def draw(op_ctx):
        return fn(op_ctx.requested[0].get_random())

    return engine.push(draw, requests=RANDOM, **{"ctx": GPU, **options})


@pytest.fixture
def draw(make_engine):
    engine = make_engine(seed=5)
    return lambda fn: push_draw(engine, fn).result(TIMEOUT)


@pytest.fixture
def rng(draw):
    return draw(lambda rng: rng)


def allocations(cupy, fn):
    sizes = []

    class Hook(cupy.cuda.MemoryHook):
        def malloc_preprocess(self, size, **details):
            sizes.append(size)

    with Hook():
        fn()
    return sizes


@pytest.mark.parametrize("method", DISTRIBUTIONS)
@pytest.mark.parametrize("size", [1, 100_000])
def test_a_common_draw_allocates_only_its_result(threaded, cupy, method, size):
    def op(op_ctx):
        return allocations(cupy, lambda: getattr(op_ctx.requested[0].get_random(), method)(size))

    assert threaded.push(op, ctx=GPU, requests=RANDOM).result(TIMEOUT) == [8 * size]


def test_a_dropout_allocates_no_state(make_engine, cupy):
    with make_engine(mode="serial").activate(), ops.record():
        x = ops.ones(8, ctx=GPU)
        assert max(allocations(cupy, lambda: ops.dropout(x).numpy())) <= 512


@pytest.mark.parametrize(
    ("size", "threads"), [(None, 256), (0, 256), (4097, 512), ((100, 1000), 6400), (10**6, 16384)]
)
def test_other_draws_have_a_state_in_proportion_up_to_a_limit(cupy, rng, size, threads):
    assert allocations(cupy, lambda: rng.integers(9, size=size))[0] == 64 * threads


@pytest.mark.parametrize("method", PRECOMPILED)
def test_each_method_finds_the_size_of_its_draw(cupy, rng, monkeypatch, method):
    """The stand-in lacks most of these kernels, so the call ends where the state is made."""

    def stop(seed, size):
        raise InterruptedError(size)

    monkeypatch.setattr(cupy.random, "Philox4x3210", stop)
    args = PRECOMPILED[method]
    calls = [((*args, (2, 4096)), {}), (args, {"size": 8192})]
    if method != "integers":
        calls.append(((cupy.empty(8192), *args[1:]), {}))
    for args, kwargs in calls:
        with pytest.raises(InterruptedError, match=r"^512$"):
            getattr(rng, method)(*args, **kwargs)


def test_cupys_kernels_get_more_than_32_bits_of_the_seed(draw):
    seeds = [int(draw(lambda rng: rng.bit_generator._seed)) for _ in range(8)]
    assert len({seed >> 32 for seed in seeds}) == 8 and max(seeds) < 2**63


@pytest.mark.parametrize(
    ("key", "counter", "expected"),
    [
        (0, (0, 0), (0xE169C58D_6627E8D5, 0x9B00DBD8_BC57AC4C)),
        (2**64 - 1, (2**64 - 1, 2**64 - 1), (0x41C83B0E_408F276D, 0x6D5451FD_A20BC7C6)),
        (
            0x299F31D0_A4093822,
            (0x85A308D3_243F6A88, 0x03707344_13198A2E),
            (0x94FDCCEB_D16CFE09, 0x24126EA1_5001E420),
        ),
    ],
)
def test_the_bits_are_philoxs_known_answers(cupy, key, counter, expected):
    from depengine.ctx.cuda.generator import PHILOX

    body = "Bits bits = philox(key, a, b); low = bits.low; high = bits.high"
    kernel = cupy.ElementwiseKernel(
        "uint64 key, uint64 a, uint64 b", "uint64 low, uint64 high", body, preamble=PHILOX
    )
    found = kernel(*map(np.uint64, (key, *counter)), cupy.empty((), "u8"), cupy.empty((), "u8"))
    assert tuple(map(int, found)) == expected


def test_draws_depend_only_on_the_seed_and_the_push_order(cupy):
    def both(rng):
        return rng.random(4), rng.integers(2**40, size=4), rng.standard_normal(4)

    def draws(seed, **settings):
        with de.Engine(seed=seed, **settings) as engine:
            props = list(de.FnProperty) * 2
            devices = itertools.cycle(range(de.num_gpus() if settings else 1))
            pushed = [push_draw(engine, both, prop=p, ctx=de.gpu(next(devices))) for p in props]
        return np.array([[part.get() for part in op.result()] for op in pushed])

    expected = draws(3)
    for settings in (
        {"mode": "serial"},
        {"mode": "shuffle"},
        {"gpu_streams": 1},
        {"gpu_streams": 5},
    ):
        assert np.array_equal(draws(3, **settings), expected)
    assert len(np.unique([expected, draws(4)])) == 2 * expected.size


def test_successive_ops_and_calls_are_independent(draw):
    pairs = [draw(lambda rng: (rng.random(4096), rng.random(4096))) for _ in range(32)]
    rows = np.array([row.get() for pair in pairs for row in pair])
    assert len(np.unique(rows)) == rows.size
    # The standard error of a correlation is 1 / 64.
    assert abs(np.corrcoef(rows) - np.eye(64)).max() < 5 / 64
    assert stats.kstest(rows[:, :8].ravel(), "uniform").pvalue > 1e-4


@pytest.mark.parametrize("method", DISTRIBUTIONS)
@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_statistics(draw, method, dtype):
    found = draw(lambda rng: getattr(rng, method)(250_000, dtype)).get()
    assert found.dtype == dtype and np.isfinite(found).all()
    assert stats.kstest(found, DISTRIBUTIONS[method]).pvalue > 1e-4
    assert abs(np.corrcoef(found[1:], found[:-1])[0, 1]) < 4 / 500


@pytest.mark.parametrize("method", DISTRIBUTIONS)
def test_every_item_of_out_is_drawn(cupy, draw, method):
    whole = settled(cupy, -99, (6, 4))
    out = whole[::2].T
    assert draw(lambda rng: getattr(rng, method)(out=out)) is out
    assert len(np.unique(whole.get()[::2])) == 12 and (whole.get()[1::2] == -99).all()


def test_it_is_a_generator_of_cupys(cupy, rng):
    assert isinstance(rng, cupy.random.Generator) and cupy.random.default_rng(rng) is rng
    assert [rng.random(size).shape for size in (None, 0, [2, 3])] == [(), (0,), (2, 3)]
    assert rng.random(3, "f2").dtype == "f2" and rng.uniform(size=3, dtype="f4").dtype == "f4"
    found = rng.uniform(cupy.array([0.0, 10.0]), 11, (500, 2)).get()
    assert np.allclose([found.min(0), found.max(0)], [[0, 10], [11, 11]], atol=0.2)
    assert set(rng.integers(2, 5, 200).get()) == {2, 3, 4}
    assert 2.8 < rng.exponential(3.0, 10_000).get().mean() < 3.2
    assert len(set(rng.bit_generator.random_raw(8).get())) == 8


def test_half_precision_draws_stay_below_one(draw):
    found = draw(lambda rng: rng.random(100_000, "f2")).get()
    assert (found.min(), found.max()) == (0, 1 - 2**-11)


def test_bad_arguments(cupy, rng):
    with pytest.raises(TypeError, match="floating-point type, not int32"):
        rng.random(3, "i4")
    for out in (np.empty(3), cupy.empty(3, "f4")):
        with pytest.raises(TypeError, match="CuPy array whose dtype is float64"):
            rng.random(out=out)
    with pytest.raises(ValueError, match=r"size is 2, but the shape of out is \(3,\)"):
        rng.standard_normal(2, out=cupy.empty(3))
