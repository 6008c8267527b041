"""Operands whose address is known only when the kernel runs, and sums in PSUM around loops on the chip."""

import numpy as np
import pytest
from harness import stored, whole

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

A, B, X = whole(32, 32), whole(32, 16), whole(32, 4, 16)
PRODUCT = A.T @ B


def number(value):
    return np.array([[value]], np.int32)


def overwrites_zeros_in_every_round(p, a, b):
    nisa.memset(p, 0)
    for _ in nl.dynamic_range(3):
        nisa.nc_matmul(p[:, 0], a, b, accumulate=False)
        nisa.nc_matmul(p[:, 1], a, b)


def writes_a_slot_in_each_round(p, a, b):
    for slot in nl.dynamic_range(2):
        nisa.nc_matmul(p[:, slot], a, b)


def overwrites_a_slot_beside_a_sum(p, a, b):
    nisa.nc_matmul(p[:, 0], a, b, accumulate=False)
    nisa.nc_matmul(p[:, nisa.register_alloc(1)], a, b, accumulate=False)
    nisa.nc_matmul(p[:, 0], a, b, accumulate=True)


def follows_a_loop_without_rounds(p, a, b):
    for _ in nl.dynamic_range(nisa.register_alloc(0)):
        nisa.nc_matmul(p[:, 0], a, b, accumulate=False)
    for slot in range(2):
        nisa.nc_matmul(p[:, slot], a, b)


def rescales_in_each_round(p, a, b):
    for _ in nl.dynamic_range(2):
        for slot in range(2):
            nisa.nc_matmul(p[:, slot], a, b)
        nisa.tensor_scalar(p, p, nl.multiply, 2.0)


@pytest.mark.parametrize(
    ("body", "counts"),
    [
        (overwrites_zeros_in_every_round, [1, 3]),
        (writes_a_slot_in_each_round, [1, 1]),
        (overwrites_a_slot_beside_a_sum, [2, 1]),
        (follows_a_loop_without_rounds, [1, 1]),
        (rescales_in_each_round, [6, 6]),
    ],
)
def test_each_slot_of_psum_holds_the_products_that_the_source_says(body, counts, target):
    def kernel(a, b):
        p = nl.ndarray((32, 2, 16), nl.float32, nl.psum)
        body(p, nl.load(a), nl.load(b))
        return stored(p)

    target("trn3")
    np.testing.assert_array_equal(nki.jit(kernel)(A, B), np.stack([count * PRODUCT for count in counts], 1))


@pytest.mark.parametrize("step", [1, -1])
def test_an_index_stays_in_its_tile(step):
    @nki.jit
    def kernel(x, index):
        before, tile, after = nl.load(x), nl.load(x), nl.load(x)
        return stored(tile[:, ::step][:, nl.load(index)]), stored(before), stored(after)

    np.testing.assert_array_equal(kernel(X, number(3))[0], X[:, ::step][:, 3])
    for index in (4, -1):
        with pytest.raises(nki.KernelError, match="out of bounds"):
            kernel(X, number(index))


def test_an_exchange_follows_both_of_its_indices():
    @nki.jit
    def kernel(x):
        me, other = nl.program_id(0), 1 - nl.program_id(0)
        y, theirs = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.zeros(x.shape[1:], x.dtype)
        nisa.sendrecv(nl.load(x[me])[:, nisa.register_alloc(1)], theirs[:, nisa.register_alloc(2)], other, other, 0)
        nisa.dma_copy(y[me], theirs)
        return y

    x, expected = X.reshape(2, 16, 4, 16), np.zeros((2, 16, 4, 16))
    expected[:, :, 2] = x[::-1, :, 1]
    np.testing.assert_array_equal(kernel[2](x), expected)


def test_a_transfer_adds_to_rows_that_narrow_indices_or_a_register_choose():
    @nki.jit
    def kernel(a, rows):
        y, first = stored(nl.load(a)), nl.load(a[:2])
        for view in y.ap([[32, 2], [1, 32]], vector_offset=nl.load(rows)), y[nl.ds(nisa.register_alloc(20), 2)]:
            nisa.dma_compute(view, [view, first], nl.add)
        return y

    expected = A.copy()
    expected[[9, 3, 20, 21]] += A[[0, 1, 0, 1]]
    np.testing.assert_array_equal(kernel(A, np.array([[9], [3]], np.int16)), expected)


def test_a_scalar_operand_can_be_indirect(target):
    @nki.jit
    def kernel(a, columns):
        tile = nl.load(a)
        return stored(nl.add(tile, tile.indirect(nl.load(columns), 1)))

    target("trn3")
    np.testing.assert_array_equal(kernel(A, np.full((32, 1), 5, np.uint16)), A + A[:, 5:6])
