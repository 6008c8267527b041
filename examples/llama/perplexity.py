"""Measures a model's perplexity on a text in each format, on an emulated Trainium and in PyTorch."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import options
from checkpoint import Array, Checkpoint, Refusal
from model import Llama, pieces
from tqdm import tqdm


def on_hadal(model: Llama, tokens: list[int]) -> Array:
    """The logits after each token. The mask hides what an earlier text left in the cache."""
    logits = np.empty((len(tokens), model.vocabulary), np.float32)
    for part, position in pieces(tokens):
        logits[position : position + len(part)] = model.logits(part, position)
    return logits


def perplexity(logits_of: Callable[[list[int]], Array], windows: list[list[int]], title: str) -> float:
    """Each token of a window but the first is predicted from those before it in that window."""
    losses = []
    for window in tqdm(windows, title, unit="window", leave=False):
        for logits, token in zip(logits_of(window[:-1]), window[1:], strict=True):
            shifted = logits.astype(np.float64) - logits.max()
            losses.append(math.log(np.exp(shifted).sum()) - shifted[token])
    return math.exp(np.mean(losses))


def main() -> None:
    parser = options.parser(__doc__)
    parser.add_argument("text", type=Path, help="a file in UTF-8")
    parser.add_argument("--tokens", type=options.positive, default=4096, help="how many of its first tokens to use")
    parser.add_argument("--window", type=options.positive, default=512, help="how many tokens are read together")
    parser.add_argument(
        "--weights", type=str.lower, choices=options.FORMATS, action="append", help="a format, if not all; may repeat"
    )
    arguments = parser.parse_args()
    formats = arguments.weights or list(options.FORMATS)
    options.choose_target(arguments.target, arguments.cores, formats)
    try:
        text = arguments.text.read_text(encoding="utf-8-sig")
        import reference
    except UnicodeDecodeError as error:
        raise Refusal(f"{arguments.text} is not in UTF-8: {error}") from None
    except ModuleNotFoundError as error:
        raise Refusal(f"{error}; run `pip install torch transformers`") from None

    checkpoint = Checkpoint(arguments.model)
    tokens = checkpoint.encode(text)[: arguments.tokens]
    if min(len(tokens), arguments.window) < 2:
        raise Refusal("it takes two tokens in a window to predict one")
    windows = [tokens[start : start + arguments.window] for start in range(0, len(tokens) - 1, arguments.window)]

    rows = []
    for format in formats:
        model = Llama(checkpoint, len(windows[0]) - 1, format, arguments.ranks, arguments.cores)
        ours = perplexity(partial(on_hadal, model), windows, f"{format} on Hadal")
        theirs = perplexity(reference.load(arguments.model, format), windows, f"{format} in PyTorch")
        rows.append(f"| {format} | {ours:.3f} | {theirs:.3f} | {ours / theirs - 1:+.2%} |")
    print("| Weights | Hadal | PyTorch | Difference |", "|---|--:|--:|--:|", *rows, sep="\n")


if __name__ == "__main__":
    with options.plain_errors():
        main()
