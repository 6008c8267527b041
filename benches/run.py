"""Measures Hadal's speed, and prints the table of docs/performance.md.

Each figure is a ratio to a peer that is timed in turns with Hadal. With --against, the peer is another build of Hadal.
"""

import argparse
import importlib
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from harness import Build, Case, in_turns

SUITES = [
    "matmul",
    "pe",
    "vector",
    "values",
    "sequencer",
    "threads",
    "interfaces",
    "nki_kernels",
    "llama",
    "ranks",
    "firmware",
]
# Two runs of one build can agree by chance, so no smaller difference between builds counts.
LEAST_NOISE = 0.03


def cases(targets: list[str], build: Build) -> Iterator[Case]:
    """The cases of each suite or NEFF. Their files last until the next target's are made."""
    for target in targets:
        with tempfile.TemporaryDirectory() as scratch:
            if target in SUITES:
                yield from importlib.import_module(target).cases(Path(scratch))
            else:
                yield from importlib.import_module("given").cases(Path(scratch), build, Path(target))
                yield from importlib.import_module("values").of_attention(Path(scratch), build, Path(target))
                yield from importlib.import_module("threads").of_neff(Path(scratch), build, Path(target))


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def against_peers(all_cases: Iterable[Case], build: Build, turns: int) -> bool:
    """Prints the table, and returns whether every row meets its limit."""
    rows: dict[tuple[str, str], list[tuple[Case, float, float]]] = defaultdict(list)
    for case in all_cases:
        own, peer = map(min, in_turns(partial(case.own, build), partial(case.peer, build), turns))
        allowance = case.allowance[1]() if case.allowance else 0
        rows[case.work, case.peer_name].append((case, own / peer, (own - allowance) / peer))
        print(f"{case.title} / {case.peer_name}: {own / peer:.2f}", file=sys.stderr)

    print_row("Work", "Peer", "Ratio", "Limit")
    print("|---|---|--:|--:|")
    meets_all = True
    for (work, peer_name), results in rows.items():
        (case, *_), ratios, judged = zip(*results, strict=True)
        meets = case.limit is None or case.summary(judged) <= case.limit
        limit = "" if case.limit is None else f"{case.limit:.3g}"
        limit += f", plus {case.allowance[0]}" if case.allowance else ""
        ratio = f"{case.summary(ratios):.2f}"
        print_row(work.format(count=len(results)), peer_name, ratio if meets else f"**{ratio}**", limit)
        meets_all &= meets
    return meets_all


def against_build(all_cases: Iterable[Case], build: Build, other: Build, turns: int) -> bool:
    """Prints how two builds compare, and returns whether the first is nowhere worse beyond the noise."""
    print_row("Work", "This build / the other", "Noise", "Verdict")
    print("|---|--:|--:|---|")
    holds = True
    ratios: dict[str, list[float]] = defaultdict(list)
    for case in (case for case in all_cases if case.compares_builds):
        own, others = map(sorted, in_turns(partial(case.own, build), partial(case.own, other), turns))
        ratio = own[0] / others[0]
        noise = max(LEAST_NOISE, *(times[len(times) // 2] / times[0] - 1 for times in (own, others)))
        verdict = "**worse**" if ratio > 1 + noise else "better" if ratio < 1 / (1 + noise) else "the same"
        print_row(case.title, f"{ratio:.2f}", f"{noise:.0%}", verdict)
        holds &= ratio <= 1 + noise
        if case.summary is statistics.median:
            ratios[case.work].append(ratio)
    for work, each in ratios.items():
        if len(each) > 1:
            print_row(work.format(count=len(each)), f"{statistics.median(each):.2f}", "", "")
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).resolve().parents[1] / "target/release/hadal"
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(SUITES)}, or NEFF files; by default all suites")
    parser.add_argument("--hadal", type=Build.at, default=str(default), help="the command to measure")
    parser.add_argument("--against", type=Build.at, metavar="HADAL", help="another build's command, to compare with")
    parser.add_argument("--turns", type=int, default=5, help="how often each side is measured (default: 5)")
    arguments = parser.parse_args()
    if arguments.turns < (3 if arguments.against else 1):
        parser.error("--turns must be at least 1, and with --against at least 3, to show the noise")
    for target in arguments.targets:
        if target not in SUITES and not Path(target).is_file():
            parser.error(f"{target} is neither a suite nor a file")
    for build in filter(None, (arguments.hadal, arguments.against)):
        if not build.command.is_file():
            parser.error(f"{build.command} does not exist; `cargo build --release` makes it")

    all_cases = cases(arguments.targets or SUITES, arguments.hadal)
    if arguments.against:
        return 0 if against_build(all_cases, arguments.hadal, arguments.against, arguments.turns) else 1
    return 0 if against_peers(all_cases, arguments.hadal, arguments.turns) else 1


if __name__ == "__main__":
    sys.exit(main())
