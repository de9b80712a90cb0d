"""Generates the C functions through which a compiled graph calls numba's code.

A trampoline is an ``int f(void **args)``. ``args[0]`` is the code to call, so functions of one
signature share a trampoline, and run the very instructions that a call from Python runs. The words
after it hold the step's arguments: an array's address, shape and strides, or a pointer to a number.
A bool is stored as an int64. On an error, the trampoline sets a Python exception and returns -1.
"""

from __future__ import annotations

from functools import cache
from operator import itemgetter
from typing import Any

import numba
import numpy
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# These are an argument's position in the step, its type, and the type that the function takes.
Argument = tuple[int, Any, Any]

_NUMBER_KINDS = (types.Boolean, types.Integer, types.Float, types.Complex)
_INT = ir.IntType(32)


def can_convert(actual: Any, formal: Any) -> bool:
    """Whether a trampoline converts type `actual` to `formal` just as a call from Python does."""
    if actual == formal:
        return True
    if isinstance(actual, types.Array):
        return isinstance(formal, types.Array)
    if isinstance(actual, _NUMBER_KINDS) and isinstance(formal, _NUMBER_KINDS):
        return _rank(actual) <= _rank(formal)
    return False


def _rank(number: Any) -> int:
    return [isinstance(number, kind) for kind in _NUMBER_KINDS].index(True)


def trampoline_for(arguments: tuple[Argument, ...], result: Any) -> int:
    return int(_compile(arguments, result).address)


@cache  # numba never frees machine code, so dropping an entry would save nothing.
def _compile(arguments: tuple[Argument, ...], result: Any) -> Any:
    signature = types.int32(types.CPointer(types.voidptr))

    def generate(context: Any, builder: Any, _: Any, operands: Any) -> Any:
        return _Generator(context, builder).call(operands[0], arguments, result)

    call = intrinsic(lambda typing_context, args: (signature, generate))

    def trampoline(args: Any) -> Any:
        return call(args)

    return numba.cfunc(signature)(trampoline)


class _Generator:
    """Each method emits the instructions that do what it says."""

    def __init__(self, context: Any, builder: Any) -> None:
        self._context = context
        self._builder = builder
        self._outcome = cgutils.alloca_once_value(builder, _INT(-1))
        self._end = builder.append_basic_block("end")

    def call(self, args: Any, arguments: tuple[Argument, ...], result: Any) -> Any:
        context, builder = self._context, self._builder
        formals = [formal for _, _, formal in arguments]
        records, start = {}, 1
        for position, actual, _ in sorted(arguments, key=itemgetter(0)):
            records[position] = builder.gep(args, [_INT(start)])
            start += 1 + 2 * actual.ndim if isinstance(actual, types.Array) else 1
        values = [
            self._load(records[position], actual, formal) for position, actual, formal in arguments
        ]
        function_type = context.call_conv.get_function_type(result, formals)
        function = builder.bitcast(self._item(args, 0), function_type.as_pointer())
        status, value = context.call_conv.call_function(builder, function, result, formals, values)
        with builder.if_then(status.is_error, likely=False):
            self._fail(_define_raise(context, builder.module, status), *status)
        with builder.if_then(builder.not_(status.is_none)):
            owned = result.type if isinstance(result, types.Optional) else result
            context.nrt.decref(builder, owned, value)
        builder.store(_INT(0), self._outcome)
        builder.branch(self._end)
        builder.position_at_end(self._end)
        return builder.load(self._outcome)

    def _item(self, pointer: Any, index: int) -> Any:
        return self._builder.load(self._builder.gep(pointer, [_INT(index)]))

    def _read(self, address: Any, kind: Any) -> Any:
        pointer = self._builder.bitcast(address, self._context.get_data_type(kind).as_pointer())
        return self._context.unpack_value(self._builder, kind, pointer)

    def _load(self, record: Any, actual: Any, formal: Any) -> Any:
        if isinstance(formal, types.Array):
            return self._load_array(record, formal)
        if isinstance(actual, types.Boolean):
            actual = types.int64
        value = self._read(self._item(record, 0), actual)
        if actual == formal:
            return value
        # A call from Python converts through 64 bits and may round twice, so do the same.
        wide = types.complex128 if isinstance(formal, types.Complex) else types.float64
        if isinstance(formal, types.Integer | types.Boolean):
            wide = types.int64 if actual.signed else types.uint64
        value = self._context.cast(self._builder, value, actual, wide)
        if isinstance(formal, types.Integer) and formal.signed != actual.signed:
            self._check_sign(value, formal)
        return self._context.cast(self._builder, value, wide, formal)

    def _load_array(self, record: Any, kind: Any) -> Any:
        """Build an array without an owner, which spares the function atomic reference counting."""
        context, builder = self._context, self._builder
        word = context.get_value_type(types.intp)
        words = builder.bitcast(record, word.as_pointer())
        address, *extents = [self._item(words, index) for index in range(1 + 2 * kind.ndim)]
        array = context.make_array(kind)(context, builder)
        context.populate_array(
            array,
            data=builder.inttoptr(address, array.data.type),
            shape=extents[: kind.ndim],
            strides=extents[kind.ndim :],
            itemsize=context.get_abi_sizeof(context.get_data_type(kind.dtype)),
            meminfo=None,
        )
        return array._getvalue()

    def _check_sign(self, value: Any, formal: Any) -> None:
        builder = self._builder
        with builder.if_then(builder.icmp_signed("<", value, value.type(0)), likely=False):
            python = self._context.get_python_api(builder)
            state = python.gil_ensure()
            python.err_set_string("PyExc_OverflowError", f"int out of range for {formal}")
            python.gil_release(state)
            builder.branch(self._end)

    def _fail(self, set_exception: Any, *operands: Any) -> None:
        python = self._context.get_python_api(self._builder)
        state = python.gil_ensure()
        self._builder.call(set_exception, operands)
        python.gil_release(state)
        self._builder.branch(self._end)


def _define_raise(context: Any, module: Any, status: Any) -> Any:
    """Define a function that takes the fields of `status`, and sets its exception.

    It is a separate function because the code that numba emits may return early. Inside the
    trampoline, such a return would leave the GIL held.
    """
    signature = ir.FunctionType(ir.VoidType(), [field.type for field in status])
    function = ir.Function(module, signature, module.get_unique_name("set_exception"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    builder = ir.IRBuilder(function.append_basic_block())
    python = context.get_python_api(builder)
    status = type(status)(*function.args)
    with builder.if_then(builder.not_(status.is_user_exc)):
        context.call_conv.raise_error(builder, python, status)
        builder.ret_void()
    parts = context.call_conv.unpack_exception(builder, python, status)
    with builder.if_then(cgutils.is_not_null(builder, parts)):
        # The address stays valid, as this module is never unloaded and no trampoline is saved.
        detach = context.get_constant(types.uintp, id(_with_own_arrays)).inttoptr(python.pyobj)
        detached = python.call_function_objargs(detach, [parts])
        python.decref(parts)
        with builder.if_then(cgutils.is_not_null(builder, detached)):
            python.raise_object(detached)
    builder.ret_void()
    return function


def _with_own_arrays(value: Any) -> Any:
    """Copy the arrays among an exception's arguments, as the exception may outlive them."""
    if type(value) is numpy.ndarray or type(value) is numpy.void:
        return value.copy()
    if type(value) in (tuple, list):
        return type(value)(map(_with_own_arrays, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_with_own_arrays, value))
    return value
