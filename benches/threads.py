"""Times Hadal on several threads against itself on one. `given.py` adds the same rows for networks and convolutions."""

import os
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

from harness import Argument, Build, Case, Measure, best, peak_memory, time_process

# Layers of a small network: each streams its weights, multiplies, and activates the input of the next.
PROGRAM = """
.target trn2
.let N = %(columns)d
.constant w bf16[16, 128, 512] = random(1, -0.1, 0.1)
.engine sp
    dma dst=sbuf[1024,128:{PARTITION}] src=w[1024,128] semaphore=s16
.repeat i < %(layers)d
    dma dst=sbuf+{0x1000 + i %% 4 * 1024}[1024,128:{PARTITION}] src=w+{i %% 16 * 0x20000}[1024,128] %(freed)s
.end
.engine pe
.repeat i < %(layers)d
    nop wait=s6>={i}
    .repeat k < 4
    ldweights src=sbuf+{0x1000 + i %% 4 * 1024 + 256*k}[128] dtype=bf16 wait=s16>={16*i + 32}
    matmul dst=psum[{N}] src=sbuf[{N}] dtype=bf16 first={k == 0} update=s5+1
    .end
.end
.engine act
    activation_table_load set=0
.repeat i < %(layers)d
    activate function=tanh dst=sbuf[{N}] dst_type=bf16 src=psum[{N}] wait=s5>={4*i + 4} update=s6+1
.end
"""
FREED = "semaphore=s16 wait=s6>={max(i - 3, 0)}"
SIMULATED_THREADS = 16

Command = Callable[[Build], list[Argument]]


def on(threads: int, command: Command) -> Measure:
    return lambda build: time_process([*command(build), "--threads", threads])


def weighed(command: Command) -> Measure:
    return lambda build: peak_memory(command(build))


def side_by_side(command: Command, *flags: Argument) -> Measure:
    """The seconds until as many processes as there are processors have all ended."""

    def run(build: Build) -> None:
        words = [str(word) for word in (*command(build), *flags)]
        children = [subprocess.Popen(words, stdout=subprocess.DEVNULL) for _ in os.sched_getaffinity(0)]
        if any([child.wait() for child in children]):
            raise subprocess.SubprocessError(f"{words} has failed")

    return lambda build: best(lambda: run(build))


@cache
def replayed(build: Build, neff: Path) -> tuple[float, float]:
    """The seconds of a run on one thread, and of its schedule when that is replayed on many."""
    argv: list[str | Path] = [build.command.parent / "examples/replay", neff, str(SIMULATED_THREADS)]
    one, many = subprocess.run(argv, capture_output=True, check=True).stdout.split()
    return float(one), float(many)


def scaling(kind: str, name: str, neff: Path, command: Command) -> Iterator[Case]:
    """The rows of one program. `command` runs it, and leaves the threads open."""

    def case(work: str, own: Measure, peer_name: str, peer: Measure, limit: float, compares: bool = False) -> Case:
        return Case(
            work.format(f"{kind}, the median of {{count}}"),
            own,
            peer_name,
            peer,
            limit,
            work.format(name),
            compares_builds=compares,
        )

    yield case("Two threads on {}", on(2, command), "One thread", on(1, command), 1 / 1.7, compares=True)
    yield case(
        f"A simulation of {SIMULATED_THREADS} threads on {{}}",
        lambda build: replayed(build, neff)[1],
        "One thread",
        lambda build: replayed(build, neff)[0],
        1 / 6,
    )
    work, peer = "As many processes as processors, on {}", "The same with `--threads 1`"
    yield case(work, side_by_side(command), peer, side_by_side(command, "--threads", 1), 1.1)


def cases(scratch: Path) -> Iterator[Case]:
    def layers(count: int, columns: int) -> Command:
        text = PROGRAM % {"layers": count, "columns": columns, "freed": FREED}
        return lambda build: [build.command, "run", build.assemble(scratch, text), *build.unchecked]

    for label, command in [("wide layers", layers(1000, 512)), ("narrow layers", layers(8000, 1))]:
        yield Case(f"Two threads on a chain of {label}", on(2, command), "One thread", on(1, command), 1)
        work, peer = f"As many processes as processors, on a chain of {label}", "The same with `--threads 1`"
        yield Case(work, side_by_side(command), peer, side_by_side(command, "--threads", 1), 1.1, compares_builds=False)

    short, long, peer = layers(2000, 1), layers(20000, 1), "Ten runs of a tenth as many"
    yield Case("20,000 narrow layers", on(2, long), peer, lambda build: 10 * on(2, short)(build), 1.25)
    yield Case("The memory of those", weighed(long), peer, lambda build: 10 * weighed(short)(build), 1.25)
