"""Times whole matmul programs, with their transfers, against `sgemm` and against the start of Python."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy
from harness import Build, Case, Measure, time_process
from sgemm import time_sgemm

# Each core streams its half of y through two buffers, 128 rows by four banks at a time. All of x stays in SBUF.
PROGRAM = """
.target trn2
.let K = %d
.let N = %d
.let WIDTH = 2048
.input x f16[K // 128, 128, 128]
.input y f16[K, N]
.output z f16[128, N]
.repeat core < 2
.core core
.engine sp
    dma dst=sbuf+0x8000[256,128:{PARTITION},{K//128}:256] src=x[256,128,{K//128}] semaphore=s16
.repeat n < N // WIDTH // 2
    .let COLUMN = 2 * WIDTH * (2 * n + core)
    .repeat k < K // 128
        .let T = n * K // 128 + k
        .engine sp
        dma dst=sbuf+{T%%2 * 0x1000}[4096,128:{PARTITION}] src=y+{k*256*N + COLUMN}[4096,128:{2*N}] \
            semaphore=s{17 + T%%2} wait=s5>={max(T - 1, 0)}
        .engine pe
        event_semaphore wait=s6>={n} wait2=s16>=16
        ldweights src=sbuf+{0x8000 + 256*k + 254}[128:-1] dtype=f16 wait=s{17 + T%%2}>={16 * (T//2 + 1)}
        .repeat b < 4
        matmul dst=psum+{2048*b}[512] src=sbuf+{T%%2 * 0x1000 + 1024*b}[512] dtype=f16 first={k == 0}
        .end
        engine_nop update=s5+1
    .end
    .engine dve
    nop wait=s19>={16 * n}
    cast dst=sbuf+0x2000[2048] src=psum[2048] dst_type=f16 wait=s5>={(n + 1) * K // 128} update=s6+1
    .engine act
    dma dst=z+{COLUMN}[4096,128:{2*N}] src=sbuf+0x2000[4096,128:{PARTITION}] semaphore=s19 wait=s6>={n + 1}
.end
.end
"""
SMALL = Path(__file__).parents[1] / "examples/matmul.hasm"


def product(scratch: Path, k: int, n: int) -> Measure:
    inputs = scratch / f"{k}x{n}"
    inputs.mkdir()
    values = numpy.random.default_rng(0).uniform(-1, 1, 1 << 20).astype(numpy.float16)
    numpy.save(inputs / "x.npy", numpy.resize(values, 128 * k))
    numpy.save(inputs / "y.npy", numpy.resize(values, k * n))
    return lambda build: build.time_assembly(scratch, PROGRAM % (k, n), "--inputs", inputs, "--output", scratch / "out")


def cases(scratch: Path) -> Iterator[Case]:
    def small(build: Build) -> float:
        return build.time_assembly(scratch, SMALL.read_text(), "--random", 0, repeats=5)

    k, n = 8192, 40960
    large, tenth = product(scratch, k, n), product(scratch, k, n // 10)
    work = f"An fp16 matmul with its transfers, 128 × {k:,} × {n:,}"
    yield Case(work, large, "`sgemm` on the same shapes", lambda _: time_sgemm(128, k, n), 1.25)
    peer = "Ten runs at a tenth of the size"
    yield Case("The same matmul", large, peer, lambda build: 10 * tenth(build), 1.25, compares_builds=False)
    peer = '`python -c "import numpy"`'
    yield Case(
        "`examples/matmul.hasm`", small, peer, lambda _: time_process([sys.executable, "-c", "import numpy"]), 0.2
    )
