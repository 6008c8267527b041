"""Times whole matmul programs, with their transfers, against `sgemm` and against the start of Python."""

import sys
from pathlib import Path

import numpy
from peers import UNLIMITED, Result, assemble, time_process, time_run, time_sgemm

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


def time_product(hadal: Path, scratch: Path, k: int, n: int) -> float:
    values = numpy.random.default_rng(0).uniform(-1, 1, 1 << 20).astype(numpy.float16)
    numpy.save(scratch / "x.npy", numpy.resize(values, 128 * k))
    numpy.save(scratch / "y.npy", numpy.resize(values, k * n))
    neff = assemble(hadal, scratch, "product", PROGRAM % (k, n))
    return time_run(hadal, neff, "--inputs", scratch, "--output", scratch / "out", repeats=3)


def measure(hadal: Path, scratch: Path) -> list[Result]:
    k, n = 8192, 40960
    large, tenth = time_product(hadal, scratch, k, n), time_product(hadal, scratch, k, n // 10)
    small = time_run(hadal, assemble(hadal, scratch, "small", SMALL.read_text()), "--random", 0, repeats=20)
    python = time_process([sys.executable, "-c", "import numpy"])
    return [
        (f"fp16 matmul, 128 x {k} x {n} on two cores / sgemm", large / time_sgemm(128, k, n), 1.25),
        ("the same, time per instruction / that at a tenth of the size", large / tenth / 10, 1.25),
        ("small matmul / python3 -c 'import numpy'", small / python, 0.2),
        ("small matmul / hadal --version", small / time_process([hadal, "--version"], 20), UNLIMITED),
    ]
