"""Measures each speed target as a ratio to its peer, side by side in one run."""

import argparse
import importlib
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from peers import UNLIMITED

HERE = Path(__file__).resolve().parent
SUITES = ["matmul", "pe", "vector", "sequencer", "firmware", "interfaces"]


def show(label: str, ratio: float, limit: float) -> bool:
    """Prints a result, and returns whether it misses its limit."""
    verdict = "" if limit == UNLIMITED else f"limit {limit:.3g}  {'MISSED' if ratio > limit else 'ok'}"
    print(f"{label:<72} {ratio:7.2f}  {verdict}", flush=True)
    return ratio > limit


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(SUITES)}, or NEFF files; by default all suites")
    parser.add_argument("--hadal", type=Path, default=HERE.parent / "target" / "release" / "hadal")
    arguments = parser.parse_args()

    missed, of_files = 0, defaultdict(list)
    for target in arguments.targets or SUITES:
        if target not in SUITES and not Path(target).exists():
            parser.error(f"{target} is neither a suite nor a file")
        with tempfile.TemporaryDirectory() as scratch:
            where = (arguments.hadal.resolve(), Path(scratch))
            if target in SUITES:
                missed += sum(show(*result) for result in importlib.import_module(target).measure(*where))
                continue
            print(target)
            for label, ratio, limit in importlib.import_module("given").measure(*where, Path(target)):
                show(f"  {label}", ratio, UNLIMITED)
                of_files[label, limit].append(ratio)
    for (label, limit), ratios in of_files.items():
        missed += show(
            f"{label}: median of {len(ratios)}, at worst {max(ratios):.2f}", statistics.median(ratios), limit
        )
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
