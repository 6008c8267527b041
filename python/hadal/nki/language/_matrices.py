"""Products and transposes."""

from typing import Any

from .. import isa
from .._errors import fail
from .._recorder import recorder
from .._storage import PARTITIONS, PSUM
from .._tensor import NkiTensor
from .._types import FLOATS, FP8, WIDTH
from ..isa._operands import tensor, width
from ._memory import computed, copy, in_sbuf, load, ndarray


def transposed(x: NkiTensor) -> NkiTensor:
    """The tensor engine's transpose, in PSUM. On Trn1 it is a plain matmul, and so gives fp32."""
    is_product = tensor(x, "x").dtype in FP8 or (recorder().generation < 3 and x.dtype in FLOATS)
    if width(x) > PARTITIONS:
        fail(f"the tile is {x.shape}, and at most (128, 128) can be transposed at once; loop over tiles")
    made = ndarray((width(x), x.shape[0]), "float32" if is_product else x.dtype, PSUM)
    isa.nc_transpose(made, in_sbuf(x), "tensor")
    return computed(made)


def transpose(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """A tile of at most (128, 128), transposed. The result is in PSUM, unless it has to be converted."""
    made = transposed(x)
    return made if made.dtype == (dtype or x.dtype) else copy(made, dtype or x.dtype)


def matmul(x: NkiTensor, y: NkiTensor, transpose_x: bool = False) -> NkiTensor:
    """`x @ y` as fp32 in PSUM, or `x.T @ y` with `transpose_x`, which is faster: it is what the chip computes."""
    if (tensor(x, "x").shape[0] if transpose_x else width(x)) != tensor(y, "y").shape[0]:
        fail(f"`x` is {x.shape} and `y` is {y.shape}, so x{'.T' if transpose_x else ''} @ y has no meaning")
    stationary = in_sbuf(x if transpose_x else transpose(x))
    made = ndarray((width(stationary), *y.shape[1:]), "float32", PSUM)
    isa.nc_matmul(made, stationary, in_sbuf(y), accumulate=False)
    return computed(made)


def load_transpose2d(src: NkiTensor, dtype: Any = None) -> NkiTensor:
    """A new tile in SBUF with the transpose of a matrix in HBM, which has at most 128 columns."""
    if tensor(src, "src").ndim != 2 or src._storage.on_chip:
        fail(f"`src` is {src!r}, but must be a matrix in HBM; for a tile, use nl.transpose")
    rows, columns = src.shape
    made = ndarray((columns, rows), dtype or src.dtype)
    if recorder().generation > 2 and made.dtype == src.dtype and WIDTH[src.dtype] > 1:
        isa.dma_transpose(made, src)
        return computed(made)
    if src.dtype not in FLOATS:
        isa.dma_copy(made, src.permute((1, 0)))
        return computed(made)
    for first in range(0, rows, PARTITIONS):
        part = slice(first, min(first + PARTITIONS, rows))
        isa.tensor_copy(made[:, part], transposed(load(src[part])))
    return made
