"""The whole model as one kernel. With many tokens it is the prompt phase, and with one a decoding step."""

import nki
import nki.language as nl
from nki.language import NkiTensor

from .attention import attention
from .cache import causal_mask
from .embed import embed
from .layout import Common, Shard, window
from .mlp import mlp
from .norm import rms_norm
from .reduce import sum_shards
from .unembed import unembed


@nki.jit
def forward(
    tokens: NkiTensor, position: NkiTensor, common: Common, shards: list[Shard], wants_logits: bool
) -> NkiTensor | None:
    """Adds up to 128 tokens to the KV cache, from `position` on. There is a shard for each core of this rank.

    `tokens` is (count, 1) and `position` is (1, 1). Both are data, so one program serves every position.
    """
    shard = shards[nl.program_id(0)]
    count, hidden, context = tokens.shape[0], common.embedding.shape[1], common.angles.shape[2]
    start = nl.load(position)
    angles = nl.load(window(common.angles, 2, start, count))
    quarter_turn = nl.load(common.quarter_turn)
    mask = causal_mask(position, count, context)

    x = embed(tokens, common.embedding)
    for layer in shard.layers:
        normed = rms_norm(x, layer.attention_gain, hidden, common.epsilon)
        attended = attention(normed, layer, shard.groups, start, angles, quarter_turn, mask, common.score_scale)
        x = nl.add(x, sum_shards(attended, common.ranks))
        normed = rms_norm(x, layer.mlp_gain, hidden, common.epsilon)
        x = nl.add(x, sum_shards(mlp(normed, layer), common.ranks))
    if not wants_logits:
        return None
    return unembed(rms_norm(x, common.final_gain, hidden, common.epsilon), shard.unembedding)
