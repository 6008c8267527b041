"""Times Hadal on several threads against itself on one."""

import json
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
# A program with fewer instructions is too short to be a network or a large convolution.
LEAST_INSTRUCTIONS = 20000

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


@cache
def attainable(build: Build, neff: Path) -> float:
    """The gain that is asked of many threads: 6, or 70% of the work over the longest chain of true dependences."""
    table = subprocess.run([build.command.parent / "examples/chains", neff], capture_output=True, check=True).stdout
    return min(6, 0.7 * float(table.split(b"|")[-2]))


def of_neff(scratch: Path, build: Build, neff: Path) -> Iterator[Case]:
    """The rows of a given network, or of a convolution for one core. `given.py` has saved its inputs."""
    info = json.loads(build.output("info", neff, "--json"))
    is_network = neff.with_name("module.hlo.pb").exists()
    is_convolution = info["cores"] == 1 and sum(len(tensor["shape"]) == 4 for tensor in info["inputs"]) == 2
    if info["instructions"] < LEAST_INSTRUCTIONS or not (is_network or is_convolution):
        return

    def run(build: Build) -> list[Argument]:
        return [build.command, "run", neff, "--inputs", scratch / "inputs"]

    def save(build: Build) -> list[Argument]:
        return [*run(build), "--output", scratch / "outputs"]

    def case(work: str, own: Measure, peer_name: str, peer: Measure, limit: float | None) -> Case:
        row = f"{work} {'networks' if is_network else 'convolutions of one core'}, the median of {{count}}"
        return Case(row, own, peer_name, peer, limit, f"{work} {neff.parent.name}", compares_builds=False)

    yield case("Two threads on", on(2, save), "One thread", on(1, save), 1 / 1.7)
    work, peer = f"A simulation of {SIMULATED_THREADS} threads, without files, on", "One thread"
    yield case(work, lambda it: replayed(it, neff)[1], peer, lambda it: replayed(it, neff)[0], None)
    peer = "One thread, divided by 6 or by 70% of the work over the longest chain"
    yield case(work, lambda it: replayed(it, neff)[1], peer, lambda it: replayed(it, neff)[0] / attainable(it, neff), 1)
    work, peer = "As many processes as processors, on", "The same with `--threads 1`"
    yield case(work, side_by_side(run), peer, side_by_side(run, "--threads", 1), 1.1)


def cases(scratch: Path) -> Iterator[Case]:
    def layers(count: int, columns: int) -> Command:
        text = PROGRAM % {"layers": count, "columns": columns, "freed": FREED}
        return lambda build: [build.command, "run", build.assemble(scratch, text), *build.unchecked]

    for label, command in [("wide layers", layers(1000, 512)), ("narrow layers", layers(8000, 1))]:
        yield Case(f"Two threads on a chain of {label}", on(2, command), "One thread", on(1, command))
        work, peer = f"As many processes as processors, on a chain of {label}", "The same with `--threads 1`"
        yield Case(work, side_by_side(command), peer, side_by_side(command, "--threads", 1), 1.1, compares_builds=False)

    short, long, peer = layers(2000, 1), layers(20000, 1), "Ten runs of a tenth as many"
    yield Case("20,000 narrow layers", on(2, long), peer, lambda build: 10 * on(2, short)(build), 1.25)
    yield Case("The memory of those", weighed(long), peer, lambda build: 10 * weighed(short)(build), 1.25)
