"""A tiny random Llama in Hugging Face's format, and its logits in NumPy."""

import json

import ml_dtypes
import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

bf16 = ml_dtypes.bfloat16

# No size is a multiple of 128, and the vocabulary is larger than the tokenizer's 256 bytes.
CONFIG = {
    "model_type": "llama",
    "hidden_size": 160,
    "intermediate_size": 544,
    "num_hidden_layers": 2,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "head_dim": 32,
    "vocab_size": 300,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 0.01,
    "rope_theta": 500.0,
    "tie_word_embeddings": True,
}


def through_mx(x, element, top):
    """Each 32 values of the last axis share the power of two that gives their largest the exponent `top`."""
    blocks = x.astype(bf16).astype(float).reshape(*x.shape[:-1], -1, 32)
    scale = 2.0 ** (np.floor(np.log2(np.abs(blocks).max(-1, keepdims=True))) - top)
    largest = float(ml_dtypes.finfo(element).max)
    return ((blocks / scale).clip(-largest, largest).astype(element).astype(float) * scale).reshape(x.shape)


def mx_product(x, weight):
    """`x @ weight.T` as the chip forms it: sums of two and of four neighbouring products keep 11 bits."""
    terms = x[:, None] * weight
    for _ in range(2):
        fractions, exponents = np.frexp(terms[..., 0::2] + terms[..., 1::2])
        terms = np.ldexp(np.rint(fractions * 2048), exponents - 11)
    return terms.sum(-1)


def through_bf16(x):
    return x.astype(bf16).astype(float)


class Tiny:
    def __init__(self, folder, **changes):
        self.folder, self.config = folder, CONFIG | changes
        hidden, wide, size = (self.config[key] for key in ("hidden_size", "intermediate_size", "head_dim"))
        queries, keys = (size * self.config[f"num_{kind}_heads"] for kind in ("attention", "key_value"))
        layer = {
            "input_layernorm": (hidden,),
            "self_attn.q_proj": (queries, hidden),
            "self_attn.k_proj": (keys, hidden),
            "self_attn.v_proj": (keys, hidden),
            "self_attn.o_proj": (hidden, queries),
            "post_attention_layernorm": (hidden,),
            "mlp.gate_proj": (wide, hidden),
            "mlp.up_proj": (wide, hidden),
            "mlp.down_proj": (hidden, wide),
        }
        shapes = {"model.embed_tokens": (self.config["vocab_size"], hidden), "model.norm": (hidden,)}
        for number in range(self.config["num_hidden_layers"]):
            shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
        if not self.config["tie_word_embeddings"]:
            shapes["lm_head"] = shapes["model.embed_tokens"]
        random = np.random.default_rng(0)
        self.tensors = {
            f"{name}.weight": (
                random.normal(0, shape[1] ** -0.5, shape) if shape[1:] else random.uniform(0.5, 1.5, shape)
            ).astype(bf16)
            for name, shape in shapes.items()
        }
        save_file(self.tensors, folder / "model.safetensors", {"format": "pt"})
        (folder / "config.json").write_text(json.dumps(self.config))
        alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
        tokenizer = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        tokenizer.save(str(folder / "tokenizer.json"))
        self.tokenizer = tokenizer

    def logits(self, tokens, format="bf16"):
        """It rounds to bf16 where the kernels do, since MX would magnify a difference there."""
        config, size, count = self.config, self.config["head_dim"], len(tokens)

        def weight(name):
            return self.tensors[f"{name}.weight"].astype(float)

        def norm(x, name):
            return x / np.sqrt((x * x).mean(-1, keepdims=True) + config["rms_norm_eps"]) * weight(name)

        def linear(x, name):
            if format == "bf16":
                return through_bf16(x) @ weight(name).T
            element, top = (ml_dtypes.float8_e4m3fn, 8) if format == "mxfp8" else (ml_dtypes.float4_e2m1fn, 2)
            return mx_product(through_mx(x, ml_dtypes.float8_e4m3fn, 7), through_mx(weight(name), element, top))

        def heads(x):
            x = x.reshape(count, -1, size).swapaxes(0, 1)
            return x.repeat(config["num_attention_heads"] // len(x), axis=0)

        def rope(x):
            pairs = x[..., : size // 2] + 1j * x[..., size // 2 :]
            turned = pairs * np.exp(1j * np.outer(np.arange(count), config["rope_theta"] ** -(np.r_[:size:2] / size)))
            return through_bf16(np.concatenate([turned.real, turned.imag], -1))

        x = weight("model.embed_tokens")[tokens]
        for number in range(config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            normed = norm(x, f"{layer}.input_layernorm")
            q, k, v = (heads(linear(normed, f"{layer}.self_attn.{name}_proj")) for name in "qkv")
            scores = np.tril(np.exp(rope(q) @ rope(k).swapaxes(1, 2) / np.sqrt(size)))
            mixed = through_bf16(scores / scores.sum(-1, keepdims=True)) @ through_bf16(v)
            x = x + linear(mixed.swapaxes(0, 1).reshape(count, -1), f"{layer}.self_attn.o_proj")
            normed = norm(x, f"{layer}.post_attention_layernorm")
            gate, up = linear(normed, f"{layer}.mlp.gate_proj"), linear(normed, f"{layer}.mlp.up_proj")
            x = x + linear(gate / (1 + np.exp(-gate)) * up, f"{layer}.mlp.down_proj")
        unembedding = weight("model.embed_tokens" if config["tie_word_embeddings"] else "lm_head")
        return through_bf16(norm(x, "model.norm")) @ unembedding.T
