"""The KV cache, which stays in HBM. It has keys as columns and values as rows, which is how the matmuls want them.

Attention takes the new tokens' keys and values straight from SBUF, as further places after the end of the cache. So it
never waits for the cache to be written, and the cache can be loaded long before.
"""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import Layer, P, window

HIDDEN = -1e30


def keys_of(layer: Layer, kv: int, new: NkiTensor) -> NkiTensor:
    """One head's keys in SBUF, as (head size, places): those of the cache, and then the new ones."""
    size, context = layer.keys.shape[0], layer.keys.shape[2]
    keys = nl.ndarray((size, context + new.shape[2]), nl.bfloat16)
    nisa.dma_copy(keys[:, :context], layer.keys[:, kv], dge_mode=nisa.dge_mode.none)
    nisa.tensor_copy(keys[:, context:], new[:, kv])
    return keys


def values_of(layer: Layer, kv: int, new: NkiTensor) -> NkiTensor:
    """Its values likewise, as (128, tiles, head size). The new ones start the last tile."""
    size, last = layer.values.shape[2], layer.values.shape[0] // P
    values = nl.ndarray((P, last + 1, size), nl.bfloat16)
    old = layer.values[:, kv].reshape_dim(0, (last, P)).permute((1, 0, 2))
    nisa.dma_copy(values[:, :last], old, dge_mode=nisa.dge_mode.none)
    nisa.tensor_copy(values[: new.shape[0], last], new[:, kv])
    return values


def append(layer: Layer, keys: NkiTensor, values: NkiTensor, start: NkiTensor) -> None:
    """Writes all heads' new keys and values into the cache, in place."""
    count = values.shape[0]
    nisa.dma_copy(window(layer.keys, 2, start, count), keys)
    nisa.dma_copy(window(layer.values, 0, start, count), values)


def causal_mask(position: NkiTensor, count: int, context: int) -> NkiTensor:
    """For the query in each partition, zero at the places that it may see, and `HIDDEN` at the others."""
    mask = nl.ndarray((P, context + count), nl.float32)
    old, new = mask[:, :context], mask[:, context:]
    start = nl.load(position.broadcast(0, P), dtype=nl.float32)
    nisa.iota(old, [[1, context]])
    nisa.tensor_scalar(old, old, nl.greater_equal, start, op1=nl.multiply, operand1=HIDDEN)
    # The query in partition p sees the new tokens up to the p-th.
    nisa.iota(new, [[1, count]], channel_multiplier=-1)
    nisa.tensor_scalar(new, new, nl.greater, 0.0, op1=nl.multiply, operand1=HIDDEN)
    return mask
