"""The gated MLP."""

import nki.language as nl
from nki.language import NkiTensor

from .layout import Layer
from .linear import linear


def mlp(x: NkiTensor, layer: Layer) -> NkiTensor:
    """`down(silu(gate(x)) * up(x))`. The first two matrices lie side by side, which makes their transfers longer."""
    both = linear(x, layer.gate_up)
    half = both.shape[1] // 2
    return linear(nl.multiply(nl.silu(both[:, :half]), both[:, half:], dtype=nl.bfloat16), layer.down)
