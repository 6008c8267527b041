"""RMS normalisation."""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import P


def rms_norm(x: NkiTensor, gain: NkiTensor, features: int, epsilon: float) -> NkiTensor:
    """`x / sqrt(mean(x²) + epsilon) * gain` for each token, from fp32 to bf16."""
    tiles, count = x.shape[1], x.shape[2]
    partial = nl.sum(nl.multiply(x, x).permute((0, 2, 1)), axis=2)
    # The vector engine cannot add across partitions. A product with ones does, and leaves the sum in each of them.
    total = nl.matmul(nl.ones((P, P), nl.float32), partial, transpose_x=True)
    scale = nl.ndarray((P, 1, count), nl.float32)
    nisa.tensor_scalar(scale, total, nl.multiply, 1 / features, op1=nl.add, operand1=epsilon)
    # The scalar engine would have to change its tables for this, twice in each layer.
    nisa.tensor_scalar(scale, scale, nl.rsqrt, 0.0, engine=nisa.engine.gpsimd)
    normed = nl.multiply(x, scale.broadcast(1, tiles))
    return nl.multiply(normed, nl.load(gain).expand_dim(2).broadcast(2, count), dtype=nl.bfloat16)
