"""Rotary position embedding."""

import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import BANK


def rope(x: NkiTensor, angles: NkiTensor, quarter_turn: NkiTensor) -> NkiTensor:
    """Turns each pair of features by its token's angle, from fp32 to bf16. `x` is (head size, heads, tokens).

    The two features of a pair lie in different partitions, so it takes a matmul to bring them together.
    """
    heads, count = x.shape[1], x.shape[2]
    y = nl.ndarray(x.shape, nl.bfloat16)
    for first in range(0, heads, BANK // count):
        some = min(BANK // count, heads - first)
        part = x[:, nl.ds(first, some)]
        turned = nl.ndarray(part.shape, nl.float32, nl.psum)
        nisa.nc_matmul(turned, quarter_turn, part)
        cosine, sine = angles[:, 0:1].broadcast(1, some), angles[:, 1:2].broadcast(1, some)
        nisa.tensor_tensor(y[:, nl.ds(first, some)], nl.multiply(part, cosine), nl.multiply(turned, sine), nl.add)
    return y
