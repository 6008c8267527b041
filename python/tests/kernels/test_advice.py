"""Each kind of advice, on slow kernels and their mended twins."""

import warnings

import ml_dtypes
import numpy as np
import pytest

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

BF16, F32 = ml_dtypes.bfloat16, np.float32


def output(shape, dtype):
    return nl.ndarray(shape, dtype, buffer=nl.shared_hbm)


def doubled(tile):
    result = nl.ndarray(tile.shape, tile.dtype)
    nisa.tensor_scalar(result, tile, nl.multiply, 2.0)
    return result


def turned(tile):
    result = nl.ndarray(tile.shape, tile.dtype, buffer=nl.psum)
    nisa.nc_transpose(result, tile)
    return nl.copy(result)


@nki.jit
def scale(x, rows, columns):
    y = output(x.shape, x.dtype)
    for r in range(0, x.shape[0], rows):
        for c in range(0, x.shape[1], columns):
            nl.store(y[r : r + rows, c : c + columns], doubled(nl.load(x[r : r + rows, c : c + columns])))
    return y


@nki.jit
def scale_first_channel(x):
    y = output(x.shape[:2], x.dtype)
    for r in range(0, x.shape[0], 128):
        nl.store(y[r : r + 128], doubled(nl.load(x[r : r + 128, :, 0])))
    return y


@nki.jit
def iterate(x, columns, rounds):
    y, tile = output(x.shape, x.dtype), nl.load(x)
    for _ in range(rounds):
        result = nl.ndarray(x.shape, x.dtype)
        for c in range(0, x.shape[1], columns):
            nisa.tensor_tensor(result[:, c : c + columns], tile[:, c : c + columns], tile[:, c : c + columns], nl.add)
        tile = result
    nl.store(y, tile)
    return y


@nki.jit
def multiply(lhs, rhs, depth=128, width=512):
    (K, M), N = lhs.shape, rhs.shape[1]
    out = output((M, N), nl.bfloat16)
    rights, lefts = ([nl.load(it[k : k + depth]) for k in range(0, K, depth)] for it in (rhs, lhs))
    for m in range(0, M, 128):
        result = nl.ndarray((128, N), nl.bfloat16)
        for n in range(0, N, width):
            total = nl.ndarray((128, width), nl.float32, buffer=nl.psum)
            for left, right in zip(lefts, rights, strict=True):
                nisa.nc_matmul(total, left[:, m : m + 128], right[:, n : n + width])
            nisa.tensor_copy(result[:, n : n + width], total)
        nl.store(out[m : m + 128], result)
    return out


@nki.jit
def by_blocks(lhs, rhs, transposes):
    """Unless the kernel transposes them, each 128 by 128 block of `lhs` is transposed already."""
    out, right = output((lhs.shape[0], 128), nl.bfloat16), nl.load(rhs)
    for m in range(0, lhs.shape[0], 128):
        left, total = nl.load(lhs[m : m + 128]), nl.ndarray((128, 128), nl.float32, buffer=nl.psum)
        for k in range(0, lhs.shape[1], 128):
            block = left[:, k : k + 128]
            nisa.nc_matmul(total, turned(block) if transposes else block, right[:, k : k + 128])
        nl.store(out[m : m + 128], nl.copy(total, nl.bfloat16))
    return out


@nki.jit
def chain(x, transposes):
    y, tile = output(x.shape, x.dtype), nl.load(x)
    for _ in range(16):
        total = nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        for k in range(0, 512, 128):
            block = tile[:, k : k + 128]
            nisa.nc_matmul(total, turned(block) if transposes else block, tile)
        tile = nl.copy(total, x.dtype)
    nl.store(y, tile)
    return y


@nki.jit
def add_table(x, table, hoists):
    y = output(x.shape, x.dtype)
    kept = nl.load(table) if hoists else None
    for r in range(0, x.shape[0], 128):
        nl.store(y[r : r + 128], nl.add(nl.load(x[r : r + 128]), kept if hoists else nl.load(table)))
    return y


@nki.jit
def project(x, weights, hoists):
    def load():
        return [nl.load(weights[k : k + 128]) for k in range(0, weights.shape[0], 128)]

    y, kept = output((x.shape[0], 128, 512), nl.bfloat16), load() if hoists else None
    for t in range(x.shape[0]):
        tile, total = nl.load(x[t]), nl.ndarray((128, 512), nl.float32, buffer=nl.psum)
        for k, block in enumerate(kept or load()):
            nisa.nc_matmul(total, tile[:, 128 * k : 128 * k + 128], block)
        nl.store(y[t], nl.copy(total, nl.bfloat16))
    return y


@nki.jit
def two_passes(x):
    y, between = output(x.shape, x.dtype), nl.ndarray(x.shape, x.dtype, buffer=nl.private_hbm)
    for source, target in [(x, between), (between, y)]:
        for r in range(0, x.shape[0], 128):
            nl.store(target[r : r + 128], doubled(nl.load(source[r : r + 128])))
    return y


@nki.jit
def twice(x, batch):
    """It keeps `batch` tiles live between its two steps."""
    y = output(x.shape, x.dtype)
    for first in range(0, x.shape[0], 128 * batch):
        rows = range(first, first + 128 * batch, 128)
        tiles = [doubled(nl.load(x[r : r + 128])) for r in rows]
        for r, tile in zip(rows, tiles, strict=True):
            nl.store(y[r : r + 128], doubled(tile))
    return y


@nki.jit
def in_buffers(x, count):
    y = output(x.shape, x.dtype)
    buffers = [nl.ndarray((128, x.shape[1]), x.dtype) for _ in range(count)]
    for r in range(0, x.shape[0], 128):
        tile = buffers[r // 128 % count]
        nisa.dma_copy(tile, x[r : r + 128])
        nisa.activation(tile, nl.exp, tile)
        nisa.dma_copy(y[r : r + 128], tile)
    return y


@nki.jit
def in_pieces(x, function, count):
    y, width = output(x.shape, x.dtype), x.shape[1] // count
    for c in range(0, x.shape[1], width):
        tile = nl.load(x[:, c : c + width])
        nl.store(y[:, c : c + width], function(tile) if function else nl.reciprocal(tile))
    return y


@nki.jit
def load_blocks(x, transposes):
    y = output((8, 128, 512), x.dtype)
    for t in range(8):
        tile = nl.ndarray((128, 512), x.dtype)
        if transposes:
            nisa.dma_transpose(tile, x[512 * t : 512 * t + 512])
        else:
            nisa.dma_copy(tile, x[128 * t : 128 * t + 128], dge_mode=nisa.dge_mode.none)
        nl.store(y[t], tile)
    return y


def call(kernel, *arguments):
    """A tuple that ends in a type stands for an array."""
    return lambda: nki.build(kernel, *(np.zeros(it[:-1], it[-1]) if isinstance(it, tuple) else it for it in arguments))


WIDE, TALL = (128, 8192, F32), (4096, 1024, F32)
LHS, RHS = (512, 1024, BF16), (512, 1024, BF16)
TWINS = {
    "short-transfers: narrow tiles": (call(scale, WIDE, 128, 32), call(scale, WIDE, 128, 2048)),
    "short-transfers: square tiles": (call(scale, WIDE, 128, 128), call(scale, WIDE, 128, 1024)),
    "short-transfers: a stride": (
        call(scale_first_channel, (512, 512, 4, F32)),
        call(scale_first_channel, (512, 512, 1, F32)),
    ),
    "many-transfers: tiles of 128 KiB": (
        call(scale, (128, 32768, F32), 128, 256),
        call(scale, (128, 32768, F32), 128, 1024),
    ),
    "few-partitions: short rows": (call(scale, (512, 1024, F32), 4, 1024), call(scale, (512, 1024, F32), 128, 1024)),
    "few-partitions: long rows": (call(scale, (64, 16384, F32), 8, 16384), call(scale, (1024, 1024, F32), 128, 1024)),
    "few-partitions: arithmetic": (call(iterate, (16, 8192, F32), 8192, 32), call(iterate, (128, 1024, F32), 1024, 32)),
    "small-tiles: a narrow moving tile": (call(multiply, LHS, RHS, 128, 16), call(multiply, LHS, RHS)),
    "small-tiles: a shallow sum": (call(multiply, LHS, RHS, 32), call(multiply, LHS, RHS)),
    "small-tiles: arithmetic": (call(iterate, (128, 2048, F32), 16, 4), call(iterate, (128, 2048, F32), 1024, 4)),
    "transposes: of the stationary operand": (
        call(by_blocks, (2048, 2048, BF16), (128, 2048, BF16), True),
        call(by_blocks, (2048, 2048, BF16), (128, 2048, BF16), False),
    ),
    "transposes: before each product": (call(chain, (128, 512, BF16), True), call(chain, (128, 512, BF16), False)),
    "transposes: by DMA": (call(load_blocks, (4096, 128, BF16), True), call(load_blocks, (1024, 512, BF16), False)),
    "wide-types: a matmul": (call(multiply, (512, 1024, F32), (512, 1024, F32)), call(multiply, LHS, RHS)),
    "wide-types: arithmetic": (call(iterate, (128, 4096, F32), 4096, 16), call(iterate, (128, 4096, BF16), 4096, 16)),
    "reloads: a table": (call(add_table, TALL, (128, 1024, F32), False), call(add_table, TALL, (128, 1024, F32), True)),
    "reloads: weights": (
        call(project, (16, 128, 1024, BF16), (1024, 512, BF16), False),
        call(project, (16, 128, 1024, BF16), (1024, 512, BF16), True),
    ),
    "spills: the kernel's own": (call(two_passes, TALL), call(twice, TALL, 1)),
    "spills: the compiler's": (call(twice, (4096, 4096, F32), 32), call(twice, (4096, 4096, F32), 1)),
    "no-overlap: one buffer": (call(in_buffers, TALL, 1), call(in_buffers, TALL, 8)),
    "no-overlap: one large buffer": (call(in_buffers, (2048, 8192, F32), 1), call(in_buffers, (2048, 8192, F32), 3)),
    "no-overlap: one piece, bound by DMA": (call(in_pieces, WIDE, nl.exp, 1), call(in_pieces, WIDE, nl.exp, 8)),
    "no-overlap: one piece, bound by DVE": (call(in_pieces, WIDE, None, 1), call(in_pieces, WIDE, None, 8)),
    "stalls: two small buffers": (call(in_buffers, (8192, 512, F32), 2), call(in_buffers, (8192, 512, F32), 16)),
}


def saving(profile, kind):
    return sum(item.saves_ns for item in profile.advice if item.kind == kind)


@pytest.mark.parametrize("case", TWINS)
def test_the_promised_saving_is_what_the_mended_twin_saves(case, target):
    target("trn2")
    warnings.simplefilter("ignore", nki.SpillWarning)
    kind, (slow, mended) = case.partition(":")[0], (build().profile() for build in TWINS[case])
    assert saving(slow, kind) == pytest.approx(slow.estimated_ns - mended.estimated_ns, rel=0.25)
    assert saving(mended, kind) <= 0.05 * mended.estimated_ns
    savings = [item.saves_ns for item in slow.advice]
    assert savings == sorted(savings, reverse=True)
    assert all(line.startswith(f"{__file__}:") for item in slow.advice for line in item.lines)


def test_a_kernels_page_has_its_source_with_or_without_advice():
    program = call(scale, WIDE, 128, 32)()
    brief = program.profile(advice=False)
    assert (brief.advice, brief.estimated_ns) == ([], program.profile().estimated_ns)
    assert "def scale(x, rows, columns):" in brief.html()
