"""Measures each speed target as a ratio to its peer, side by side in one run."""

import argparse
import importlib
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
SUPPORT = {"run", "peers", "given"}


def main() -> int:
    suites = sorted(path.stem for path in HERE.glob("*.py") if path.stem not in SUPPORT)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(suites)}, or NEFF files; by default all suites")
    parser.add_argument("--hadal", type=Path, default=HERE.parent / "target" / "release" / "hadal")
    arguments = parser.parse_args()

    missed = 0
    for target in arguments.targets or suites:
        if target not in suites and not Path(target).exists():
            parser.error(f"{target} is neither a suite nor a file")
        with tempfile.TemporaryDirectory() as scratch:
            where = (arguments.hadal.resolve(), Path(scratch))
            if target in suites:
                results = importlib.import_module(target).measure(*where)
            else:
                results = importlib.import_module("given").measure(*where, Path(target))
        for label, ratio, limit in results:
            missed += ratio > limit
            verdict = "" if limit == float("inf") else f"limit {limit:g}  {'MISSED' if ratio > limit else 'ok'}"
            print(f"{label:<72} {ratio:7.2f}  {verdict}", flush=True)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
