"""How the model lies in memory.

Activations have the shape (128, tiles, tokens): feature `f` is in partition `f % 128` of tile `f // 128`, and zeros
fill the last tile. The tensor engine both takes and gives that layout, so nothing is transposed between projections.
"""

from dataclasses import dataclass

import nki.language as nl
from nki.language import NkiTensor

P = 128  # the partitions of SBUF, and the rows and columns of the tensor engine
BANK = 512  # the fp32 values that a bank of PSUM holds in each partition


@dataclass
class Matrix(nl.NKIObject):
    """An operand of the tensor engine, whose rows are summed over. Only an MX one has scales."""

    data: NkiTensor
    scales: NkiTensor | None = None


@dataclass
class Layer(nl.NKIObject):
    """One core's part of a layer. Matrices are (inputs, outputs), and the gains of norms (128, tiles)."""

    attention_gain: NkiTensor
    qkv: Matrix
    output: Matrix
    keys: NkiTensor  # (head size, KV heads, context)
    values: NkiTensor  # (context, KV heads, head size)
    mlp_gain: NkiTensor
    gate_up: Matrix
    down: Matrix


@dataclass
class Shard(nl.NKIObject):
    """One core's part of the model: some of the heads, of the MLP's width and of the vocabulary."""

    groups: tuple[int, ...]  # for each of its KV heads, how many of its query heads use that one
    layers: list[Layer]
    unembedding: NkiTensor  # (hidden size, its words)


@dataclass
class Common(nl.NKIObject):
    """What every core needs whole."""

    embedding: NkiTensor  # (vocabulary, hidden size)
    final_gain: NkiTensor
    angles: NkiTensor  # (head size, cosine or sine, context)
    quarter_turn: NkiTensor  # (head size, head size)
    score_scale: float
    epsilon: float
    ranks: int


def tiles(size: int, tile: int = P) -> int:
    """How many tiles it takes to hold `size` elements."""
    return (size + tile - 1) // tile


def window(tensor: NkiTensor, dim: int, start: NkiTensor, size: int) -> NkiTensor:
    """A slice of a tensor in HBM whose start is data: a (1, 1) tile."""
    pattern = tensor.get_pattern()
    pattern[dim][1] = size
    return tensor.ap(pattern, scalar_offset=start, indirect_dim=dim)
