"""What the benchmarks share: a build of Hadal, a case to measure, and the measuring."""

import hashlib
import re
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

THREADS = 2

Argument = str | int | Path


@dataclass(frozen=True)
class Build:
    """A `hadal` command, in the folder where Cargo made it."""

    command: Path

    @staticmethod
    def at(path: str) -> "Build":
        return Build(Path(path).resolve())

    def output(self, *arguments: Argument) -> str:
        return subprocess.run(
            [self.command, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def assemble(self, scratch: Path, text: str) -> Path:
        """A NEFF of this assembly text. It is made once, so that no timed run pays for the assembler."""
        neff = scratch / f"{hashlib.sha256(f'{self.command} {text}'.encode()).hexdigest()}.neff"
        if not neff.exists():
            neff.with_suffix(".hasm").write_text(text)
            self.output("asm", neff.with_suffix(".hasm"), "--output", neff)
        return neff

    @cached_property
    def unchecked(self) -> list[str]:
        """What leaves out the checks that `run` makes of assembly. The first release made none, and lacks the flag."""
        return ["--unchecked"] if "--unchecked" in self.output("run", "--help") else []

    @cached_property
    def no_advice(self) -> list[str]:
        """What leaves the advice out of a profile. The first release gave none, and lacks the flag."""
        return ["--no-advice"] if "--no-advice" in self.output("profile", "--help") else []

    def time_assembly(self, scratch: Path, text: str, *flags: Argument, repeats: int = 1) -> float:
        """The seconds that the machine alone takes for a program in assembly."""
        neff = self.assemble(scratch, text)
        return time_process([self.command, "run", neff, "--threads", THREADS, *self.unchecked, *flags], repeats)


Measure = Callable[[Build], float]


@dataclass(frozen=True)
class Case:
    """Something that Hadal does, and its peer. Both are measured in seconds, or both in bytes."""

    work: str
    own: Measure
    peer_name: str
    peer: Measure
    limit: float | None = None
    # Cases with the same work and peer share a row, which has the `summary` of their ratios. There `{count}` in the
    # work stands for their number. Elsewhere each goes by its `name`.
    name: str | None = None
    summary: Callable[[Iterable[float]], float] = statistics.median
    # Seconds that the work may take beyond its limit: what they are called, and their measure.
    allowance: tuple[str, Callable[[], float]] | None = None
    # False where `own` does not depend on the build, or repeats that of another case.
    compares_builds: bool = True

    @property
    def title(self) -> str:
        return self.name or self.work


def in_turns(one: Callable[[], float], other: Callable[[], float], turns: int) -> tuple[list[float], list[float]]:
    """Several measurements of each side. They alternate, so that a busy spell does not fall on one alone."""
    pairs = [(one(), other()) for _ in range(turns)]
    return [first for first, _ in pairs], [second for _, second in pairs]


def best(action: Callable[[], object], repeats: int = 1) -> float:
    """The seconds that the fastest of several calls takes."""

    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def time_process(argv: Sequence[Argument], repeats: int = 1) -> float:
    """The seconds that the fastest of several runs of a command takes. It must succeed."""
    words = [str(word) for word in argv]
    return best(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL), repeats)


def peak_memory(argv: Sequence[Argument]) -> int:
    """The most bytes of memory that a command was seen to hold, not counting mapped files, and at least a MiB."""
    peak = 1 << 20
    with subprocess.Popen([str(word) for word in argv], stdout=subprocess.DEVNULL) as child:
        status = Path(f"/proc/{child.pid}/status")
        while child.poll() is None:
            held = re.search(r"RssAnon:\s*(\d+)", status.read_text())
            peak = max(peak, int(held[1]) << 10 if held else 0)
            time.sleep(0.002)
    return peak
