"""From tokens to activations."""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import P, tiles


def embed(tokens: NkiTensor, table: NkiTensor) -> NkiTensor:
    """One transfer gathers each token's row into a partition, and the tensor engine turns the rows into columns."""
    count, hidden = tokens.shape[0], table.shape[1]
    rows = nl.ndarray((count, hidden), table.dtype)
    nisa.dma_copy(rows, table.vector_select(0, nl.load(tokens)))
    x = nl.zeros((P, tiles(hidden), count), nl.float32)
    for first in range(0, hidden, P):
        size = min(P, hidden - first)
        nisa.tensor_copy(x[:size, first // P], nl.transpose(rows[:, nl.ds(first, size)]))
    return x
