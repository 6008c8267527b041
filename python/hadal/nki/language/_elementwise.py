"""Functions of one instruction, element by element. Each also names an operator or an activation for `nki.isa`.

An operand is a tile or a number, and tiles broadcast. The result is a new tile in SBUF, of `dtype` if one is given.
"""

from typing import Any, NoReturn

from .. import isa
from .._errors import fail
from .._tensor import NkiTensor
from ..isa._operands import Scalar, tensor
from ._apply import activate, binary, fractional, with_scalars
from ._memory import computed, copy, in_sbuf, ndarray


def add(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x + y`."""
    return binary("add", x, y, dtype)


def subtract(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x - y`."""
    return binary("subtract", x, y, dtype)


def multiply(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x * y`."""
    return binary("multiply", x, y, dtype)


def maximum(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """The larger of `x` and `y`."""
    return binary("maximum", x, y, dtype)


def minimum(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """The smaller of `x` and `y`."""
    return binary("minimum", x, y, dtype)


def abs_max(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """Whichever of `x` and `y` is further from zero, with its sign; `y` in a tie. Needs Trn3."""
    return binary("abs_max", x, y, dtype)


def abs_min(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """Whichever of `x` and `y` is nearer to zero, with its sign; `y` in a tie. Needs Trn3."""
    return binary("abs_min", x, y, dtype)


def power(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x ** y`, on the GpSimd engine."""
    return binary("power", x, y, dtype)


def equal(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x == y`, and 0 elsewhere."""
    return binary("equal", x, y, dtype)


def not_equal(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x != y`, and 0 elsewhere."""
    return binary("not_equal", x, y, dtype)


def less(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x < y`, and 0 elsewhere."""
    return binary("less", x, y, dtype)


def less_equal(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x <= y`, and 0 elsewhere."""
    return binary("less_equal", x, y, dtype)


def greater(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x > y`, and 0 elsewhere."""
    return binary("greater", x, y, dtype)


def greater_equal(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where `x >= y`, and 0 elsewhere."""
    return binary("greater_equal", x, y, dtype)


def logical_and(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where both are not zero, and 0 elsewhere."""
    return binary("logical_and", x, y, dtype)


def logical_or(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where either is not zero, and 0 elsewhere."""
    return binary("logical_or", x, y, dtype)


def logical_xor(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """1 where just one is not zero, and 0 elsewhere."""
    return binary("logical_xor", x, y, dtype)


def bitwise_and(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x & y`, of integers."""
    return binary("bitwise_and", x, y, dtype)


def bitwise_or(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x | y`, of integers."""
    return binary("bitwise_or", x, y, dtype)


def bitwise_xor(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x ^ y`, of integers."""
    return binary("bitwise_xor", x, y, dtype)


def left_shift(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x << y`, of integers."""
    return binary("left_shift", x, y, dtype)


def right_shift(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x >> y`, of integers. Zeros come in from the left, whatever the sign."""
    return binary("right_shift", x, y, dtype)


def exp(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The exponential."""
    return activate("exp", x, dtype)


def log(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The natural logarithm."""
    return activate("log", x, dtype)


def sqrt(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The square root."""
    return activate("sqrt", x, dtype)


def square(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`x * x`."""
    return activate("square", x, dtype)


def sign(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """-1, 0 or 1."""
    return activate("sign", x, dtype)


def tanh(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The hyperbolic tangent."""
    return activate("tanh", x, dtype)


def sigmoid(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`1 / (1 + exp(-x))`."""
    return activate("sigmoid", x, dtype)


def relu(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`maximum(x, 0)`."""
    return activate("relu", x, dtype)


def gelu(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`x` times the normal distribution's cumulative function."""
    return activate("gelu", x, dtype)


def gelu_dx(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The derivative of `gelu`."""
    return activate("gelu_dx", x, dtype)


def gelu_apprx_tanh(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`gelu`, approximated with `tanh`."""
    return activate("gelu_apprx_tanh", x, dtype)


def gelu_apprx_sigmoid(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`x * sigmoid(1.702 * x)`, which approximates `gelu`."""
    return activate("gelu_apprx_sigmoid", x, dtype)


def gelu_apprx_sigmoid_dx(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The derivative of `gelu_apprx_sigmoid`."""
    return activate("gelu_apprx_sigmoid_dx", x, dtype)


def silu(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`x * sigmoid(x)`."""
    return activate("silu", x, dtype)


def silu_dx(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The derivative of `silu`."""
    return activate("silu_dx", x, dtype)


def softplus(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`log(1 + exp(x))`."""
    return activate("softplus", x, dtype)


def mish(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`x * tanh(softplus(x))`."""
    return activate("mish", x, dtype)


def erf(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The error function."""
    return activate("erf", x, dtype)


def erf_dx(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The derivative of `erf`."""
    return activate("erf_dx", x, dtype)


def abs(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The absolute value."""
    return with_scalars(x, "abs", None, dtype=dtype)


def negative(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`-x`."""
    return with_scalars(x, "multiply", -1.0, dtype=dtype)


def invert(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`~x`, of integers."""
    return logical_not(x, dtype) if tensor(x, "x").dtype == "bool" else with_scalars(x, "invert", None, dtype=dtype)


def logical_not(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """1 where `x` is zero, and 0 elsewhere."""
    return binary("equal", x, 0, dtype)


def rsqrt(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`1 / sqrt(x)`, on the GpSimd engine."""
    return with_scalars(in_sbuf(x), "rsqrt", None, dtype=dtype or fractional(x.dtype))


def reciprocal(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """`1 / x`."""
    made = ndarray(tensor(x, "x").shape, dtype or fractional(x.dtype))
    isa.reciprocal(made, x)
    return computed(made)


def dropout(x: NkiTensor, rate: Scalar, dtype: Any = None) -> NkiTensor:
    """`x`, with each element made zero with the probability `rate`."""
    made = ndarray(tensor(x, "x").shape, x.dtype)
    isa.dropout(made, x, rate)
    return made if dtype in (None, x.dtype) else copy(made, dtype)


def bypass(*operands: object) -> NoReturn:
    """The operator that leaves a step of an instruction out."""
    fail("it only names an operator; pass it to a `nisa` function")


def average(*operands: object) -> NoReturn:
    """The operator with which `nisa.tensor_partition_reduce` takes a mean."""
    fail("it only names an operator; for a mean along a free dimension, use nl.mean")


def prelu(*operands: object) -> NoReturn:
    """The activation that scales negative values by the `relu_param` of `nisa.activate2`."""
    fail("it only names an activation; pass it to nisa.activate2")
