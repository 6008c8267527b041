"""Choosing the instruction for an operator or a function, and making its result."""

from typing import Any

from .. import isa
from .._errors import fail
from .._storage import PSUM
from .._tensor import NkiTensor
from .._types import INTEGERS, promote
from ..isa._operands import BITWISE, COMPARISONS, Scalar, number, tensor, width
from ._memory import computed, copy, full, in_sbuf, ndarray
from ._shapes import across_partitions, common_shape, stretched


def type_of(x: Scalar, y: Scalar) -> str:
    """The type of the result of two operands, of which one at least is a tile."""
    if isinstance(x, NkiTensor) and isinstance(y, NkiTensor):
        return promote(x.dtype, y.dtype)
    tile, other = (x, y) if isinstance(x, NkiTensor) else (y, x)
    if not isinstance(tile, NkiTensor):
        fail(f"the operands are {x!r} and {y!r}, but one must be a tile; make it with nl.load or nl.full")
    return "float32" if tile.dtype in INTEGERS and not number(other, "y").is_integer() else tile.dtype


def fractional(dtype: str) -> str:
    return "float32" if dtype in INTEGERS else dtype


def as_fp32(x: NkiTensor) -> NkiTensor:
    return x if tensor(x, "x").dtype == "float32" else copy(x, "float32")


def binary(op: str, x: Scalar, y: Scalar, dtype: Any = None) -> NkiTensor:
    natural = type_of(x, y)
    tiles = [it for it in (x, y) if isinstance(it, NkiTensor)]
    shape = tiles[0].shape if tiles[0].shape == tiles[-1].shape else common_shape(*tiles)
    made = ndarray(shape, dtype or natural)
    made._storage.is_test = op in COMPARISONS

    def is_scalar(value: Scalar) -> bool:
        if not isinstance(value, NkiTensor):
            return True
        return width(value) == 1 < width(made) and value.dtype not in INTEGERS and op not in BITWISE

    if op == "power":
        x, y = (in_sbuf(it) if isinstance(it, NkiTensor) else full((shape[0], 1), it, "float32") for it in (x, y))
    elif is_scalar(x) or is_scalar(y):
        reverse = not is_scalar(y)
        data, operand = (y, x) if reverse else (x, y)
        if isinstance(operand, NkiTensor):
            operand = across_partitions(as_fp32(operand), shape[0])
        isa.tensor_scalar(made, stretched(tensor(data, "x"), shape), op, operand, reverse)
        return computed(made)
    x, y = tensor(x, "x"), tensor(y, "y")
    isa.tensor_tensor(made, stretched(x, shape), stretched(in_sbuf(y) if x.buffer is PSUM else y, shape), op)
    return computed(made)


def activate(op: str, x: NkiTensor, dtype: Any = None) -> NkiTensor:
    made = ndarray(
        tensor(x, "x").shape, dtype or (x.dtype if op in ("square", "relu", "sign") else fractional(x.dtype))
    )
    isa.activation(made, op, x)
    return computed(made)


def with_scalars(x: NkiTensor, *steps: Any, dtype: Any = "float32") -> NkiTensor:
    """One `tensor_scalar`, of an operator and its operand, and perhaps another of each."""
    made = ndarray(tensor(x, "x").shape, dtype or x.dtype)
    isa.tensor_scalar(made, x, steps[0], steps[1], False, *steps[2:])
    return computed(made)


def add_scaled(x: NkiTensor, y: NkiTensor, factor: float) -> NkiTensor:
    """`x + y * factor` in fp32, where `y` is in SBUF."""
    made = ndarray(x.shape, "float32")
    isa.scalar_tensor_tensor(made, y, "multiply", factor, "add", x)
    return made
