"""Continues a prompt with a Llama-family model on an emulated Trainium, always choosing the likeliest token."""

import json
import re
import statistics
import sys
import time
from pathlib import Path

import options
from checkpoint import Checkpoint, Refusal
from model import Llama, pieces
from tokenizers.decoders import DecodeStream
from tqdm import tqdm


def show(text: str | None) -> None:
    """Prints at once, without the control characters that a terminal would obey."""
    print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text or ""), end="", flush=True)


def main() -> int:
    parser = options.parser(__doc__)
    parser.add_argument("--prompt", default="The capital of France is", help="the text to continue, taken as it is")
    parser.add_argument("--tokens", type=options.positive, default=32, help="how many tokens to add")
    parser.add_argument(
        "--weights", type=str.lower, choices=options.FORMATS, default="bf16", help="the matrices' format"
    )
    parser.add_argument("--profile", type=Path, metavar="FILE.html", help="write a step's timeline there")
    parser.add_argument("--check", action="store_true", help="search the prompt phase and a step for bugs")
    parser.add_argument("--json", action="store_true", help="print only a JSON object, at the end")
    arguments = parser.parse_args()
    options.choose_target(arguments.target, arguments.cores, [arguments.weights])

    checkpoint = Checkpoint(arguments.model)
    prompt = checkpoint.encode(arguments.prompt)
    if not prompt:
        raise Refusal("the prompt has no tokens")
    model = Llama(checkpoint, len(prompt) + arguments.tokens - 1, arguments.weights, arguments.ranks, arguments.cores)

    # The prompt phase only fills the cache. The prompt's last token is left for the first step.
    parts = pieces(prompt[:-1])
    for part, position in tqdm(parts, "Reading the prompt", unit="part", leave=False):
        model.read(part, position)

    tokens, seconds, stream = list(prompt), [], DecodeStream(prompt, skip_special_tokens=False)
    if not arguments.json:
        show(arguments.prompt)
    for _ in range(arguments.tokens):
        start = time.perf_counter()
        tokens.append(int(model.logits(tokens[-1:], len(tokens) - 1).argmax()))
        seconds.append(time.perf_counter() - start)
        if not arguments.json:
            show(stream.step(checkpoint.tokenizer, tokens[-1]))

    step = model.program(tokens[-2:-1], len(tokens) - 2, wants_logits=True)
    profile = step.profile(advice=arguments.profile is not None)
    # The first step also builds and checks the program.
    seconds_per_token = statistics.median(seconds[1:] or seconds)
    if arguments.json:
        new = tokens[len(prompt) :]
        text = checkpoint.tokenizer.decode(new, skip_special_tokens=False)
        times = {"seconds_per_token": seconds_per_token, "predicted_ns_per_token": profile.estimated_ns}
        print(json.dumps({"tokens": new, "text": text, **times}))
    else:
        print(f"\n\nEmulated at {1 / seconds_per_token:,.1f} tokens per second.")
        print(f"Predicted on {arguments.target}: {1e9 / profile.estimated_ns:,.0f} tokens per second.")
    if arguments.profile:
        arguments.profile.write_text(profile.html(), encoding="utf-8")
    if not arguments.check:
        return 0
    programs = {"The prompt phase": model.program(*parts[-1], wants_logits=False)} if parts else {}
    checks = {name: program.check() for name, program in (programs | {"A step": step}).items()}
    for name, check in checks.items():
        print(f"{name}: {check}", file=sys.stderr)
    return int(any(check.findings for check in checks.values()))


if __name__ == "__main__":
    with options.plain_errors():
        sys.exit(main())
