"""Ranks the tile sizes of one matrix product by predicted time, without running any of them.

Run `hadal nki examples/nki/sweep.py`.
"""

import itertools

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np

import hadal.nki


@nki.jit
def matmul(lhs_t, rhs, rows, columns):
    """Computes `lhs_t.T @ rhs`, in blocks of `rows` by `columns`."""
    (K, M), N = lhs_t.shape, rhs.shape[1]
    out = nl.ndarray((M, N), nl.bfloat16, buffer=nl.shared_hbm)
    for m in range(0, M, rows):
        lefts = [nl.load(lhs_t[k : k + 128, m : m + rows]) for k in range(0, K, 128)]
        for n in range(0, N, columns):
            rights = [nl.load(rhs[k : k + 128, n : n + columns]) for k in range(0, K, 128)]
            for r in range(0, rows, 128):
                total = nl.ndarray((128, columns), nl.float32, buffer=nl.psum)
                for left, right in zip(lefts, rights, strict=True):
                    nisa.nc_matmul(total, left[:, r : r + 128], right)
                nl.store(out[m + r : m + r + 128, n : n + columns], nl.copy(total, nl.bfloat16))
    return out


a = b = np.zeros((1024, 1024), ml_dtypes.bfloat16)
sizes = itertools.product((128, 512, 1024), (128, 256, 512))
profiles = {size: hadal.nki.build(matmul, a, b, *size).profile() for size in sizes}

print("rows columns       µs  what would help most")
for (rows, columns), profile in sorted(profiles.items(), key=lambda pair: pair[1].estimated_ns):
    best = profile.advice[0].kind if profile.advice else "-"
    print(f"{rows:4} {columns:7} {profile.estimated_ns / 1000:8.1f}  {best}")
