"""The operators that come with the library, registered as any others would be."""

from ..tensor import ARITHMETIC
from .binary import add, divide, multiply, subtract
from .linear import matmul, mean, sum, transpose
from .network import dropout, smooth_l1, softmax_cross_entropy
from .sources import normal, ones, uniform, zeros
from .unary import exp, log, negative, relu, sigmoid, sqrt, tanh

ARITHMETIC.update({op.name: op for op in (add, subtract, multiply, divide, matmul, negative)})

__all__ = [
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
