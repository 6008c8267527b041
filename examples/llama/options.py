"""What the two commands share: some options, and how they end on bad input."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from checkpoint import Refusal
from safetensors import SafetensorError

FORMATS = ("bf16", "mxfp8", "mxfp4")


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    made.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a name on Hugging Face, or a folder"
    )
    made.add_argument(
        "--target", type=str.lower, choices=("trn1", "inf2", "trn2", "trn3"), default="trn3", help="the chip"
    )
    made.add_argument("--ranks", type=positive, default=1, help="how many ranks share each layer")
    made.add_argument("--cores", type=int, choices=(1, 2), default=1, help="how many cores each rank has")
    return made


def choose_target(target: str, cores: int, formats: list[str]) -> None:
    if target != "trn3" and set(formats) != {"bf16"}:
        raise Refusal(f"only trn3 has the MX formats; on {target}, use --weights bf16")
    if target in ("trn1", "inf2") and cores == 2:
        raise Refusal(f"a rank of {target} has only one core")
    os.environ["NEURON_PLATFORM_TARGET_OVERRIDE"] = target


@contextmanager
def plain_errors() -> Iterator[None]:
    """Ends with a message and status 2 if a file or an argument cannot be used."""
    try:
        yield
    except (Refusal, OSError, SafetensorError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
