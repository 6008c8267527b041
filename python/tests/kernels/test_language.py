"""The functions of `nki.language` that take more than one instruction, and operators on tiles."""

import dataclasses

import numpy as np
import pytest
from harness import bf16, calls, draw, on_tiles, same, stored, whole

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

X, Y, CUBE = whole(8, 12), whole(8, 12, low=1), draw(8, 3, 4)


@pytest.mark.parametrize("name", ["floor", "ceil", "trunc", "negative"])
def test_rounding_is_exact(name):
    x = np.float32([[0, 0.3, 0.5, 1.5, 2.5, 2.9999998, 7, 8388607.5, 8388609, 16777218, 3e38, np.inf, np.nan]])
    x = np.vstack([x, -x])
    same(on_tiles(getattr(nl, name), x), getattr(np, name)(x))


@pytest.mark.parametrize("name", ["sin", "cos", "tan", "arctan"])
def test_trigonometry_takes_any_argument(each_target, name):
    x = np.float32([[0, 0.1, -1, 2, np.pi, -4, 7, 100, -1000.5, 12345]])
    same(on_tiles(getattr(nl, name), x), getattr(np, name)(x.astype(float)), 1e-4)


@pytest.mark.parametrize("name", ["divide", "fmod", "mod", "power"])
def test_division_and_powers(name):
    function, reference = getattr(nl, name), getattr(np, name)
    y = Y if name == "power" else Y * np.float32([1, -1] * 6) * 49
    x = X if name == "power" else X * 49
    results = on_tiles(lambda x, y: (function(x, y), function(x, 3), function(2, y)), x, y)
    for got, expected in zip(results, (reference(x, y), reference(x, 3), reference(2, y)), strict=True):
        same(got, expected, 1e-6)


def test_not_and_invert():
    x = X.astype(np.int16)
    inverted, negated = on_tiles(lambda x: (nl.invert(x), nl.logical_not(x)), x)
    same(inverted, ~x)
    same(negated, x == 0)


@pytest.mark.parametrize("name", ["sum", "prod", "max", "min", "mean"])
@pytest.mark.parametrize(("axis", "keepdims"), [(2, False), (1, True), ((1, 2), True), (-1, True)])
def test_reductions(name, axis, keepdims):
    got = on_tiles(lambda x: getattr(nl, name)(x, axis, keepdims=keepdims), CUBE)
    same(got, getattr(np, name)(CUBE, axis, keepdims=keepdims), 1e-5)


def test_var_all_softmax_and_rms_norm():
    def body(x, w):
        return nl.var(x, 1), nl.all(x, 1), nl.softmax(x * 100), nl.rms_norm(x, w, 1, 12, 0.5)

    variance, nonzero, softmax, normalised = on_tiles(body, X, Y[:1])
    powers = np.exp(100.0 * (X - X.max(1, keepdims=True)))
    same(variance, X.var(1, keepdims=True), 1e-5)
    same(nonzero, X.all(1, keepdims=True))
    same(softmax, powers / powers.sum(1, keepdims=True), 1e-4)
    same(normalised, X / np.sqrt((X * X).mean(1, keepdims=True) + 0.5) * Y[:1], 1e-5)


def test_where_and_gather_flattened():
    def body(x, y):
        return nl.where(x > 0, x, y), nl.where(x, 1.5, y[:, 0]), nl.gather_flattened(x, nl.copy(y, nl.int32))

    between, with_number, gathered = on_tiles(body, X, Y)
    same(between, np.where(X > 0, X, Y))
    same(with_number, np.where(X, 1.5, Y[:, :1]))
    same(gathered, np.take_along_axis(X, Y.astype(int), 1))


@pytest.mark.parametrize("key", [np.s_[:1, :], np.s_[:, :1], np.s_[:1, :1], np.s_[5:6, 2:3]])
def test_broadcasting_also_across_partitions(each_target, key):
    x = whole(100, 6)
    repeated = on_tiles(lambda x: nl.broadcast_to(x[key], x.shape), x)
    same(repeated, np.broadcast_to(x[key], x.shape))
    if key[0].start is None:
        same(on_tiles(lambda x: x[key] - x, x), x[key] - x)


def test_result_types():
    def body(narrow, wide, integers):
        return narrow + narrow, narrow + wide, integers * narrow, integers + 1, integers * 0.5, nl.add(wide, 1, np.int8)

    results = on_tiles(body, X.astype(bf16), X, X.astype(np.int32))
    assert [it.dtype for it in results] == [bf16, np.float32, bf16, np.int32, np.float32, np.int8]


@pytest.mark.parametrize("dtype", [np.float32, bf16])
def test_products_and_transposes(each_target, dtype):
    a, b = whole(40, 24, dtype=dtype), whole(24, 50, dtype=dtype)

    @nki.jit
    def kernel(a, b, tall):
        x, y = nl.load(a), nl.load(b)
        results = x @ y, nl.matmul(nl.load_transpose2d(a), y, True), nl.transpose(x), nl.load_transpose2d(tall)
        return tuple(map(stored, results))

    tall, product = draw(200, 5, dtype=dtype), a.astype(float) @ b.astype(float)
    for got, expected in zip(kernel(a, b, tall), (product, product, a.T, tall.T), strict=True):
        same(got, expected)


def test_making_tiles_and_tensors(tmp_path):
    np.save(tmp_path / "table.npy", X)

    @nki.jit
    def kernel():
        tiles = nl.ones((2, 3), nl.int8), nl.shared_identity_matrix(5), nl.expand_dims(nl.full((2, 3), 4, "float16"), 1)
        constants = nl.load(nl.shared_constant(Y)), nl.load(nl.shared_constant(tmp_path / "table.npy"))
        return *map(stored, tiles + constants), nl.full((3, 50, 2100), 2, nl.uint8, nl.shared_hbm)

    expected = np.ones((2, 3)), np.eye(5), np.full((2, 1, 3), 4), Y, X, np.full((3, 50, 2100), 2)
    for got, wanted in zip(kernel(), expected, strict=True):
        same(got, wanted)


def test_operators():
    def body(x, y):
        return (2 - x) * -y / 4 + np.float32(3) * x, (x < y) + (x >= 1) + (x == 2), x**2 % y

    for got, expected in zip(
        on_tiles(body, X, Y), body(X, Y)[:1] + (1 * (X < Y) + (X >= 1) + (X == 2), X**2 % Y), strict=True
    ):
        same(got, expected)


def test_an_assigned_result_is_written_straight_to_its_place():
    @nki.jit
    def kernel(x):
        tile = nl.ndarray((8, 2, 12), nl.float32)
        tile[:, 0] = nl.load(x)
        tile[:, 1] = nl.square(tile[:, 0])
        tile[:, 1] += 1
        tile[:, 0, :2] = 0
        return stored(tile)

    same(kernel(X), np.stack([X * (np.arange(12) > 1), X * X + 1], 1))
    assert calls(kernel, X).count("dma_copy") == 2 and "activation" in calls(kernel, X)


def test_assignment_reaches_any_partition():
    def body(x):
        x[1, 2:] = 5
        x[2:4] = x[:2] * 2
        return x

    expected = X.copy()
    expected[1, 2:] = 5
    expected[2:4] = 2 * expected[:2]
    same(on_tiles(body, X), expected)


def test_tiles_take_the_names_of_their_variables():
    def allocate():
        return nl.ndarray((1, 1), nl.float32)

    def kernel():
        first, second = nl.ndarray((1, 1), nl.float32), nl.ndarray([1, 1], nl.float32)
        returned: nl.NkiTensor = allocate()
        listed = [nl.ndarray((1, 1), nl.float32, name="given")]
        listed.append(allocate())
        return [tile.name for tile in (first, second, returned, *listed)]

    assert nki.simulate(kernel)() == ["first", "second", "returned", "given", "listed"]


def test_an_assigned_result_stays_apart_from_its_copy():
    def body(x):
        tile = nl.empty_like(x)
        tile[...] = doubled = x * 2
        tile += 1
        x[:, 1:] = x[:, :-1] + 1
        return tile, doubled, x

    tile, doubled, shifted = on_tiles(body, X)
    same(tile, 2 * X + 1)
    same(doubled, 2 * X)
    same(shifted, np.hstack([X[:, :1], X[:, :-1] + 1]))


@pytest.mark.parametrize("start", [0, 3])
def test_adding_products_to_psum(each_target, start):
    def body(x):
        total = nl.full((12, 12), start, nl.float32, nl.psum)
        total += nl.matmul(x, x, True)
        kept = nl.matmul(x, x, True)
        total += kept
        return total, kept

    total, kept = on_tiles(body, X)
    same(total, start + 2 * X.T @ X)
    same(kept, X.T @ X)


def test_edges_and_no_reorder_reach_the_record():
    @nki.jit
    def kernel(x):
        tile = nl.load(x)
        first, second = nl.empty_like(tile), nl.empty_like(tile)
        with nl.no_reorder():
            producer = nisa.activation(first, nl.square, tile, name="square")
            nisa.tensor_scalar(second, tile, nl.add, 1, name="plus").depends_on(producer)
        return stored(first + second)

    scheduled = kernel.with_schedule([("plus", ["square"])])
    (core,) = nki.record(scheduled, X)["cores"]
    assert (core["no_reorder"], core["edges"]) == ([(1, 3)], [(1, 2), (1, 2)])
    same(scheduled(X), X * X + X + 1)


def test_the_static_ranges_are_pythons():
    assert nl.affine_range(3) == nl.sequential_range(0, 3) == nl.static_range(0, 3, 1) == nl.range(3) == range(3)


@pytest.mark.parametrize("decorate", [dataclasses.dataclass, dataclasses.dataclass(frozen=True), lambda cls: cls])
def test_nki_objects_are_built_like_dataclasses(decorate):
    @decorate
    class Sizes(nl.NKIObject):
        rows: int
        columns: int
        names: list = dataclasses.field(default_factory=list)
        plain = 7

        def __post_init__(self):
            self.names.append("seen")

    made = Sizes(2, plain=8)
    assert (made.rows, made.columns, made.names, made.plain, Sizes().plain) == (2, None, ["seen"], 8, 7)
    assert Sizes(1, 2) == Sizes(columns=2, rows=1) != Sizes(1, 3)
    with pytest.raises(TypeError, match="no field 'depth'"):
        Sizes(depth=1)
