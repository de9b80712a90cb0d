"""A small tensor framework on the engine: a registry of operators, gradients and symbols."""

from . import sym
from .builtin import (
    add,
    divide,
    dropout,
    exp,
    log,
    matmul,
    mean,
    multiply,
    negative,
    normal,
    ones,
    relu,
    sigmoid,
    smooth_l1,
    softmax_cross_entropy,
    sqrt,
    subtract,
    sum,
    tanh,
    transpose,
    uniform,
    zeros,
)
from .checking import check_gradient
from .define import define
from .entry import SimpleOpRegEntry
from .env import Env
from .options import Argument, Inplace, Needs, OpReq, ScalarOrder, assign
from .registry import get, load_library, register, register_stateful, unregister
from .stateful import CustomStatefulOp, OpResource
from .symbols import Executor, Symbol
from .tape import record
from .tensor import Tensor, tensor

__all__ = [
    "Tensor",
    "tensor",
    "record",
    "check_gradient",
    "sym",
    "Symbol",
    "Executor",
    # Writing operators
    "Argument",
    "CustomStatefulOp",
    "Env",
    "Inplace",
    "Needs",
    "OpReq",
    "OpResource",
    "ScalarOrder",
    "SimpleOpRegEntry",
    "assign",
    "define",
    "get",
    "load_library",
    "register",
    "register_stateful",
    "unregister",
    # Built in
    "add",
    "divide",
    "dropout",
    "exp",
    "log",
    "matmul",
    "mean",
    "multiply",
    "negative",
    "normal",
    "ones",
    "relu",
    "sigmoid",
    "smooth_l1",
    "softmax_cross_entropy",
    "sqrt",
    "subtract",
    "sum",
    "tanh",
    "transpose",
    "uniform",
    "zeros",
]
