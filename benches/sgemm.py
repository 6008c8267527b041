"""Times OpenBLAS's `sgemm`, the peer of everything that multiplies matrices."""

import os
import subprocess
import sys

from harness import THREADS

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


def time_sgemm(m: int, k: int, n: int, repeats: int = 2, core: str | None = None) -> float:
    """The seconds that NumPy's OpenBLAS takes for an fp32 product of these shapes, by its best kernel or `core`'s."""
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    environment = {name: value for name, value in os.environ.items() if name not in pinned}
    environment["OPENBLAS_NUM_THREADS"] = environment["OMP_NUM_THREADS"] = str(THREADS)
    if core:
        environment["OPENBLAS_CORETYPE"] = core
    argv = [sys.executable, "-c", SGEMM, *map(str, (m, k, n, repeats))]
    return float(subprocess.run(argv, check=True, capture_output=True, env=environment).stdout)


def time_sgemm_operations(operations: float, core: str | None = None) -> float:
    """The seconds that `sgemm` takes for this many floating-point operations, on square matrices.

    They are sized to the work. Past bounds that keep `sgemm` efficient and its memory small, the time is scaled.
    """
    size = min(max(64 * round((operations / 2) ** (1 / 3) / 64), 3072), 8192)
    return time_sgemm(size, size, size, core=core) * operations / (2 * size**3)
