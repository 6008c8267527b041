"""Cutting a checkpoint into shards, and loading those into the device's memory."""

from collections import Counter
from typing import Any

import ml_dtypes
import numpy as np
from checkpoint import Array, Checkpoint
from decoder.layout import Common, Layer, Matrix, P, Shard, tiles
from tqdm import tqdm

import hadal

# For each MX format, the type of its elements and the integer that holds four of them.
MX = {"mxfp8": (ml_dtypes.float8_e4m3fn, np.uint32), "mxfp4": (ml_dtypes.float4_e2m1fn, np.uint16)}
BLOCK = 32


def resident(array: Array) -> Any:
    """Loads an array once, for all calls. A kernel gets it as a tensor in HBM."""
    return hadal.Resident(array)


def padded(array: Array, axis: int, multiple: int) -> Array:
    """With zeros added, so that an axis is a multiple of something."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths) if widths[axis][1] else array


def matrix(weight: Array, format: str) -> Matrix:
    """A checkpoint's (outputs, inputs) as the kernels' (inputs, outputs), in MX rounded as OCP's standard says."""
    if format == "bf16":
        return Matrix(resident(weight.T))
    element, word = MX[format]
    largest = float(ml_dtypes.finfo(element).max)
    blocks = padded(weight, 1, P).astype(np.float32, order="C").reshape(len(weight), -1, BLOCK)
    # The scale gives a block's largest value the type's top exponent. Its byte is an exponent of fp32.
    exponents = (np.abs(blocks).max(axis=2).view(np.int32) >> 23) - int(np.log2(largest))
    scales = exponents.clip(0).astype(np.uint8)
    scaled = np.ldexp(blocks, 127 - scales[..., None].astype(np.int32)).clip(-largest, largest)
    codes = scaled.astype(element).view(np.uint8).reshape(len(weight), -1)
    if format == "mxfp4":
        codes = codes[:, 0::2] | codes[:, 1::2] << 4
    return Matrix(resident(codes.view(word).T), resident(scales.T))


def gain(model: Checkpoint, name: str) -> Any:
    return resident(padded(model.tensor(name, model.hidden), 0, P).reshape(-1, P).T)


def head_size(model: Checkpoint) -> int:
    """Heads are filled with zeros up to 32, 64 or 128 features, since an engine's operand starts on a quadrant."""
    return next(size for size in (32, 64, 128) if size >= model.head_size)


def rotations(model: Checkpoint, context: int) -> tuple[Array, Array]:
    """RoPE's cosines and sines, and the matrix that takes each pair (a, b) to (-b, a)."""
    size, half = head_size(model), model.head_size // 2
    angles = np.outer(np.tile(model.frequencies, 2), np.arange(context))
    table = padded(np.stack([np.cos(angles), np.sin(angles)], axis=1), 0, size)
    turn = np.eye(2 * half, k=half) - np.eye(2 * half, k=-half)
    return table.astype(np.float32), padded(padded(turn, 0, size), 1, size).astype(np.float32)


def layers(model: Checkpoint, number: int, shards: list[Array], format: str, context: int) -> list[Layer]:
    """Each shard's part of a layer, given each one's query heads."""
    prefix, size, hidden = f"model.layers.{number}", head_size(model), model.hidden

    def by_head(name: str, heads: int) -> Array:
        shape = (heads * model.head_size, hidden)
        name = f"{prefix}.self_attn.{name}_proj.weight"
        weight = model.tensor(name, *shape[::-1]).T if "o_proj" in name else model.tensor(name, *shape)
        return padded(weight.reshape(heads, -1, hidden), 1, size)

    def by_shard(weight: Array) -> Array:
        return padded(weight, 0, P * len(shards)).reshape(len(shards), -1, hidden)

    q, o = by_head("q", model.heads), by_head("o", model.heads)
    k, v = by_head("k", model.kv_heads), by_head("v", model.kv_heads)
    gate = by_shard(model.tensor(f"{prefix}.mlp.gate_proj.weight", model.intermediate, hidden))
    up = by_shard(model.tensor(f"{prefix}.mlp.up_proj.weight", model.intermediate, hidden))
    down = by_shard(model.tensor(f"{prefix}.mlp.down_proj.weight", hidden, model.intermediate).T)
    attention_gain = gain(model, f"{prefix}.input_layernorm.weight")
    mlp_gain = gain(model, f"{prefix}.post_attention_layernorm.weight")

    def layer(shard: int, heads: Array) -> Layer:
        kv = np.unique(heads // (model.heads // model.kv_heads))
        return Layer(
            attention_gain=attention_gain,
            qkv=matrix(np.concatenate([q[heads], k[kv], v[kv]]).reshape(-1, hidden), format),
            output=matrix(o[heads].reshape(-1, hidden).T, format),
            keys=resident(np.zeros((size, len(kv), context), ml_dtypes.bfloat16)),
            values=resident(np.zeros((context, len(kv), size), ml_dtypes.bfloat16)),
            mlp_gain=mlp_gain,
            gate_up=matrix(np.concatenate([gate[shard], up[shard]]), format),
            down=matrix(down[shard].T, format),
        )

    return [layer(shard, heads) for shard, heads in enumerate(shards)]


def load(model: Checkpoint, format: str, ranks: int, cores: int, context: int) -> tuple[Common, list[list[Shard]]]:
    """What all ranks share, and for each rank a shard for each core, with an empty cache for `context` tokens."""
    context = tiles(context) * P
    # Two cores that use one KV head each keep their own copy of it.
    heads = [part for rank in np.split(np.arange(model.heads), ranks) for part in np.array_split(rank, cores)]
    numbers = tqdm(range(model.layers), f"Loading {format}", unit="layer", leave=False)
    parts = [layers(model, number, heads, format, context) for number in numbers]

    embedding = model.tensor("model.embed_tokens.weight", model.vocabulary, model.hidden)
    unembedding = embedding if model.is_tied else model.tensor("lm_head.weight", model.vocabulary, model.hidden)
    words = np.split(padded(unembedding, 0, P * len(heads)), len(heads))
    shards = [
        Shard(
            groups=tuple(Counter(heads[shard] // (model.heads // model.kv_heads)).values()),
            layers=[layer[shard] for layer in parts],
            unembedding=resident(words[shard].T),
        )
        for shard in range(len(heads))
    ]
    angles, quarter_turn = rotations(model, context)
    common = Common(
        embedding=resident(embedding),
        final_gain=gain(model, "model.norm.weight"),
        angles=resident(angles),
        quarter_turn=resident(quarter_turn),
        score_scale=model.head_size**-0.5,
        epsilon=model.epsilon,
        ranks=ranks,
    )
    return common, [shards[first : first + cores] for first in range(0, len(shards), cores)]
