"""A projection. Its weights stream from HBM through SBUF into the tensor engine, which is most of a step's time."""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from . import mx
from .layout import BANK, Matrix, P, tiles

# How much of each partition a band of weights may take. Several fit, so the next ones load while this one is used.
BAND_BYTES = 32 * 1024


def linear(x: NkiTensor, weight: Matrix, height: int = P) -> NkiTensor:
    """`weight.T @ x`, from bf16 to fp32. The result's tiles have `height` features."""
    rows, outputs, count = weight.data.shape[0], weight.data.shape[1], x.shape[2]
    inputs = split(x, rows) if weight.scales is None else mx.quantise(x)
    y = nl.ndarray((height, tiles(outputs, height), count), nl.float32)
    # A band is some columns of the matrix: as many tiles of results as fit its share of SBUF, and a bank of PSUM.
    band = height * max(1, min(BAND_BYTES // (len(inputs) * height * weight.data.itemsize), BANK // count))
    for first in range(0, outputs, band):
        width = min(band, outputs - first)
        blocks = load(weight, first, width)
        sums = nl.zeros((height, tiles(width, height), count), nl.float32, nl.psum)
        for column in range(0, width, height):
            size = min(height, width - column)
            total, columns = sums[:size, column // height], nl.ds(column, size)
            for k in range(len(blocks)):
                add_product(total, blocks[k], columns, inputs[k], k > 0)
        nisa.tensor_copy(y[:, nl.ds(first // height, sums.shape[1])], sums)
    return y


def split(x: NkiTensor, features: int) -> list[Matrix]:
    """Each tile of `x`, without the zeros after its last feature."""
    parts = []
    for first in range(0, features, P):
        parts.append(Matrix(x[: min(P, features - first), first // P]))
    return parts


def load(weight: Matrix, first: int, width: int) -> list[Matrix]:
    """Some columns of a matrix, as blocks of up to 128 rows."""
    blocks, columns = [], nl.ds(first, width)
    for row in range(0, weight.data.shape[0], P):
        rows = min(P, weight.data.shape[0] - row)
        data = nl.ndarray((rows, width), weight.data.dtype)
        # Descriptors that the compiler has prepared start much sooner than those that the chip must generate.
        nisa.dma_copy(data, weight.data[nl.ds(row, rows), columns], dge_mode=nisa.dge_mode.none)
        if weight.scales is None:
            blocks.append(Matrix(data))
        else:
            blocks.append(mx.with_scales(data, weight.scales[nl.ds(row // 8, rows // 8), columns]))
    return blocks


def add_product(total: NkiTensor, block: Matrix, columns: slice, x: Matrix, accumulate: bool) -> None:
    """The weights stand still in the array, and the tokens stream through it."""
    if block.scales is None or x.scales is None:
        nisa.nc_matmul(total, block.data[:, columns], x.data, accumulate=accumulate)
    else:
        weights, scales = block.data[:, columns], block.scales[:, columns]
        nisa.nc_matmul_mx(total, weights, x.data, scales, x.scales, accumulate=accumulate)
