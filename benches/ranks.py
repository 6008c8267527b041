"""Times runs of several ranks: against single runs, NumPy and `MPI_Allreduce`, and as the ranks grow.

It needs `mpicc` and `mpirun`, of MPICH or Open MPI.
"""

import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy
from harness import THREADS, Argument, Build, Case, best, peak_memory, time_process

MIB = 1 << 20
ELEMENTS = 64 * MIB // 4
# An all-reduce is timed as the difference that so many more of them make, which leaves out starting and fresh pages.
REPEATS = 20

# A rank does some matmuls on tiles in SBUF, and then sums a vector with all the others, some times over.
PROGRAM = """
.target trn2
.let MATMULS = %d
.let N = %d
.let SUMS = %d
.input x f32[N]
.input tile bf16[128, 512]
.output y f32[128]
.temporary mine f32[N]
.temporary sum f32[N]
.engine sp
    dma dst=mine[4096,{N // 1024}] src=x[4096,{N // 1024}] semaphore=s16
    dma dst=sbuf[1024,128:{PARTITION}] src=tile[1024,128] semaphore=s17
    dma dst=y[512] src=sum[512] semaphore=s18 wait=s8>={SUMS}
    nop wait=s18>=16
.engine pe
    ldweights src=sbuf+254[128:-1] dtype=bf16 wait=s17>=16
.repeat i < MATMULS
    matmul dst=psum+{i %% 8 * 2048}[512] src=sbuf[512] dtype=bf16 first={i < 8}
.end
    engine_nop update=s5+1
.engine pool
    nop wait=s5>=1
.repeat i < SUMS
    trigger_collective2 kind=all_reduce op=add src=mine[{N}] dtype=f32 wait=s16>=16 update=s8+1
    collective_extension dst=sum[{N}] group=0
.end
"""


def time_numpy(ranks: int) -> float:
    sources = [numpy.full(ELEMENTS, rank + 1, numpy.float32) for rank in range(ranks)]
    total, *copies = (numpy.ones(ELEMENTS, numpy.float32) for _ in range(ranks + 1))

    def all_reduce() -> None:
        numpy.add(sources[0], sources[1], out=total)
        for source in sources[2:]:
            numpy.add(total, source, out=total)
        for copy in copies:
            numpy.copyto(copy, total)

    return best(all_reduce, 3)


def cases(scratch: Path) -> Iterator[Case]:
    def command(build: Build, matmuls: int, elements: int, sums: int) -> list[Argument]:
        neff = build.assemble(scratch, PROGRAM % (matmuls, elements, sums))
        return [build.command, "run", neff, "--random", 0, "--unchecked"]

    def here(build: Build, ranks: int, matmuls: int, elements: int, sums: int) -> list[Argument]:
        return [*command(build, matmuls, elements, sums), "--ranks", ranks, "--threads", THREADS]

    def on_mpi(build: Build, matmuls: int, elements: int, sums: int) -> list[Argument]:
        return ["mpirun", "-n", THREADS, *command(build, matmuls, elements, sums), "--mpi", "--threads", 1]

    def one_all_reduce(line: Callable[[int, int, int], list[Argument]]) -> float:
        return (time_process(line(0, ELEMENTS, 1 + REPEATS)) - time_process(line(0, ELEMENTS, 1), 2)) / REPEATS

    # No earlier release runs ranks, so no row compares builds.
    case = partial(Case, compares_builds=False)
    yield case(
        "4 ranks of 2,000 matmuls each",
        lambda build: time_process(here(build, 4, 2000, 1024, 1)),
        "Four single runs",
        lambda build: sum(time_process(here(build, 1, 2000, 1024, 1)) for _ in range(4)),
        1.15,
    )
    yield case(
        "An all-reduce of 64 MiB of fp32 on 4 ranks",
        lambda build: one_all_reduce(partial(here, build, 4)),
        "NumPy's sum of the four, and four copies",
        lambda _: time_numpy(4),
        2,
    )

    peer = scratch / "all_reduce"
    subprocess.run(["mpicc", "-O2", Path(__file__).with_name("all_reduce.c"), "-o", peer], check=True)
    yield case(
        f"The same on MPI, with {THREADS} ranks",
        lambda build: one_all_reduce(partial(on_mpi, build)),
        "`MPI_Allreduce`",
        lambda _: float(subprocess.check_output(["mpirun", "-n", str(THREADS), peer, str(ELEMENTS), str(REPEATS)])),
        2,
    )

    layer = (100, MIB // 4, 8)
    yield case(
        "64 ranks, each with 100 matmuls and 8 all-reduces of 1 MiB",
        lambda build: time_process(here(build, 64, *layer)),
        "Eight runs of 8 ranks",
        lambda build: sum(time_process(here(build, 8, *layer)) for _ in range(8)),
        1,
    )
    # Its input, its two temporaries, its tile, and all of PSUM.
    touched = 3 * MIB + 128 * 1024 + 2 * MIB
    yield case(
        "The memory that each of those ranks adds",
        lambda build: (peak_memory(here(build, 64, *layer)) - peak_memory(here(build, 8, *layer))) / (64 - 8),
        "What it touches, plus 8 MiB",
        lambda _: touched + 8 * MIB,
        1,
    )
