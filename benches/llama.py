"""Measures examples/llama on SmolLM2, which it downloads.

It needs the Python package in a release build with its `llama` extra, PyTorch and transformers.
"""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
import transformers
from harness import THREADS, Build, Case, best, peak_memory

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The capital of France is"
TOKENS = 16
EXAMPLE = Path(__file__).resolve().parents[1] / "examples/llama"


def command(ranks: int) -> list[str]:
    processors = ",".join(map(str, sorted(os.sched_getaffinity(0))[:THREADS]))
    flags = ["--model", MODEL, "--prompt", PROMPT, "--tokens", TOKENS, "--ranks", ranks, "--json"]
    return [
        str(word) for word in ("taskset", "--cpu-list", processors, sys.executable, EXAMPLE / "generate.py", *flags)
    ]


def step(ranks: int, _: Build) -> float:
    return float(json.loads(subprocess.check_output(command(ranks)))["seconds_per_token"])


def memory(ranks: int, _: Build) -> float:
    return peak_memory(command(ranks)) - peak_memory([sys.executable, "-c", "import numpy"])


def cases(scratch: Path) -> Iterator[Case]:
    os.environ["TQDM_DISABLE"] = "1"
    torch.set_num_threads(THREADS)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).requires_grad_(False)
    prompt = transformers.AutoTokenizer.from_pretrained(MODEL)(PROMPT, return_tensors="pt").input_ids
    allowed = 2 * model.num_parameters() * torch.bfloat16.itemsize + (512 << 20)

    def peer_step(_: Build) -> float:
        cache = model(prompt).past_key_values
        return statistics.median(best(lambda: model(prompt[:, -1:], past_key_values=cache)) for _ in range(TOKENS))

    for ranks, where in ((1, ""), (3, " on 3 ranks")):
        yield Case(
            f"A decoding step of SmolLM2 in bf16{where}",
            partial(step, ranks),
            "`transformers` in fp32",
            peer_step,
            4,
            compares_builds=False,
        )
        yield Case(
            f"The memory to generate with it{where}",
            partial(memory, ranks),
            "Twice the weights, plus 512 MiB",
            lambda _: allowed,
            1,
            compares_builds=False,
        )
