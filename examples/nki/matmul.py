"""The kernels of docs/nki-tutorial.md. Each computes `lhs_t.T @ rhs`.

Run `hadal nki --profile examples/nki/matmul.py`, or give a size that is a multiple of 512 after it.
"""

import sys

import ml_dtypes
import nki
import nki.isa as nisa
import nki.language as nl
import numpy as np


@nki.jit
def naive(lhs_t, rhs):
    (K, M), N = lhs_t.shape, rhs.shape[1]
    out = nl.ndarray((M, N), nl.bfloat16, buffer=nl.shared_hbm)
    for m in range(0, M, 128):
        for n in range(0, N, 128):
            total = nl.ndarray((128, 128), nl.float32, buffer=nl.psum)
            for k in range(0, K, 128):
                left = nl.load(lhs_t[k : k + 128, m : m + 128])
                right = nl.load(rhs[k : k + 128, n : n + 128])
                nisa.nc_matmul(total, left, right, accumulate=k > 0)
            nl.store(out[m : m + 128, n : n + 128], nl.copy(total, nl.bfloat16))
    return out


@nki.jit
def wide(lhs_t, rhs):
    (K, M), N = lhs_t.shape, rhs.shape[1]
    out = nl.ndarray((M, N), nl.bfloat16, buffer=nl.shared_hbm)
    for m in range(0, M, 128):
        for n in range(0, N, 512):
            total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
            for k in range(0, K, 128):
                left = nl.load(lhs_t[k : k + 128, m : m + 128])
                right = nl.load(rhs[k : k + 128, n : n + 512])
                nisa.nc_matmul(total, left, right, accumulate=k > 0)
            nl.store(out[m : m + 128, n : n + 512], nl.copy(total, nl.bfloat16))
    return out


@nki.jit
def resident(lhs_t, rhs):
    (K, M), N = lhs_t.shape, rhs.shape[1]
    out = nl.ndarray((M, N), nl.bfloat16, buffer=nl.shared_hbm)
    blocks = [(nl.load(lhs_t[k : k + 128]), nl.load(rhs[k : k + 128])) for k in range(0, K, 128)]
    for m in range(0, M, 128):
        rows = nl.ndarray((128, N), nl.bfloat16)
        for n in range(0, N, 512):
            total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
            for left, right in blocks:
                nisa.nc_matmul(total, left[:, m : m + 128], right[:, n : n + 512])
            nisa.tensor_copy(rows[:, n : n + 512], total)
        nl.store(out[m : m + 128], rows)
    return out


def quantised(packed):
    """Loads (128, columns, 4) values, and gives their MXFP8 data and scales, both (128, columns)."""
    data = nl.ndarray(packed.shape[:2], nl.float8_e4m3fn_x4)
    scales = nl.ndarray(packed.shape[:2], nl.uint8)
    nisa.quantize_mx(data, nl.load(packed), scales)
    return data, scales


@nki.jit
def mxfp8(lhs_t, rhs):
    (K4, M, _), N = lhs_t.shape, rhs.shape[1]
    out = nl.ndarray((M, N), nl.bfloat16, buffer=nl.shared_hbm)
    blocks = [(*quantised(lhs_t[k : k + 128]), *quantised(rhs[k : k + 128])) for k in range(0, K4, 128)]
    for m in range(0, M, 128):
        rows = nl.ndarray((128, N), nl.bfloat16)
        for n in range(0, N, 512):
            total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
            ms, ns = nl.ds(m, 128), nl.ds(n, 512)
            for left, left_scales, right, right_scales in blocks:
                nisa.nc_matmul_mx(total, left[:, ms], right[:, ns], left_scales[:, ms], right_scales[:, ns])
            nisa.tensor_copy(rows[:, ns], total)
        nl.store(out[ms], rows)
    return out


def in_fours(matrix):
    """(K, columns) as (K / 4, columns, 4): four neighbours along K become one packed element."""
    return np.ascontiguousarray(matrix.reshape(-1, 4, matrix.shape[1]).transpose(0, 2, 1))


if __name__ == "__main__":
    size = int(sys.argv[1]) if len(sys.argv) > 1 else 2048
    a, b = np.random.default_rng(0).normal(size=(2, size, size)).astype(ml_dtypes.bfloat16)
    exact = a.astype(np.float32).T @ b.astype(np.float32)
    for kernel in (naive, wide, resident, mxfp8):
        result = kernel(in_fours(a), in_fours(b)) if kernel is mxfp8 else kernel(a, b)
        error = np.linalg.norm(result.astype(np.float32) - exact) / np.linalg.norm(exact)
        print(f"{kernel.__name__}: relative error {error:.4f}")
