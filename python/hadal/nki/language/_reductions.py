"""Reductions along free dimensions, and the normalisations that are built on them."""

import math
from collections.abc import Sequence
from typing import Any

from .. import isa
from .._tensor import NkiTensor
from ..isa._arithmetic import axes_of
from ..isa._operands import Operator, tensor
from ._apply import activate, binary, fractional, with_scalars
from ._composite import divide
from ._elementwise import rsqrt
from ._memory import computed, ndarray

Axis = int | Sequence[int]


def reduce(op: Operator, x: NkiTensor, axis: Axis, dtype: Any, keepdims: bool, negate: bool = False) -> NkiTensor:
    axes = axes_of(axis, tensor(x, "x"))
    kept = [dim for dim in range(x.ndim) if dim not in axes]
    shape = [1 if dim in axes else size for dim, size in enumerate(x.shape) if keepdims or dim in kept]
    made = ndarray(shape, dtype or x.dtype)
    isa.tensor_reduce(made, op, x.permute(kept + axes), range(len(kept), x.ndim), negate)
    return computed(made)


def sum(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The sum along free dimensions, added in fp32."""
    return reduce("add", x, axis, dtype, keepdims)


def prod(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The product along free dimensions."""
    return reduce("multiply", x, axis, dtype, keepdims)


def max(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The largest element along free dimensions."""
    return reduce("maximum", x, axis, dtype, keepdims)


def min(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The smallest element along free dimensions."""
    return reduce("minimum", x, axis, dtype, keepdims)


def all(x: NkiTensor, axis: Axis, dtype: Any = None) -> NkiTensor:
    """1 where no element along free dimensions is zero, and 0 elsewhere."""
    made = reduce("minimum", binary("not_equal", x, 0), axis, dtype, False)
    made._storage.is_test = True
    return made


def mean(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The mean along free dimensions."""
    total = sum(x, axis, "float32", keepdims)
    return divide(total, math.prod(x.shape[dim] for dim in axes_of(axis, x)), dtype or fractional(x.dtype))


def var(x: NkiTensor, axis: Axis, dtype: Any = None, keepdims: bool = False) -> NkiTensor:
    """The mean square of the differences from the mean. The reduced dimensions stay, whatever `keepdims` says."""
    differences = binary("subtract", x, mean(x, axis, "float32", True), "float32")
    return mean(differences * differences, axis, dtype or fractional(x.dtype), True)


def softmax(x: NkiTensor, axis: Axis = -1, dtype: Any = None) -> NkiTensor:
    """`exp(x)` over its sum along free dimensions, with the largest element taken off first."""
    powers = activate("exp", binary("subtract", x, max(x, axis, "float32", True), "float32"))
    return divide(powers, sum(powers, axis, keepdims=True), dtype or fractional(x.dtype))


def rms_norm(
    x: NkiTensor,
    w: NkiTensor,
    axis: Axis,
    n: int,
    epsilon: float = 1e-06,
    dtype: Any = None,
    compute_dtype: Any = None,
) -> NkiTensor:
    """`x / sqrt(sum(x * x) / n + epsilon) * w`. The values between are fp32, unless `compute_dtype` is given."""
    between = compute_dtype or "float32"
    squares = sum(activate("square", x, between), axis, "float32", True)
    scale = rsqrt(with_scalars(squares, "multiply", 1 / n, "add", epsilon))
    return binary("multiply", binary("multiply", x, scale, between), w, dtype or fractional(x.dtype))
