"""Operands for Trainium3's MX matmul.

An element packs four neighbouring features, so 128 partitions hold 512 of them. Each 8 partitions, which are 32
features, share a scale. The four scales of a quadrant of 32 partitions lie in its first four partitions.
"""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import Matrix, P

QUADRANT = 32


def quantise(x: NkiTensor) -> list[Matrix]:
    """Activations in MXFP8, in parts of up to 512 features."""
    tiles, count = x.shape[1], x.shape[2]
    identity = nl.shared_identity_matrix(P, nl.bfloat16)
    parts = []
    for first in range(0, tiles, 4):
        rows = QUADRANT * min(4, tiles - first)
        # Every fourth column of the identity picks every fourth feature, which moves each tile into one quadrant.
        picked = nl.ndarray((rows, 4, count), nl.float32, nl.psum)
        for row in range(0, rows, QUADRANT):
            tile = x[:, first + row // QUADRANT]
            for j in range(4):
                dst = picked[nl.ds(row, QUADRANT), j]
                nisa.nc_matmul(dst, identity[:, j::4], tile, tile_position=(0, row), tile_size=(P, QUADRANT))
        data, scales = nl.ndarray((rows, count), nl.float8_e4m3fn_x4), nl.ndarray((rows, count), nl.uint8)
        nisa.quantize_mx(data, nl.copy(picked.permute((0, 2, 1)), dtype=nl.bfloat16), scales)
        parts.append(Matrix(data, scales))
    return parts


def with_scales(words: NkiTensor, scales: NkiTensor) -> Matrix:
    """A block of weights in SBUF, which came as plain integers, with its rows of scales from HBM."""
    spread = nl.ndarray(words.shape, nl.uint8)
    for row in range(0, words.shape[0], QUADRANT):
        nisa.dma_copy(spread[nl.ds(row, 4)], scales[nl.ds(row // 8, 4)], dge_mode=nisa.dge_mode.none)
    return Matrix(words.view(nl.float8_e4m3fn_x4 if words.dtype == nl.uint32 else nl.float4_e2m1fn_x4), spread)
