"""The host's side: it loads the weights once, and then calls the kernel for the prompt and for each new token."""

import numpy as np
from checkpoint import Array, Checkpoint, Refusal

import hadal.nki

hadal.nki.install()  # From here on, `import nki` gives Hadal's.

from decoder.forward import forward  # noqa: E402
from decoder.layout import tiles  # noqa: E402
from weights import load  # noqa: E402


class Llama:
    """A model in the device's memory, with a KV cache for `context` tokens."""

    def __init__(self, model: Checkpoint, context: int, format: str = "bf16", ranks: int = 1, cores: int = 1) -> None:
        if model.kv_heads % ranks:
            counts = ", ".join(str(n) for n in range(1, model.kv_heads + 1) if model.kv_heads % n == 0)
            raise Refusal(f"{ranks} ranks cannot share {model.kv_heads} KV heads evenly; choose from {counts}")
        if model.heads < ranks * cores:
            raise Refusal(f"the model has {model.heads} heads, which is too few for {ranks * cores} cores")
        if context > model.longest:
            raise Refusal(f"that takes a context of {context} tokens, and the model has {model.longest}")
        self.vocabulary = model.vocabulary
        self.kernel = forward[cores].on_ranks(ranks)
        self.common, shards = load(model, format, ranks, cores, context)
        self.shards = hadal.PerRank(shards)

    def _arguments(self, tokens: list[int], position: int, wants_logits: bool) -> tuple[object, ...]:
        column, start = np.array(tokens, np.int32)[:, None], np.array([[position]], np.int32)
        return column, start, self.common, self.shards, wants_logits

    def program(self, tokens: list[int], position: int, wants_logits: bool) -> hadal.World:
        """All ranks' program for a call, to check or to profile."""
        return hadal.nki.build(self.kernel, *self._arguments(tokens, position, wants_logits))

    def read(self, tokens: list[int], position: int) -> None:
        """Adds up to 128 tokens to the cache."""
        self.kernel(*self._arguments(tokens, position, False))

    def logits(self, tokens: list[int], position: int) -> Array:
        """The same, and gives what follows each of them, as (tokens, vocabulary)."""
        by_core = np.concatenate(self.kernel(*self._arguments(tokens, position, True)))
        return by_core.transpose(3, 0, 2, 1).reshape(len(tokens), -1)[:, : self.vocabulary]


def pieces(tokens: list[int]) -> list[tuple[list[int], int]]:
    """Parts that the kernel can take, each with its position. The last may overlap, so that one program serves all."""
    count = tiles(len(tokens))
    size = tiles(len(tokens), max(count, 1))
    starts = (min(part * size, len(tokens) - size) for part in range(count))
    return [(tokens[start : start + size], start) for start in starts]
