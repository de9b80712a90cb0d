import contextvars
import copy
import functools

import numpy as np
import pytest

import depengine as de
from tests.support import TIMEOUT, next_line, notes, nothing


def test_an_op_gets_its_context_and_arguments(engine):
    op_ctx, *args = engine.push(lambda *args: args, 1, "two").result(TIMEOUT)
    assert isinstance(op_ctx, de.OpContext)
    assert args == [1, "two"]
    assert (op_ctx.is_train, op_ctx.need_grad, op_ctx.requested) == (False, False, ())
    assert (op_ctx.cancel_requested, op_ctx.input_error, op_ctx.get_stream()) == (False, None, None)


@pytest.mark.parametrize("flag", ["is_train", "need_grad"])
def test_flags_reach_the_op(engine, flag):
    op_ctx = engine.push(lambda op_ctx: op_ctx, **{flag: True}).result(TIMEOUT)
    assert (op_ctx.is_train, op_ctx.need_grad) == (flag == "is_train", flag == "need_grad")


def test_the_run_context_is_that_of_the_push(engine):
    def where(**options):
        return engine.push(lambda op_ctx: op_ctx.run_ctx, **options).result(TIMEOUT)

    run_ctx = where()
    assert run_ctx.get_ctx() == run_ctx.ctx == de.cpu()
    assert (run_ctx.stream, run_ctx.aux_stream, run_ctx.get_stream()) == (None, None, None)
    assert run_ctx.xp is np
    assert where(ctx="CPU:3").ctx == de.cpu(3)
    with de.cpu_pinned():
        assert where().ctx == de.cpu_pinned()
        assert where(ctx=de.cpu(1)).ctx == de.cpu(1)


def test_an_op_runs_in_a_copy_of_the_context_variables(engine):
    request = contextvars.ContextVar("request")

    def swap(op_ctx):
        return request.set("changed").old_value

    request.set("first")
    op = engine.push(swap)
    request.set("second")
    assert (op.result(TIMEOUT), request.get()) == ("first", "second")


def test_errstate_at_the_push_applies(engine):
    with np.errstate(divide="raise"):
        op = engine.push(lambda _: np.ones(1) / 0)
    assert isinstance(op.exception(TIMEOUT), FloatingPointError)


def test_names_and_push_sites(engine):
    class Layer:
        def __call__(self, op_ctx):
            pass

        def forward(self, op_ctx):
            pass

    functions = [nothing, functools.partial(nothing), Layer(), Layer().forward]
    assert [engine.push(fn).name for fn in functions] == ["nothing", "nothing", "Layer", "forward"]
    site = next_line()
    op = engine.push(nothing, name="größe 名")
    assert f"'größe 名' pushed at {site}" in repr(op)


@pytest.mark.parametrize("method", ["push", "push_async"])
@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("reads", "name", TypeError),
        ("reads", None, TypeError),
        ("writes", [3], TypeError),
        ("overwrites", 3, TypeError),
        ("ctx", 0, TypeError),
        ("ctx", "tpu:0", ValueError),
        ("priority", 1.5, TypeError),
        ("priority", 2**70, ValueError),
        ("prop", "NORMAL", TypeError),
        ("name", 3, TypeError),
        ("requests", ["RANDOM"], TypeError),
    ],
)
def test_a_bad_argument_is_named_and_changes_nothing(threaded, method, argument, value, error):
    var = threaded.new_var()
    good = {"reads": [var], "writes": [var], "overwrites": [var]}
    with pytest.raises(error, match=argument):
        getattr(threaded, method)(nothing, **{**good, argument: value})
    threaded.wait_to_write(var, 0)
    assert threaded.stats()["pushed"] == 0


def test_a_function_must_be_callable(threaded):
    with pytest.raises(TypeError, match="fn must be callable"):
        threaded.push(None)


def test_an_op_cannot_be_written(threaded):
    with pytest.raises(TypeError, match="writes: an Op can only be read"):
        threaded.push(nothing, writes=threaded.push(nothing))


def test_targets_of_another_engine_are_refused(threaded, single):
    for target in (single.new_var(), single.push(nothing)):
        with pytest.raises(ValueError, match=r"reads: .* another engine"):
            threaded.push(nothing, reads=[target])


def test_a_variable_shows_its_name_and_cannot_be_copied(threaded):
    var = threaded.new_var("raw")
    assert (var.name, repr(var)) == ("raw", "<Var 'raw', version 0>")
    with pytest.raises(TypeError, match="new_var"):
        copy.deepcopy(var)
    with pytest.raises(TypeError, match="name must be a string"):
        threaded.new_var(3)


def test_a_function_whose_body_would_never_run_is_an_error(threaded):
    def generator(op_ctx):
        yield

    async def coroutine():
        pass

    with pytest.raises(TypeError, match="runs none of it"):
        threaded.push(generator)
    with pytest.raises(TypeError, match="nothing would await"):
        threaded.push(lambda _: coroutine()).result(TIMEOUT)


def test_forgetting_op_ctx_is_explained(threaded):
    def explanation(fn):
        return notes(threaded.push(fn).exception(TIMEOUT))

    assert "fn(op_ctx, *args)" in explanation(lambda: None)
    assert "fn(op_ctx, *args)" not in explanation(lambda op_ctx: nothing())


def test_a_variable_is_made_only_by_an_engine():
    for args in ([], [None], ["name"]):
        with pytest.raises(TypeError, match="new_var"):
            de.Var(*args)
