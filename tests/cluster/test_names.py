import os

import numpy as np
import pytest

import depengine as de
from tests import traces
from tests.cluster.tasks import add, process, spoil
from tests.support import TIMEOUT, Boom, notes

NAMES = {
    "surrogate": "a\udc80",
    "NUL": "a\0b",
    "long": "é" * 100_000,
    "path": "../a/b\n",
    "punctuation": "<-('",
}


@pytest.mark.parametrize("kind", NAMES)
def test_any_name_runs_remotely_and_is_kept(engine, client, file, kind):
    name, tile = NAMES[kind], np.zeros(1)
    with engine.trace(file):
        op = process.options(name=name)()
        assert op.result(TIMEOUT) != os.getpid() and op.name == name
        assert all(key.isascii() and len(key) < 100 for key in list(client.futures))
        add.options(name=name)(tile, 1)
        spoil.options(name=name)(tile)
        with pytest.raises(Boom) as caught:
            de.wait(tile, timeout=TIMEOUT)
    assert repr(name) in notes(caught.value) and tile[0] == 1
    assert [event["name"] for event in traces.events(file, cat="op")].count(name) == 3


@pytest.mark.parametrize("kind", NAMES)
def test_any_keyword_and_error_text_travel(engine, file, kind):
    text = NAMES[kind]

    @de.task
    def fail(**keywords):
        raise Boom(*keywords)

    with engine.trace(file), pytest.raises(Boom) as caught:
        fail(**{text: np.ones(1)}).result(TIMEOUT)
    assert caught.value.args == (text,)
    assert len(traces.events(file, cat="op")) == 1
