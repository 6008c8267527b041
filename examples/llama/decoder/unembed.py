"""From activations to logits."""

import nki.language as nl
from nki.language import NkiTensor

from .layout import Matrix, P
from .linear import linear

# The logits of 128 tokens would not fit in SBUF, so they leave it this many words at a time.
WORDS = 3072


def unembed(x: NkiTensor, weight: NkiTensor) -> NkiTensor:
    """The logits of this rank's words, as (cores, 128, tiles, tokens). Each core writes its own."""
    words, count = weight.shape[1], x.shape[2]
    logits = nl.ndarray((nl.num_programs(0), P, words // P, count), nl.float32, nl.shared_hbm)
    for first in range(0, words, WORDS):
        size = min(WORDS, words - first)
        some = linear(x, Matrix(weight[:, nl.ds(first, size)]))
        nl.store(logits[nl.program_id(0), :, nl.ds(first // P, size // P)], some)
    return logits
