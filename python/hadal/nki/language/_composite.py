"""Functions element by element that the chip lacks, and that take several instructions, all in fp32."""

import math
from typing import Any

from .. import isa
from .._tensor import NkiTensor
from .._types import INTEGERS, nki_type
from ..isa._operands import Scalar, number, tensor
from ._apply import activate, add_scaled, as_fp32, binary, fractional, type_of, with_scalars
from ._elementwise import reciprocal
from ._memory import copy, full, in_sbuf, ndarray
from ._shapes import common_shape, stretched

# From here on, fp32 has no bits left for a fraction, so adding it and taking it off again rounds to an integer.
_WHOLE = 2.0**23
# Three parts of a full turn, the first two so short that their products with a count of turns are exact.
_TURN = (6.28125, 0.0019350051879882812, math.tau - 6.28125 - 0.0019350051879882812)


def _magnitude(x: NkiTensor) -> NkiTensor:
    return with_scalars(x, "abs", None)


def _signs(x: NkiTensor) -> NkiTensor:
    """-1 below zero, and 1 elsewhere."""
    return with_scalars(with_scalars(x, "less", 0.0), "multiply", -2.0, "add", 1.0)


def _round_down(magnitude: NkiTensor) -> NkiTensor:
    shift = with_scalars(magnitude, "less", _WHOLE, "multiply", _WHOLE)
    nearest = magnitude + shift - shift
    return binary("subtract", nearest, nearest > magnitude)


def divide(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x / y`, as a product with the reciprocal."""
    dtype = dtype or fractional(type_of(x, y))
    if isinstance(y, NkiTensor):
        return binary("multiply", x, reciprocal(y, "float32"), dtype)
    return binary("multiply", x, 1 / y if number(y, "y") else math.copysign(math.inf, y), dtype)


def trunc(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The nearest integer towards zero."""
    return binary("multiply", _round_down(_magnitude(x)), _signs(x), dtype or x.dtype)


def floor(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The largest integer that is not above `x`."""
    whole = trunc(x, "float32")
    return binary("subtract", whole, whole > x, dtype or x.dtype)


def ceil(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The smallest integer that is not below `x`."""
    whole = trunc(x, "float32")
    return binary("add", whole, whole < x, dtype or x.dtype)


def _tiles(x: Scalar, y: Scalar) -> list[NkiTensor]:
    shape = common_shape(*(it for it in (x, y) if isinstance(it, NkiTensor)))
    return [stretched(as_fp32(it), shape) if isinstance(it, NkiTensor) else full(shape, it, "float32") for it in (x, y)]


def fmod(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """The remainder of `x / y` that has the sign of `x`."""
    dtype = dtype or type_of(x, y)
    x, y = _tiles(x, y)
    dividend, divisor = _magnitude(x), _magnitude(y)
    rest = dividend - _round_down(divide(dividend, divisor)) * divisor
    # The rounded quotient can be one too large or too small.
    rest = rest + (rest < 0) * divisor
    rest = rest - (rest >= divisor) * divisor
    return binary("multiply", rest, _signs(x), dtype)


def mod(x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """The remainder of `x / y` that has the sign of `y`, as Python's `%` has."""
    dtype = dtype or type_of(x, y)
    x, y = _tiles(x, y)
    rest = fmod(x, y)
    return binary("add", rest, (rest * _signs(y) < 0) * y, dtype)


def _sine(x: NkiTensor, phase: float, dtype: Any) -> NkiTensor:
    """The sine of `x` plus `phase` turns. The activation takes only the turn around zero."""
    turns = with_scalars(x, "multiply", 1 / math.tau, "add", phase)
    turns = with_scalars(turns, "add", 1.5 * _WHOLE, "subtract", 1.5 * _WHOLE)
    rest = x
    for part in _TURN:
        rest = add_scaled(rest, turns, -part)
    rest = with_scalars(rest, "add", phase * math.tau, "minimum", 3.1415925)
    return activate("sin", with_scalars(rest, "maximum", -3.1415925), dtype or fractional(x.dtype))


def sin(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The sine, of any angle. As an activation's `op`, it takes only angles from -π to π."""
    return _sine(x, 0.0, dtype)


def cos(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The cosine."""
    return _sine(x, 0.25, dtype)


def tan(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The tangent."""
    return divide(sin(x, "float32"), cos(x, "float32"), dtype or fractional(x.dtype))


def arctan(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """The inverse tangent, of any value. As an activation's `op`, it takes only values from -π/2 to π/2."""
    magnitude = _magnitude(x)
    angle = activate("arctan", binary("minimum", magnitude, reciprocal(magnitude)))
    mirrored = (magnitude > 1) * with_scalars(angle, "multiply", -2.0, "add", math.pi / 2)
    return binary("multiply", angle + mirrored, _signs(x), dtype or fractional(x.dtype))


def where(condition: NkiTensor, x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    """`x` where `condition` is not zero, and `y` elsewhere."""
    tiles = [it for it in (x, y) if isinstance(it, NkiTensor)]
    shape = common_shape(tensor(condition, "condition"), *tiles)
    dtype = nki_type(dtype or (type_of(x, y) if tiles else "float32"))
    made = copy(stretched(y, shape), dtype) if isinstance(y, NkiTensor) else full(shape, y, dtype)
    if isinstance(x, NkiTensor):
        x = stretched(x if x.dtype == dtype else copy(x, dtype), shape)
    predicate = in_sbuf(condition) if condition.dtype in INTEGERS else binary("not_equal", condition, 0, "uint8")
    isa.tensor_copy_predicated(made, x, stretched(predicate, shape))
    return made


def gather_flattened(data: NkiTensor, indices: NkiTensor, axis: int = 0, dtype: Any = None) -> NkiTensor:
    """`data[p, indices[p, i]]`, with the free dimensions of `data` flattened. `axis` changes nothing."""
    made = ndarray(tensor(indices, "indices").shape, tensor(data, "data").dtype)
    positions = copy(indices, "uint32") if indices.dtype in INTEGERS - {"uint32"} else in_sbuf(indices)
    isa.nc_n_gather(made, in_sbuf(data), positions)
    return made if dtype in (None, data.dtype) else copy(made, dtype)
