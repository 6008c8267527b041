"""Instructions that choose, search, gather or draw."""

import numpy as np
import pytest
from harness import bf16, draw, on_tiles, same, whole, writes

import hadal.nki.isa as nisa
import hadal.nki.language as nl

X, COLUMN = draw(8, 20), draw(8, 1)
PREDICATE = whole(8, 20, dtype=np.uint8, low=0, high=2)
LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize("reverse", [False, True])
def test_tensor_copy_predicated(newer_targets, reverse):
    def body(x, predicate):
        from_tile, from_number = nl.zeros_like(x), nl.copy(x)
        nisa.tensor_copy_predicated(from_tile, x, predicate, reverse)
        nisa.tensor_copy_predicated(from_number, 7.0, predicate, reverse)
        return from_tile, from_number

    from_tile, from_number = on_tiles(body, X, PREDICATE)
    same(from_tile, np.where(reverse != PREDICATE, X, 0))
    same(from_number, np.where(reverse != PREDICATE, 7, X))


def test_select_reduce():
    def body(predicate, x, column):
        dst, largest = nl.empty_like(x), nl.empty_like(column)
        nisa.select_reduce(dst, predicate, x, column, largest, nisa.reduce_cmd.reset_reduce, nl.maximum)
        return dst, largest

    dst, largest = on_tiles(body, PREDICATE, X, COLUMN)
    same(dst, np.where(PREDICATE, X, COLUMN))
    same(largest, dst.max(1, keepdims=True))


def test_range_select(newer_targets):
    low, high = whole(8, 1, low=100, high=108), whole(8, 1, low=110, high=120)

    def body(x, low, high):
        dst, largest = nl.empty_like(x), nl.empty_like(low)
        nisa.range_select(dst, x, nl.greater_equal, nl.less, low, high, reduce_res=largest, range_start=100)
        return dst, largest

    dst, largest = on_tiles(body, X, low, high)
    positions = np.arange(100, 120)
    same(dst, np.where((positions >= low) & (positions < high), X, LOWEST))
    same(largest, dst.max(1, keepdims=True))


def test_the_largest_eight_are_found_and_replaced(newer_targets):
    def body(x):
        values, rest = nl.ndarray((8, 8), nl.float32), nl.empty_like(x)
        found, replaced = nl.ndarray((8, 8), nl.uint32), nl.ndarray((8, 8), nl.uint16)
        nisa.max8(values, x)
        nisa.nc_find_index8(found, x, values)
        nisa.nc_match_replace8(rest, x, values, -9.0, replaced)
        return values, found, replaced, rest

    values, found, replaced, rest = on_tiles(body, X)
    order = np.argsort(-X, axis=1)[:, :8]
    same(values, np.take_along_axis(X, order, 1))
    same(found, order)
    same(replaced, order)
    same(rest, np.where(values[:, 7:] <= X, -9, X))


def test_equal_values_are_found_rising_and_replaced_falling():
    def body(x, values):
        found, replaced = nl.ndarray((1, 8), nl.uint16), nl.ndarray((1, 8), nl.uint16)
        nisa.nc_find_index8(found, x, values)
        nisa.nc_match_replace8(x, x, values, 0.0, replaced)
        return found, replaced

    found, replaced = on_tiles(body, np.float32([[5, 1, 5, 2, 3, 4, 6, 7, 5]]), np.float32([[5, 5, 5, 7, 6, 4, 3, 2]]))
    same(found, [[0, 2, 8, 7, 6, 5, 4, 3]])
    same(replaced, [[8, 2, 0, 7, 6, 5, 4, 3]])


def test_nc_stream_shuffle(each_target):
    x, mask = draw(64, 4), [255, *range(30, -1, -1)]

    def body(dst, x):
        nisa.memset(dst, 9)
        nisa.nc_stream_shuffle(dst, x, mask)

    expected = x.reshape(2, 32, 4)[:, ::-1].copy()
    expected[:, 0] = 9
    writes(expected.reshape(64, 4), body, x)


@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_iota(each_target, dtype):
    partition, outer, inner = np.ogrid[:5, :3, :4]
    expected = (7 - 100 * partition + 10 * outer - inner).astype(dtype)
    writes(expected, lambda dst: nisa.iota(dst, [[10, 3], [-1, 4]], 7, -100))


@pytest.mark.parametrize("name", ["equal", "not_equal", "less", "less_equal", "greater", "greater_equal"])
def test_affine_select(name):
    kept = getattr(np, name)(3 + np.arange(8)[:, None] - np.arange(20), 0)
    writes(np.where(kept, X, -7), lambda dst, x: nisa.affine_select(dst, [[-1, 20]], 1, x, -7, getattr(nl, name), 3), X)


@pytest.mark.parametrize(("op", "reference"), [(nl.add, np.sum), (nl.max, np.max), (nl.average, np.mean)])
def test_tensor_partition_reduce(op, reference):
    x = whole(64, 6)
    writes(reference(x, 0, keepdims=True), lambda dst, x: nisa.tensor_partition_reduce(dst, op, x), x)


@pytest.mark.parametrize(("run", "count"), [(1, None), (2, 20)])
def test_local_gather(run, count):
    data, index = draw(32, 40), whole(32, 2, dtype=np.uint16, low=0, high=19) * 2
    lists = index.reshape(2, 16, 2).transpose(0, 2, 1).reshape(2, 32)[:, :count].repeat(16, 0)
    expected = np.take_along_axis(data, (lists[:, :, None] + np.arange(run)).reshape(32, -1), 1)
    writes(expected, lambda dst, data, index: nisa.local_gather(dst, data, index, run, count), data, index)


@pytest.mark.parametrize("entries", [40, 1200])
def test_nc_n_gather(entries):
    data, indices = draw(16, entries), whole(16, 9, dtype=np.uint32, low=0, high=entries)
    writes(np.take_along_axis(data, indices, 1), nisa.nc_n_gather, data, indices)


def test_nonzero_with_count(newer_targets):
    x = whole(32, 10, dtype=np.int32, low=0, high=2)
    expected = np.full((32, 11), 77, np.int32)
    for row in (0, 16):
        found = np.flatnonzero(x[row]) + 100
        expected[row] = [*found, *[-5] * (10 - len(found)), len(found)]

    def body(dst, x):
        nisa.memset(dst, 77)
        nisa.nonzero_with_count(dst, x, 100, -5)

    writes(expected, body, x)


def test_sequence_bounds(newer_targets):
    expected = np.int32([[[0, 0, 2, 2, 2, 6], [2, 2, 5, 5, 5, -1]]])
    writes(expected, nisa.sequence_bounds, np.int32([[1, 1, 2, 2, 2, 0]]))


def test_topk(newer_targets):
    values = np.random.default_rng(0).permutation(48).astype(bf16)

    def body(x):
        largest, positions = nl.zeros((16, 5), nl.bfloat16), nl.zeros((16, 5), nl.uint32)
        nisa.topk(largest, positions, x, 42)
        return largest, positions

    largest, positions = on_tiles(body, values.reshape(3, 16).T)
    order = np.argsort(values[:42].astype(float))[-5:]
    same(largest[0], values[order])
    same(positions[0], order)


def test_dropout(each_target):
    def body(x):
        dst = nl.empty_like(x)
        nisa.dropout(dst, x, 0.25)
        return dst, nl.dropout(x, 1.0)

    some, none = on_tiles(body, np.ones((32, 64), np.float32))
    assert set(some.flat) == {0, 1} and abs(some.mean() - 0.75) < 0.05
    assert not none.any()


def drawn(engine):
    bits = nl.ndarray((128, 8), nl.uint32)
    nisa.rng(bits, engine)
    return bits


def test_a_seed_repeats_the_draws(each_target):
    def body(seed):
        nisa.set_rng_seed(seed)
        first, second = drawn("vector"), drawn("vector")
        nl.random_seed(seed)
        return first, second, drawn("vector")

    first, second, again = on_tiles(body, np.uint32([[5]]))
    same(again, first)
    assert (first != second).all()


@pytest.mark.parametrize(("engine", "words"), [("gpsimd", 6), ("vector", 24)])
def test_a_saved_state_repeats_the_draws(engine, words):
    def body(state):
        nisa.rand_set_state(state, engine)
        first = drawn(engine)
        nisa.rand_get_state(state, engine)
        second = drawn(engine)
        nisa.rand_set_state(state, engine)
        return first, second, drawn(engine)

    first, second, again = on_tiles(body, whole(128, words, dtype=np.uint32, low=1, high=2**31))
    same(again, second)
    assert (first != second).all()


def test_rand2_and_rand_are_even():
    def body():
        dst = nl.ndarray((32, 64), nl.float32)
        nisa.rand2(dst, 2.0, 3.0)
        return dst - 2, nl.rand((32, 64), nl.float32), nl.rand((32, 64), nl.bfloat16)

    for values in on_tiles(body):
        values = values.astype(float)
        assert 0 <= values.min() < 0.02 and 0.98 < values.max() < 1 and abs(values.mean() - 0.5) < 0.03
