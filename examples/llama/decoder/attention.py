"""Grouped-query attention."""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from . import cache
from .layout import BANK, Layer, P, tiles
from .linear import linear
from .rope import rope


def attention(
    x: NkiTensor,
    layer: Layer,
    groups: tuple[int, ...],
    start: NkiTensor,
    angles: NkiTensor,
    quarter_turn: NkiTensor,
    mask: NkiTensor,
    scale: float,
) -> NkiTensor:
    """This shard's heads, projected back to the hidden size. The tokens' keys and values join the cache at `start`."""
    size, kv_heads = layer.keys.shape[0], len(groups)
    qkv = linear(x, layer.qkv, size)
    heads, count = qkv.shape[1] - 2 * kv_heads, x.shape[2]
    qk = rope(qkv[:, : heads + kv_heads], angles, quarter_turn)
    new_keys, new_values = qk[:, heads:], nl.ndarray((count, kv_heads, size), nl.bfloat16)
    for kv in range(kv_heads):
        nisa.tensor_copy(new_values[:, kv], nl.transpose(qkv[:, heads + kv_heads + kv]))

    y = nl.zeros((P, tiles(heads * size), count), nl.bfloat16)
    head = 0
    for kv in range(kv_heads):
        keys, values = cache.keys_of(layer, kv, new_keys), cache.values_of(layer, kv, new_values)
        # Each query takes a partition. A step has so few that those of a whole group go together.
        together = groups[kv] if count == 1 else 1
        for _ in range(groups[kv] // together):
            mixed = attend(qk[:, nl.ds(head, together)], keys, values, mask, scale)
            for i in range(together):
                nisa.tensor_copy(y[nl.ds(head * size % P, size), head * size // P], mixed[:, i])
                head += 1
    cache.append(layer, new_keys, new_values, start)
    return linear(y, layer.output)


def attend(queries: NkiTensor, keys: NkiTensor, values: NkiTensor, mask: NkiTensor, scale: float) -> NkiTensor:
    """`softmax(scale * queries.T @ keys + mask) @ values`, in PSUM and in the shape of `queries`."""
    rows, places = queries.shape[1] * queries.shape[2], keys.shape[1]
    scores = nl.ndarray((rows, places), nl.float32)
    for first in range(0, places, BANK):
        span = nl.ds(first, min(BANK, places - first))
        products = nl.matmul(queries, keys[:, span], transpose_x=True)
        nisa.scalar_tensor_tensor(scores[:, span], products, nl.multiply, scale, nl.add, mask[:rows, span])

    shift, total = nl.ndarray((rows, 1), nl.float32), nl.ndarray((rows, 1), nl.float32)
    nisa.tensor_reduce(shift, nl.maximum, scores, axis=1, negate=True)
    nisa.activation_reduce(scores, nl.exp, scores, nl.add, total, bias=shift)
    nisa.reciprocal(total, total)
    weights = nl.multiply(scores, total, dtype=nl.bfloat16)

    mixed = nl.ndarray(queries.shape, nl.float32, nl.psum)
    for first in range(0, places, P):
        size = min(P, places - first)
        columns = nl.copy(nl.transpose(weights[:, nl.ds(first, size)]))
        nisa.nc_matmul(mixed, values[:size, first // P], columns, accumulate=first > 0)
    return mixed
