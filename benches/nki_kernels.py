"""Times the NKI front end on a tiled attention kernel. It needs the Python package in a release build."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy
from harness import Case, best

import hadal
import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

SEQUENCE = 2048
TILE = 128
CHUNK = 512
Array = numpy.ndarray[Any, Any]


def attention(q: Any, k: Any, v: Any, repeats: int = 1) -> Any:
    """q and k are [head, sequence], and v is [sequence, head]."""
    tiles = SEQUENCE // TILE
    out = nl.ndarray(v.shape, v.dtype, nl.shared_hbm)
    queries, keys, values = nl.load(q), nl.load(k), nl.ndarray((TILE, tiles, TILE), v.dtype)
    for j in range(tiles):
        nisa.dma_copy(values[:, j, :], v[nl.ds(j * TILE, TILE), :])
    for i in list(range(tiles)) * repeats:
        scores, weights = nl.ndarray((TILE, SEQUENCE), nl.float32), nl.ndarray((TILE, SEQUENCE), v.dtype)
        for j in range(0, SEQUENCE, CHUNK):
            product = nl.ndarray((TILE, CHUNK), nl.float32, nl.psum)
            nisa.nc_matmul(product, queries[:, nl.ds(i * TILE, TILE)], keys[:, nl.ds(j, CHUNK)])
            nisa.tensor_copy(scores[:, nl.ds(j, CHUNK)], product)
        shift, total = nl.ndarray((TILE, 1), nl.float32), nl.ndarray((TILE, 1), nl.float32)
        nisa.tensor_reduce(shift, nl.maximum, scores, axis=1, negate=True)
        nisa.activation_reduce(weights, nl.exp, scores, nl.add, total, bias=shift)
        mixed = nl.ndarray((TILE, TILE), nl.float32, nl.psum)
        for j in range(tiles):
            turned, stationary = nl.ndarray((TILE, TILE), v.dtype, nl.psum), nl.ndarray((TILE, TILE), v.dtype)
            nisa.nc_transpose(turned, weights[:, nl.ds(j * TILE, TILE)])
            nisa.tensor_copy(stationary, turned)
            nisa.nc_matmul(mixed, stationary, values[:, j, :])
        result = nl.ndarray((TILE, TILE), v.dtype)
        nisa.reciprocal(total, total)
        nisa.tensor_scalar(result, mixed, nl.multiply, total)
        nisa.dma_copy(out[nl.ds(i * TILE, TILE), :], result)
    return out


def in_numpy(q: Array, k: Array, v: Array) -> Array:
    """The same operations on the same tiles. Like the chip, it keeps tiles in bf16 and computes in fp32."""
    wide, out = numpy.float32, numpy.empty_like(v)
    queries, keys, values = q.copy(), k.copy(), v.copy()
    for i in range(0, SEQUENCE, TILE):
        scores = numpy.empty((TILE, SEQUENCE), wide)
        for j in range(0, SEQUENCE, CHUNK):
            scores[:, j : j + CHUNK] = queries[:, i : i + TILE].astype(wide).T @ keys[:, j : j + CHUNK].astype(wide)
        exact = numpy.exp(scores - scores.max(1, keepdims=True))
        weights, total = exact.astype(v.dtype), exact.sum(1, keepdims=True)
        mixed = numpy.zeros((TILE, TILE), wide)
        for j in range(0, SEQUENCE, TILE):
            stationary = weights[:, j : j + TILE].T.copy()
            mixed += stationary.astype(wide).T @ values[j : j + TILE].astype(wide)
        out[i : i + TILE] = mixed * (1 / total)
    return out


def fresh() -> nki.Kernel:
    """The kernel as a new function, for which no program is cached."""
    return nki.jit(lambda *arguments: attention(*arguments))


def cases(scratch: Path) -> Iterator[Case]:
    random = numpy.random.default_rng(0)
    q, k = random.normal(0, TILE**-0.25, (2, TILE, SEQUENCE)).astype(ml_dtypes.bfloat16)
    v = random.normal(0, 1, (SEQUENCE, TILE)).astype(ml_dtypes.bfloat16)
    kernel = nki.jit(attention)
    numpy.testing.assert_allclose(kernel(q, k, v).astype(float), in_numpy(q, k, v).astype(float), atol=2e-3, rtol=2e-2)
    nki.build(kernel, q, k, v).save(scratch / "attention.neff")
    program = hadal.load(scratch / "attention.neff", unchecked=True)

    def case(work: str, own: Any, peer_name: str, peer: Any, limit: float, share: float = 1) -> Case:
        return Case(work, lambda _: best(own) * share, peer_name, lambda _: best(peer), limit, compares_builds=False)

    def build(repeats: int) -> object:
        return nki.build(fresh(), q, k, v, repeats)

    yield case("Building a NKI kernel", lambda: build(4), "Recording it", lambda: nki.record(fresh(), q, k, v, 4), 2)
    yield case(
        "Building a NKI kernel of ten times the size, per call",
        lambda: build(40),
        "The smaller one",
        lambda: build(4),
        1.25,
        0.1,
    )
    yield case(
        "A second call of NKI attention",
        lambda: kernel(q, k, v),
        "An unchecked `Program.run`",
        lambda: program.run(q=q, k=k, v=v),
        1.2,
    )
    yield case(
        "The first call of NKI attention",
        lambda: fresh()(q, k, v),
        "Its tile operations in NumPy",
        lambda: in_numpy(q, k, v),
        1.5,
    )
