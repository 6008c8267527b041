"""The older style, `neuronxcc.nki`."""

import numpy as np
import pytest
from harness import calls, draw, same, stored, whole

import hadal.nki.legacy as nki
import hadal.nki.legacy.isa as nisa
import hadal.nki.legacy.language as nl

X, Y = whole(40, 16), whole(40, 16, seed=1)
COLUMN = Y[:, :1]

RESULTS = {
    "tensor_copy": (lambda x, y: nisa.tensor_copy(nisa.tensor_copy(x), dtype=np.float16), X),
    "memset": (lambda x, y: nisa.memset((2, 3), 4, np.int32), np.full((2, 3), 4)),
    "tensor_tensor": (lambda x, y: nisa.tensor_tensor(x, y[:, 0], np.subtract, mask=None), X - COLUMN),
    "tensor_scalar": (lambda x, y: nisa.tensor_scalar(x, nl.add, nl.copy(y[:, 0], np.float16)), X + COLUMN),
    "tensor_reduce": (
        lambda x, y: nisa.tensor_reduce(nl.max, x.reshape((40, 2, 8)), axis=[1], negate=True),
        -X.reshape(40, 2, 8).max(1),
    ),
    "activation": (lambda x, y: nisa.activation(op=nl.square, data=x, bias=y[:, 0], scale=2), (2 * X + COLUMN) ** 2),
    "activation_reduce": (
        lambda x, y: (nisa.activation_reduce(nl.square, x, reduce_op=np.add, reduce_res=y[:, 0]), y[:, 0])[1],
        (X * X).sum(1, keepdims=True),
    ),
    "scalar_tensor_tensor": (
        lambda x, y: nisa.scalar_tensor_tensor(data=x, op0=np.multiply, operand0=2, op1=np.add, operand1=y),
        2 * X + Y,
    ),
    "tensor_tensor_scan": (lambda x, y: nisa.tensor_tensor_scan(x, y, 0, np.add, np.add), (X + Y).cumsum(1)),
    "tensor_partition_reduce": (lambda x, y: nisa.tensor_partition_reduce(np.add, x), X.sum(0, keepdims=True)),
    "reciprocal": (lambda x, y: nisa.reciprocal(data=x * 0 + 4), np.full(X.shape, 0.25)),
    "bn_aggr": (lambda x, y: nisa.bn_aggr(nisa.bn_stats(x))[:, 0], X.mean(1, keepdims=True)),
    "local_gather": (
        lambda x, y: nisa.local_gather(x[:32], nl.full((32, 1), 2, np.uint16), 2, 3),
        np.repeat(X[:32, None, 2:4], 3, 1),
    ),
    "methods": (
        lambda x, y: x[:1, :4].expand_dims(1).broadcast_to((40, 2, 4)).astype(np.int8),
        np.broadcast_to(X[0, :4], (40, 2, 4)),
    ),
    "max8": (lambda x, y: nisa.max8(src=x), -np.sort(-X)[:, :8]),
    "nc_matmul": (lambda x, y: nisa.nc_matmul(x, y), X.T @ Y),
    "nc_transpose": (lambda x, y: nisa.nc_transpose(x), X.T),
    "nc_transpose, small": (lambda x, y: nisa.nc_transpose(x[:8]), X[:8].T),
    "dma_transpose": (lambda x, y: nisa.dma_transpose(x, axes=(1, 0)), X.T),
}


@pytest.mark.parametrize("name", RESULTS)
def test_instructions_return_their_results(name):
    body, expected = RESULTS[name]
    same(nki.simulate_kernel(lambda x, y: stored(body(nl.load(x), nl.load(y))), X, Y), expected, 1e-6)


@nki.compiler.skip_middle_end_transformations
@nki.jit
def product(a, b):
    out = nl.ndarray((a.shape[2], b.shape[2]), dtype=a.dtype, buffer=nl.hbm)
    tiles = nl.ndarray((2, nl.par_dim(a.shape[1]), a.shape[2] / 1), dtype=a.dtype, buffer=nl.sbuf)
    total = nl.zeros(out.shape, np.float16, buffer=nl.psum)
    for k in nl.affine_range(2):
        tiles[k] = nl.load(a[k])
        total += nisa.nc_matmul(tiles[k, :, :], nl.load(b[k]))
    nl.store(out, value=total)
    return out


def test_a_sum_of_products_is_matmuls_alone(each_target):
    a, b = whole(2, 16, 8), whole(2, 16, 12)
    same(nki.baremetal(product)(a, b), np.einsum("kpm,kpn->mn", a, b))
    assert calls(product, a, b) == ["dma_copy", "dma_copy", "nc_matmul"] * 2 + ["tensor_copy", "dma_copy"]


def test_an_unknown_keyword_names_its_line():
    with pytest.raises(AssertionError, match="test_legacy.py:.*'egnine'"):
        nki.jit(lambda x: nisa.tensor_copy(nl.load(x), egnine=0))(X)


def test_types_equal_numpys():
    facts = nki.jit(
        lambda x: (x.dtype == np.float32, x.dtype != np.dtype("f2"), x.dtype == nl.float32, x.dtype.itemsize)
    )
    assert facts(X) == (True, True, True, 4)


def test_benchmark_predicts_and_says_whose_schedule_it_is(capsys):
    timed = nki.benchmark(warmup=5, iters=20)(product)
    timed(draw(2, 16, 8), draw(2, 16, 12))
    assert timed.benchmark_result.nc_latency.get_latency_percentile(99) > 0
    assert "Hadal's schedule" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("body", "name"),
    [
        (lambda x: nl.load(x, mask=True), "mask="),
        (lambda x: nl.mgrid[0:2, 0:2], "nl.mgrid"),
        (lambda x: nl.arange(4), "nl.arange"),
        (lambda x: nl.loop_reduce(x), "nl.loop_reduce"),
        (lambda x: nl.spmd_dim(2), "nl.spmd_dim"),
        (lambda x: nki.compiler.sbuf.mod_alloc(base_addr=0), "mod_alloc"),
    ],
)
def test_what_is_left_out_is_refused_by_name(body, name):
    with pytest.raises(NotImplementedError, match=f"test_legacy.py:.*{name}"):
        nki.jit(body)(X)
