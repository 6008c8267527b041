"""Timing for the benchmarks: Hadal as a whole process, and the peers that it is compared with."""

import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

THREADS = 2
UNLIMITED = float("inf")

# A label, the ratio measured, and the limit that it must not exceed.
Result = tuple[str, float, float]
Argument = str | int | Path

SGEMM = """
import sys, time, numpy
m, k, n, repeats = map(int, sys.argv[1:])
a, b, c = (numpy.ones(shape, numpy.float32) for shape in ((m, k), (k, n), (m, n)))
def once():
    start = time.perf_counter()
    numpy.matmul(a, b, out=c)
    return time.perf_counter() - start
print(min(once() for _ in range(repeats)))
"""


def best(action: Callable[[], object], repeats: int = 5) -> float:
    """The seconds that the fastest of several calls takes."""

    def once() -> float:
        start = time.perf_counter()
        action()
        return time.perf_counter() - start

    return min(once() for _ in range(repeats))


def ratio_in_turns(own: Callable[[], float], peer: Callable[[], float], turns: int = 3) -> float:
    """The ratio of two best times. They take turns, so that a busy spell of the host does not fall on one alone."""
    own_times, peer_times = zip(*((own(), peer()) for _ in range(turns)), strict=True)
    return float(min(own_times) / min(peer_times))


def time_process(argv: Sequence[Argument], repeats: int = 5) -> float:
    """The seconds that the fastest of several runs of a command takes. It must succeed."""
    words = [str(word) for word in argv]
    return best(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL), repeats)


def time_sgemm(m: int, k: int, n: int, repeats: int = 3) -> float:
    """The seconds that NumPy's OpenBLAS takes for an fp32 product of these shapes, free to pick its best kernel."""
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in pinned}
    environment["OPENBLAS_NUM_THREADS"] = environment["OMP_NUM_THREADS"] = str(THREADS)
    argv = [sys.executable, "-c", SGEMM, *map(str, (m, k, n, repeats))]
    return float(subprocess.run(argv, check=True, capture_output=True, env=environment).stdout)


def time_sgemm_operations(operations: float) -> float:
    """The seconds that `sgemm` takes for this many floating-point operations, on square matrices.

    They are sized to the work. Past bounds that keep `sgemm` efficient and its memory small, the time is scaled.
    """
    size = min(max(64 * round((operations / 2) ** (1 / 3) / 64), 3072), 8192)
    return time_sgemm(size, size, size) * operations / (2 * size**3)


def assemble(hadal: Path, scratch: Path, name: str, text: str) -> Path:
    """A NEFF of this assembly text, so that no run pays for the assembler."""
    source, neff = scratch / f"{name}.hasm", scratch / f"{name}.neff"
    source.write_text(text)
    subprocess.run([hadal, "asm", source, "--output", neff], check=True, stdout=subprocess.DEVNULL)
    return neff


def time_run(hadal: Path, program: Path, *flags: Argument, repeats: int = 5) -> float:
    return time_process([hadal, "run", program, "--threads", THREADS, *flags], repeats)


def peak_memory(argv: Sequence[Argument]) -> int:
    """The most bytes of memory that a command was seen to hold, not counting mapped files."""
    peak = 0
    with subprocess.Popen([str(word) for word in argv], stdout=subprocess.DEVNULL) as child:
        status = Path(f"/proc/{child.pid}/status")
        while child.poll() is None:
            held = re.search(r"RssAnon:\s*(\d+)", status.read_text())
            peak = max(peak, int(held[1]) << 10 if held else 0)
            time.sleep(0.002)
    return peak
