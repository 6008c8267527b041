"""Broadcasting."""

from collections.abc import Sequence
from typing import Any

from .. import isa
from .._errors import fail
from .._layout import Shape, sizes
from .._storage import QUADRANT
from .._tensor import NkiTensor
from ..isa._operands import tensor
from ._memory import copy, ndarray


def _of_rank(shape: Shape, rank: int) -> Shape:
    return (shape[0], *(1,) * (rank - len(shape)), *shape[1:])


def common_shape(*tiles: NkiTensor) -> Shape:
    """What tiles broadcast to: partitions meet partitions, and the other dimensions meet from the last, as in NumPy."""
    rank = max(len(tile.shape) for tile in tiles)
    shapes = [_of_rank(tile.shape, rank) for tile in tiles]
    common = tuple(map(max, zip(*shapes, strict=True)))
    if any(size not in (1, most) for shape in shapes for size, most in zip(shape, common, strict=True)):
        fail(f"the shapes {' and '.join(str(it.shape) for it in tiles)} do not broadcast; sizes must agree or be 1")
    return common


def across_partitions(x: NkiTensor, partitions: int) -> NkiTensor:
    if x.shape[0] == partitions:
        return x
    if (x._storage.base + x._partition) % QUADRANT:
        row, x = x, ndarray(x.shape, x.dtype)
        isa.dma_copy(x, row)
    made = ndarray((partitions, *x.shape[1:]), x.dtype)
    for first in range(0, partitions, QUADRANT):
        isa.nc_stream_shuffle(made[first : min(first + QUADRANT, partitions)], x, [0] * QUADRANT)
    return made


def stretched(x: NkiTensor, shape: Shape) -> NkiTensor:
    """`x` as an operand of that shape. Only a repeat across partitions needs instructions."""
    if x.shape == shape:
        return x
    padded = _of_rank(x.shape, len(shape))
    if len(padded) != len(shape) or any(size not in (1, wanted) for size, wanted in zip(padded, shape, strict=True)):
        fail(f"{x.shape} does not broadcast to {shape}; sizes must agree or be 1")
    x = across_partitions(x, shape[0]).reshape((shape[0], *padded[1:]))
    for dim in range(1, len(shape)):
        if x.shape[dim] != shape[dim]:
            x = x.broadcast(dim, shape[dim])
    return x


def broadcast_to(x: NkiTensor, shape: Sequence[int], dtype: Any = None) -> NkiTensor:
    """A tile of that shape, in which each dimension of `x` of size 1 is repeated, that of the partitions included."""
    made = stretched(tensor(x, "x"), sizes(shape))
    return made if dtype in (None, x.dtype) and (made is x or made.is_contiguous()) else copy(made, dtype)


def expand_dims(x: NkiTensor, axis: int | Sequence[int]) -> NkiTensor:
    """A view with a new dimension of size 1 at each `axis`."""
    axes = axis if isinstance(axis, Sequence) else (axis,)
    rank = tensor(x, "x").ndim + len(axes)
    for dim in sorted(dim + rank if dim < 0 else dim for dim in axes):
        x = x.expand_dim(dim)
    return x
