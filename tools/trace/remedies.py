"""The code that each finding suggests. A name from the trace is used only if it is valid Python."""

from __future__ import annotations

import re
from keyword import iskeyword

from .variables import PART

_PATH = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*|\[\d+\]|\['\w+'\])*")


def _function(op_name: str) -> str:
    name = op_name.removesuffix(PART).rpartition(".")[2]
    return name if name.isidentifier() and not iskeyword(name) else "function"


def _expression(argument: str) -> str:
    return argument if _PATH.fullmatch(argument) and not iskeyword(argument) else "array"


def more_workers(workers: int, lacks_cores: bool) -> str:
    where = f"  # on a machine with {workers} cores" if lacks_cores else ""
    return f"engine = de.Engine(workers={workers}){where}"


def engine_with(settings: str) -> str:
    return f"engine = de.Engine({settings})"


def without_gil(op_name: str) -> str:
    return (
        "@de.task\n@numba.njit(nogil=True)  # if it loops in Python\n"
        f"def {_function(op_name)}(...):"
    )


def warm_up(op_name: str) -> str:
    return f"{_function(op_name)}(*small_inputs).result()  # once, before the part that you time"


def reduction(op_name: str, argument: str) -> str:
    return f"@de.task\ndef {_function(op_name)}(..., {_expression(argument)}: de.Sum):"


def field_marks(op_name: str, argument: str) -> str:
    owner = _expression(argument)
    return (
        f'@de.task(reads=["{owner}.field_read"], writes=["{owner}.field_written"])\n'
        f"def {_function(op_name)}({'' if owner == 'self' else '..., '}{owner}, ...):"
    )


def reads_self(op_name: str) -> str:
    return f"@de.task\ndef {_function(op_name)}(self: de.In, ...):"


def wrapper(op_name: str) -> str:
    name = _function(op_name)
    return f"@de.task\ndef call_{name}(*args):\n    return {name}(*args)"


def own_output(argument: str) -> str:
    array = _expression(argument)
    return f"{array} = np.empty_like({array})  # before each call"


def combine_parts(op_name: str, argument: str) -> str:
    return (
        f"parts = [{_function(op_name)}(item) for item in items]  # each returns its part\n"
        f"de.task(combine, writes=[1])(parts, {_expression(argument)})"
    )


def read_only(argument: str) -> str:
    return f"{_expression(argument)}.flags.writeable = False"


def snapshot(reader: str, argument: str, is_array: bool) -> str:
    array = "instance" if argument == "self" else _expression(argument)
    return (
        f"snapshot = de.task({'np.copy' if is_array else 'copy.deepcopy'})({array})\n"
        f"{_function(reader)}(..., snapshot)  # in place of {array}"
    )


def two_variables() -> str:
    return (
        "variables = [engine.new_var(), engine.new_var()]  # each guards a buffer of its own\n"
        "variable = variables[step % 2]"
    )


def wait_later(op_name: str) -> str:
    return (
        f"ops = [{_function(op_name)}(item) for item in items]\n"
        "results = [op.result() for op in ops]"
    )


def compiled_graph() -> str:
    return (
        "with engine.capture() as graph:\n"
        "    one_round()  # the calls that repeat\n"
        "graph.compile().launch(times=rounds).result()"
    )


def async_op(op_name: str) -> str:
    return f"@de.task\nasync def {_function(op_name)}(...):  # if it waits for I/O"


def prepare_in_op(op_name: str) -> str:
    name = _function(op_name)
    return f"{name}(de.task(prepare)(item))  # in place of {name}(prepare(item))"
