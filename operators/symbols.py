"""Symbolic graphs, which describe operator calls now and run them later."""

from __future__ import annotations

from itertools import count
from operator import attrgetter
from typing import Any

from .arithmetic import Arithmetic
from .buffer import Shape
from .entry import SimpleOpRegEntry
from .spec import as_shape, named_error
from .stateful import StatefulEntry
from .tape import record
from .tensor import ARITHMETIC, Tensor

_serials = count()


class Symbol(Arithmetic):
    """A variable, a call of an operator, or one of several outputs. ``ops.sym`` makes them."""

    def __init__(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        """`op` is a variable's name, an operator, or the position of an output of ``args[0]``."""
        self._serial = next(_serials)
        self._op, self._args, self._kwargs = op, args, kwargs
        inputs = args
        if isinstance(op, SimpleOpRegEntry):
            self._spec = op._spec_for(args)
            own = ("ctx", "dtype") if self._spec.arity == 0 else ()
            keywords = {name: value for name, value in kwargs.items() if name not in own}
            try:
                inputs, self._env = self._spec.parse(args, keywords, False, False)
            except (TypeError, ValueError) as error:
                raise named_error(op.name, error) from None
        if not all(isinstance(symbol, Symbol) for symbol in inputs):
            raise TypeError(f"{op.name}: its inputs must be symbols; see ops.sym.var")
        self._inputs: tuple[Symbol, ...] = inputs

    def infer_shape(self, /, **shapes: Any) -> Any:
        """Return the output's shape, given each variable's shape. Several outputs give a list.

        Raises `TypeError` unless the keywords are exactly the variables, and `ValueError` if the
        shapes do not fit an operator.
        """
        known: dict[Symbol, Any] = {}
        for symbol in self._graph(shapes):
            op, inputs = symbol._op, [known[one] for one in symbol._inputs]
            if isinstance(op, str):
                known[symbol] = as_shape(shapes[op])
            elif isinstance(op, int):
                known[symbol] = _pick(inputs[0], op, list)
            else:
                known[symbol] = symbol._infer_shape(inputs)
        return known[self]

    def bind(self, /, **tensors: Tensor) -> Executor:
        """Return an `Executor` that has these tensors for the variables.

        A floating-point tensor gets a gradient attached, unless it has one or is the result of a
        recorded call. Raises `TypeError` unless there is exactly one tensor for each variable.
        """
        return Executor(self._graph(tensors), tensors)

    def __getitem__(self, position: int) -> Symbol:
        """Return the symbol for one output of a stateful operator that has several."""
        return Symbol(range(position + 1)[position], (self,), {})

    __iter__ = None  # A symbol does not know how many outputs it has.

    def __repr__(self) -> str:
        return f"<Symbol {getattr(self._op, 'name', self._op)!r}>"

    def _apply(self, name: str, *operands: Any) -> Any:
        return Symbol(ARITHMETIC[name], operands, {})

    def _infer_shape(self, shapes: list[Shape]) -> Any:
        try:
            if isinstance(self._op, SimpleOpRegEntry):
                return self._spec.infer_shape(shapes, self._env)
            outputs = list(map(as_shape, self._op.create(**self._kwargs).infer_shape(shapes)))
        except (TypeError, ValueError) as error:
            raise named_error(self._op.name, error) from error.__cause__
        return outputs[0] if len(outputs) == 1 else outputs

    def _graph(self, given: dict[str, Any]) -> list[Symbol]:
        """Return the graph's symbols, oldest first. `given` must name exactly its variables."""
        found, fresh = {self}, [self]
        while fresh:
            new = set(fresh.pop()._inputs) - found
            found |= new
            fresh += new
        names = {symbol._op for symbol in found if isinstance(symbol._op, str)}
        if names != given.keys():
            raise TypeError(f"the variables are {sorted(names)}, but {sorted(given)} were given")
        return sorted(found, key=attrgetter("_serial"))


def _pick(outputs: Any, position: int, several: type) -> Any:
    outputs = outputs if isinstance(outputs, several) else [outputs]
    if position >= len(outputs):
        raise IndexError(f"there is no output {position}; the operator has {len(outputs)}")
    return outputs[position]


class Executor:
    """A symbol with tensors for its variables, and an instance for each stateful operator."""

    def __init__(self, graph: list[Symbol], tensors: dict[str, Tensor]) -> None:
        for name, tensor in tensors.items():
            if not isinstance(tensor, Tensor):
                raise TypeError(f"{name} is a {type(tensor).__name__}; wrap it with ops.tensor")
        for tensor in tensors.values():
            if tensor._origin is None and tensor.dtype.kind == "f":
                tensor.attach_grad()
        self._graph, self._tensors = graph, tensors
        self._instances = {
            symbol: symbol._op.create(**symbol._kwargs)
            for symbol in graph
            if isinstance(symbol._op, StatefulEntry)
        }
        self._output: Any = None

    def forward(self, is_train: bool = False) -> Any:
        """Push the graph, and return its output."""
        values: dict[Symbol, Any] = {}
        with record(is_train):
            for symbol in self._graph:
                op = symbol._op
                args = [values[arg] if isinstance(arg, Symbol) else arg for arg in symbol._args]
                if isinstance(op, str):
                    values[symbol] = self._tensors[op]
                elif isinstance(op, int):
                    values[symbol] = _pick(args[0], op, tuple)
                elif symbol in self._instances:
                    values[symbol] = self._instances[symbol](*args)
                else:
                    values[symbol] = op(*args, **symbol._kwargs)
        self._output = values[self._graph[-1]]
        return self._output

    def backward(self, out_grad: Tensor | None = None) -> None:
        """Push the backward pass of the last `forward`, which fills each tensor's ``grad``.

        Raises `RuntimeError` if there has been no `forward`, or if it had several outputs.
        """
        if not isinstance(self._output, Tensor):
            raise RuntimeError("backward() needs a forward() first, of a symbol with one output")
        self._output.backward(out_grad)

    def __repr__(self) -> str:
        return f"<Executor of {self._graph[-1]!r}, binding {', '.join(self._tensors)}>"
