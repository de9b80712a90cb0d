import dataclasses
import traceback

import pytest

import depengine as de
from tests.support import TIMEOUT, Boom, boom, held, next_line, notes, nothing


def fail(engine, var):
    """Leave `var` failed, and the failure reported."""
    assert isinstance(engine.push(boom, writes=var).exception(TIMEOUT), Boom)


def test_a_failure_spreads_through_writes_and_no_further(engine):
    source, a, b, other = (engine.new_var() for _ in range(4))
    ops = [
        engine.push(boom, reads=source, writes=a),
        engine.push(nothing, reads=a, writes=b),
        engine.push(nothing, writes=b),
        engine.push(nothing, reads=source, writes=other),
    ]
    engine.wait_for_var(other, TIMEOUT)
    engine.wait_to_write(source, TIMEOUT)
    with pytest.raises(Boom):
        engine.wait_for_var(b, TIMEOUT)
    assert [op.state for op in ops] == ["failed", "skipped", "skipped", "done"]
    assert (a.version, b.version, other.version) == (0, 0, 1)


def test_the_first_wait_raises_the_error_and_later_ones_explain(engine):
    a, b = engine.new_var(), engine.new_var()
    site = next_line()
    op = engine.push(boom, "no such file", writes=[a, b])
    with pytest.raises(Boom) as first:
        engine.wait_for_var(a, TIMEOUT)
    assert f"'boom' pushed at {site}" in notes(first.value)
    assert traceback.extract_tb(first.value.__traceback__)[-1].name == "boom"
    for var in (a, b):
        with pytest.raises(de.DependencyError) as later:
            engine.wait_for_var(var, TIMEOUT)
        for part in ("'boom'", site, "Boom: no such file", "clear_failure"):
            assert part in str(later.value)
    assert op.exception(0) is op.exception(0) is first.value
    engine.wait_for_all(TIMEOUT)


@pytest.mark.parametrize("kind", [SystemExit, GeneratorExit, StopIteration])
def test_any_exception_is_a_failure(engine, kind):
    def throw(op_ctx):
        raise kind

    engine.push(throw)
    with pytest.raises(kind):
        engine.wait_for_all(TIMEOUT)


def test_an_exception_that_resists_notes_and_printing_still_arrives(engine):
    @dataclasses.dataclass(frozen=True)
    class Awkward(Exception):
        def __str__(self):
            raise ValueError

    def throw(op_ctx):
        raise Awkward

    assert isinstance(engine.push(throw).exception(TIMEOUT), Awkward)


def test_successive_failures_that_write_nothing_each_raise_once(engine):
    for text in ("first", "second"):
        engine.push(boom, text)
        with pytest.raises(Boom, match=text):
            engine.wait_for_all(TIMEOUT)
        engine.wait_for_all(TIMEOUT)


def test_the_earliest_pushed_is_raised_and_the_rest_are_noted_and_logged(engine, caplog):
    with held(engine) as gate:
        engine.push(boom, "earliest", reads=gate)
        for _ in range(5):
            engine.push(boom, "repeated")
        engine.push(boom, "different")
    with pytest.raises(Boom, match="earliest") as raised:
        engine.wait_for_all(TIMEOUT)
    assert "6 other ops also failed" in notes(raised.value)
    assert "Boom: repeated" in notes(raised.value)
    logged = [(record.name, str(record.exc_info[1])) for record in caplog.records]
    assert logged == [("depengine", "repeated"), ("depengine", "different")]
    engine.wait_for_all(TIMEOUT)


def test_an_overwrite_heals_unless_it_needs_the_old_contents(engine):
    var = engine.new_var()
    fail(engine, var)
    for also in ("reads", "writes"):
        op = engine.push(nothing, overwrites=var, **{also: var})
        assert isinstance(op.exception(TIMEOUT), de.DependencyError)
    engine.push(nothing, overwrites=var)
    engine.wait_for_var(var, TIMEOUT)
    assert var.version == 1


@pytest.mark.parametrize("everything", [False, True])
def test_clear_failure_takes_its_place_in_push_order_and_reports_nothing(engine, everything):
    var = engine.new_var()
    with held(engine, writes=var):
        engine.push(boom, writes=var)
        before = engine.push(nothing, reads=var)
        engine.clear_failure(*([] if everything else [var]))
        after = engine.push(nothing, reads=var)
    engine.wait_to_write(var, TIMEOUT)
    assert (before.state, after.state) == ("skipped", "done")
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)


def test_a_callback_does_not_report(engine):
    engine.push(boom).add_done_callback(lambda op: op.state)
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)


def test_a_skip_after_the_report_is_a_new_failure(engine):
    var = engine.new_var()
    fail(engine, var)
    engine.push(nothing, reads=var, name="late")
    with pytest.raises(de.DependencyError, match=r"'late' .* was skipped.* 'boom'"):
        engine.wait_for_all(TIMEOUT)
    engine.wait_for_all(TIMEOUT)


def test_no_skip_sees_the_error_and_changes_no_failure(engine):
    bad, good = engine.new_var(), engine.new_var()
    failing = engine.push(boom, writes=bad)
    op = engine.push(lambda op_ctx: op_ctx.input_error, reads=bad, writes=good, no_skip=True)
    engine.push(nothing, overwrites=bad, no_skip=True)
    engine.wait_for_var(good, TIMEOUT)
    with pytest.raises(Boom):
        engine.wait_for_var(bad, TIMEOUT)
    assert op.result(0) is failing.exception(0)


def test_a_delete_runs_despite_a_failure(engine):
    var = engine.new_var()
    fail(engine, var)
    assert engine.delete_var(var, lambda _: "freed").result(TIMEOUT) == "freed"


def test_a_variable_that_only_orders_is_never_failed(engine):
    log = engine.new_var(carries_failure=False)
    fail(engine, log)
    engine.push(nothing, writes=log)
    engine.wait_for_var(log, TIMEOUT)
    assert log.version == 1


def test_reading_an_op_shares_its_failure(engine):
    failing = engine.push(boom)
    with pytest.raises(Boom):
        engine.push(nothing, reads=failing).result(TIMEOUT)
    with pytest.raises(de.DependencyError):
        engine.push(nothing, reads=failing).result(TIMEOUT)


def test_a_long_chain_of_skips_does_not_recurse(make_engine):
    engine = make_engine(max_pending=None)
    var = engine.new_var()
    with held(engine, writes=var):
        engine.push(boom, writes=var)
        for _ in range(50_000):
            engine.push(nothing, writes=var)
    with pytest.raises(Boom):
        engine.wait_for_all(TIMEOUT)
    assert engine.stats()["skipped"] == 50_000
