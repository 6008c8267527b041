"""Reading a model in Hugging Face's format, by its name or from a folder."""

import json
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import safe_open
from tokenizers import Tokenizer

Array = NDArray[Any]

# The settings that would change the arithmetic, each with the values that the kernels have.
SUPPORTED: dict[str, tuple[object, ...]] = {
    "model_type": ("llama", "mistral"),
    "hidden_act": ("silu",),
    "attention_bias": (False,),
    "mlp_bias": (False,),
    "rope_interleaved": (False,),
    "rope_type": ("default", "linear", "llama3"),
    "partial_rotary_factor": (1,),
    "quantization_config": (),
}


class Refusal(Exception):
    """A model or a request that this example cannot run."""


class Checkpoint:
    """A model's sizes, tokenizer and tensors."""

    def __init__(self, name: str) -> None:
        self.name = name
        config = self._json("config.json")
        rope = config.get("rope_parameters") or config.get("rope_scaling") or {}
        config |= {"rope_type": rope.get("type"), **rope}
        config = {key: value for key, value in config.items() if value is not None}
        for key, values in SUPPORTED.items():
            if key in config and config[key] not in values:
                raise Refusal(f"{name} has {key} = {config[key]!r}, which these kernels lack")
        try:
            self.hidden: int = config["hidden_size"]
            self.intermediate: int = config["intermediate_size"]
            self.vocabulary: int = config["vocab_size"]
            self.layers: int = config["num_hidden_layers"]
            self.heads: int = config["num_attention_heads"]
            self.kv_heads: int = config.get("num_key_value_heads", self.heads)
            self.head_size: int = config.get("head_dim", self.hidden // self.heads)
            self.epsilon: float = config.get("rms_norm_eps", 1e-6)
            self.is_tied: bool = config.get("tie_word_embeddings", False)
            # Within a sliding window, attention is the same as without one.
            self.longest: int = min(config.get("max_position_embeddings", 2048), config.get("sliding_window", math.inf))
            self.frequencies = _frequencies(config, self.head_size)
        except KeyError as key:
            raise Refusal(f"the configuration of {name} lacks {key}") from None
        if self.head_size > 128 or self.head_size % 2:
            raise Refusal(f"{name} has head_dim = {self.head_size}, and these kernels take even sizes up to 128")
        if self.heads % self.kv_heads:
            raise Refusal(f"{name} has {self.heads} heads, which cannot share its {self.kv_heads} KV heads evenly")
        try:
            self.tokenizer = Tokenizer.from_buffer(self._path("tokenizer.json").read_bytes())
        except ValueError as error:
            raise Refusal(f"tokenizer.json of {name} cannot be read: {error}") from None
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

    def _path(self, file: str) -> Path:
        if Path(self.name).is_dir():
            return Path(self.name, file).resolve(strict=True)
        try:
            return Path(hf_hub_download(self.name, file))
        except (OSError, ValueError) as error:
            raise FileNotFoundError(
                f"{self.name} is no folder, and Hugging Face gives no {file} for it: {error}"
            ) from None

    def _json(self, file: str) -> Any:
        try:
            return json.loads(self._path(file).read_bytes())
        except ValueError as error:
            raise Refusal(f"{file} of {self.name} is not JSON: {error}") from None

    @cached_property
    def _files(self) -> dict[str, Path]:
        """The file that has each tensor."""
        try:
            path = self._path("model.safetensors")
        except FileNotFoundError:
            index = self._json("model.safetensors.index.json")["weight_map"]
            paths = {part: self._path(part) for part in set(index.values())}
            return {name: paths[part] for name, part in index.items()}
        with safe_open(path, "numpy") as file:
            return dict.fromkeys(file.keys(), path)

    def encode(self, text: str) -> list[int]:
        try:
            tokens: list[int] = self.tokenizer.encode(text.encode().decode()).ids
        except UnicodeError:
            raise Refusal("the text is not in UTF-8") from None
        if max(tokens, default=0) >= self.vocabulary:
            raise Refusal(f"the tokenizer gives the token {max(tokens)}, and the model has only {self.vocabulary}")
        return tokens

    def tensor(self, name: str, *shape: int) -> Array:
        """A weight in bf16, which must have this shape."""
        if name not in self._files:
            raise Refusal(f"{self.name} lacks the tensor {name}")
        with safe_open(self._files[name], "numpy") as file:
            tensor: Array = file.get_tensor(name)
        if tensor.shape != shape:
            raise Refusal(f"{name} has the shape {tensor.shape}, but the configuration gives {shape}")
        return tensor.astype(ml_dtypes.bfloat16, copy=False)


def _frequencies(config: dict[str, Any], head_size: int) -> Array:
    """RoPE's angle for each position, for each pair of a head's features."""
    plain: Array = float(config.get("rope_theta", 10_000)) ** -(np.arange(0, head_size, 2) / head_size)
    kind = config.get("rope_type", "default")
    if kind == "default":
        return plain
    slowed: Array = plain / config["factor"]
    if kind == "llama3":
        # Pairs that made many turns within the original context keep their speed.
        turns = plain * config["original_max_position_embeddings"] / math.tau
        slowed += (plain - slowed) * np.interp(turns, [config["low_freq_factor"], config["high_freq_factor"]], [0, 1])
    return slowed
