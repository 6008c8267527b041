import math

import numpy as np
import pytest
from harness import bf16, draw, on_tiles, same, whole, writes

import hadal.nki.isa as nisa
import hadal.nki.language as nl

X, Y, COLUMN = whole(8, 12), whole(8, 12, seed=1), whole(8, 1)
ARITHMETIC = [
    "add",
    "subtract",
    "multiply",
    "maximum",
    "minimum",
    "equal",
    "not_equal",
    "less",
    "less_equal",
    "greater",
    "greater_equal",
]
ARITHMETIC += ["logical_and", "logical_or", "logical_xor"]
BITWISE = ["bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"]


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def derivative(function):
    return lambda x: (function(x + 1e-6) - function(x - 1e-6)) / 2e-6


erf = np.vectorize(math.erf)
ACTIVATIONS = {
    **{
        name: getattr(np, name)
        for name in ["copy", "square", "tanh", "exp", "sin", "arctan", "sign", "abs", "log", "sqrt", "reciprocal"]
    },
    "rsqrt": lambda x: x**-0.5,
    "sigmoid": sigmoid,
    "relu": lambda x: np.maximum(x, 0),
    "gelu": gelu,
    "gelu_dx": derivative(gelu),
    "gelu_apprx_tanh": lambda x: x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2,
    "gelu_apprx_sigmoid": lambda x: x * sigmoid(1.702 * x),
    "gelu_apprx_sigmoid_dx": derivative(lambda x: x * sigmoid(1.702 * x)),
    "silu": lambda x: x * sigmoid(x),
    "silu_dx": derivative(lambda x: x * sigmoid(x)),
    "softplus": lambda x: np.log1p(np.exp(x)),
    "mish": lambda x: x * np.tanh(np.log1p(np.exp(x))),
    "erf": erf,
    "erf_dx": derivative(erf),
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_each_activation_as_an_op_and_as_a_function(name):
    x = draw(4, 16, low=0.1 if name in ("log", "sqrt", "rsqrt", "reciprocal") else -1.5, high=1.5)

    def body(x):
        dst = nl.empty_like(x)
        nisa.activation(dst, getattr(nl, name), x)
        return dst, getattr(nl, name)(x)

    for got in on_tiles(body, x):
        same(got, ACTIVATIONS[name](x.astype(float)), 1e-4)


def test_more_functions_than_one_set_of_tables_holds(each_target):
    x = draw(4, 16, low=0.5)
    got = on_tiles(lambda x: nl.exp(nl.silu(nl.log(nl.sqrt(nl.gelu(nl.exp(x)))))), x)
    same(got, np.exp(ACTIVATIONS["silu"](np.log(np.sqrt(gelu(np.exp(x)))))), 1e-4)


def test_activation_scales_adds_and_accumulates(each_target):
    def body(x, column):
        dst, once, twice = nl.empty_like(x), nl.empty_like(column), nl.empty_like(column)
        nisa.activation_reduce(dst, nl.square, x, nl.add, once, bias=column, scale=2.0)
        nisa.activation(dst, nl.relu, x, None, column, nl.add, twice, nisa.reduce_cmd.reduce)
        return dst, once, twice

    dst, once, twice = on_tiles(body, X, COLUMN)
    same(dst, np.maximum(X * COLUMN, 0))
    same(once, np.square(2 * X + COLUMN).sum(1, keepdims=True))
    same(twice, once + dst.sum(1, keepdims=True))


def test_a_bias_may_be_a_number_or_narrow(newer_targets):
    writes(np.abs(X + 3), lambda dst, x: nisa.activation(dst, nl.abs, x, bias=3), X)
    writes(X + COLUMN, lambda dst, x, bias: nisa.activation(dst, nl.copy, x, bias), X, COLUMN.astype(bf16))


def test_activate2():
    def body(x, column):
        dst, largest = nl.empty_like(x), nl.empty_like(column)
        steps = (2.0, column, nl.multiply, nl.subtract, 0.25, False, True)
        nisa.activate2(dst, nl.prelu, x, *steps, nl.maximum, largest, nisa.reduce_cmd.reset_reduce)
        return dst, largest

    dst, largest = on_tiles(body, X, COLUMN)
    argument = COLUMN - 2 * X
    same(dst, np.where(argument < 0, argument / 4, argument))
    same(largest, dst.max(1, keepdims=True))


@pytest.mark.parametrize("engine", ["unknown", "vector", "scalar", "gpsimd"])
@pytest.mark.parametrize("dtype", [np.float32, bf16, np.int16])
def test_tensor_copy(newer_targets, engine, dtype):
    writes(X.astype(dtype), lambda dst, x: nisa.tensor_copy(dst, x, nisa.engine[engine]), X)


@pytest.mark.parametrize("engine", ["vector", "gpsimd"])
@pytest.mark.parametrize(
    ("dtype", "value"), [(np.float32, -np.inf), (bf16, 1.5), (np.int8, -3), (np.uint32, 2**32 - 1)]
)
def test_memset(engine, dtype, value):
    writes(np.full((4, 6), value, dtype), lambda dst: nisa.memset(dst, value, engine))


@pytest.mark.parametrize("name", ARITHMETIC + BITWISE)
def test_each_operator_between_tiles_with_a_number_and_as_a_function(name):
    x, y = (X, Y) if name in ARITHMETIC else (np.abs(X).astype(np.uint16), np.abs(Y).astype(np.uint16))
    op, reference = getattr(nl, name), getattr(np, name)

    def body(x, y):
        between, with_number = nl.empty_like(x), nl.empty_like(x)
        nisa.tensor_tensor(between, x, y, op)
        nisa.tensor_scalar(with_number, x, op, 2)
        return between, with_number, op(x, y), op(2, x), op(x, y[:, 3])

    expected = reference(x, y), reference(x, 2), reference(x, y), reference(2, x), reference(x, y[:, 3:4])
    for got, wanted in zip(on_tiles(body, x, y), expected, strict=True):
        same(got, wanted)


def test_operators_by_magnitude():
    largest, smallest = on_tiles(lambda x, y: (nl.abs_max(x, y), nl.abs_min(x, y)), X, Y)
    same(largest, np.where(abs(X) > abs(Y), X, Y))
    same(smallest, np.where(abs(X) < abs(Y), X, Y))


def test_int32_arithmetic_is_exact():
    x = whole(4, 8, dtype=np.int32, low=2**29, high=2**30)
    writes(x + x[::-1], lambda dst, x, y: nisa.tensor_tensor(dst, x, y, nl.add), x, x[::-1])


@pytest.mark.parametrize("engine", ["vector", "scalar"])
def test_tensor_scalar_takes_two_steps(newer_targets, engine):
    writes(
        X * COLUMN + 3,
        lambda dst, x, c: nisa.tensor_scalar(dst, x, nl.multiply, c, False, nl.add, 3, engine=engine),
        X,
        COLUMN,
    )


def test_tensor_scalar_reverses_and_takes_unary_operators():
    writes(
        1 - (COLUMN - X),
        lambda dst, x, c: nisa.tensor_scalar(dst, x, nl.subtract, c, True, nl.subtract, 1, True),
        X,
        COLUMN,
    )
    for op, expected in ((nl.abs, abs(X)), (nl.square, X * X), (nl.relu, np.maximum(X, 0))):
        writes(expected, lambda dst, x, op=op: nisa.tensor_scalar(dst, x, op, None), X)


def test_scalar_tensor_tensor(each_target):
    def body(dst, x, column, y):
        nisa.scalar_tensor_tensor(dst, x, nl.multiply, column, nl.subtract, y, reverse1=True)

    writes(Y - X * COLUMN, body, X, COLUMN, Y)


@pytest.mark.parametrize("name", ["add", "multiply", "maximum", "minimum", "bitwise_or", "bitwise_xor"])
@pytest.mark.parametrize("axis", [(3,), (2, 3), (1, 2, 3)])
def test_tensor_reduce(name, axis):
    x = whole(4, 2, 3, 2, dtype=np.int32 if name in BITWISE else np.float32, low=1, high=4)
    expected = getattr(np, name).reduce(x, axis, dtype=x.dtype, keepdims=True)
    writes(expected, lambda dst, x: nisa.tensor_reduce(dst, getattr(nl, name), x, axis), x)


def test_tensor_reduce_negates(each_target):
    writes(-X.max(1, keepdims=True), lambda dst, x: nisa.tensor_reduce(dst, nl.max, x, 1, negate=True), X)


def test_tensor_scalar_reduce(newer_targets):
    def body(x, column):
        dst, first, second = nl.empty_like(x), nl.empty_like(column), nl.empty_like(column)
        nisa.tensor_scalar_reduce(dst, x, nl.multiply, column, nl.max, first)
        nisa.tensor_scalar_reduce(dst, x, nl.add, 1, nl.add, second, False, "load_reduce", column, True)
        return dst, first, second

    dst, first, second = on_tiles(body, X, COLUMN)
    same(dst, X + 1)
    same(first, (X * COLUMN).max(1, keepdims=True))
    same(second, -(COLUMN + (X + 1).sum(1, keepdims=True)))


def test_tensor_scalar_cumulative():
    writes((2 * X).cumsum(1), lambda dst, x: nisa.tensor_scalar_cumulative(dst, x, nl.multiply, nl.add, 2), X)

    def loaded(dst, x, column):
        nisa.tensor_scalar_cumulative(dst, x, nl.add, nl.maximum, 0, column, nisa.reduce_cmd.load_reduce)

    writes(np.maximum(np.maximum.accumulate(X, 1), COLUMN), loaded, X, COLUMN)


def test_tensor_tensor_scan(each_target):
    expected, state = np.empty_like(X), COLUMN[:, 0]
    for step in range(X.shape[1]):
        state = expected[:, step] = X[:, step] * state + Y[:, step]
    writes(expected, lambda dst, *tiles: nisa.tensor_tensor_scan(dst, *tiles, nl.multiply, nl.add), X, Y, COLUMN)


def test_reciprocal(each_target):
    x = draw(4, 8, low=0.1)
    writes(1 / x, nisa.reciprocal, x, tolerance=1e-6)
    writes(1 / x, lambda dst, x: nisa.tensor_scalar(dst, x, nl.reciprocal, None), x, tolerance=1e-6)


def test_exponential():
    def body(x, column):
        dst, total = nl.empty_like(x), nl.empty_like(column)
        nisa.exponential(dst, x, column, total, nisa.reduce_cmd.load_reduce, 5.0)
        return dst, total

    dst, total = on_tiles(body, X, COLUMN)
    same(dst, np.exp(X - COLUMN), 1e-5)
    same(total, 5 + dst.sum(1, keepdims=True), 1e-5)


def test_bn_stats_and_bn_aggr(each_target):
    x = draw(4, 700)

    def body(dst, x):
        parts = nl.ndarray((4, 2, 6), nl.float32)
        nisa.bn_stats(parts[:, 0], x[:, :512])
        nisa.bn_stats(parts[:, 1], x[:, 512:])
        nisa.bn_aggr(dst, parts)

    writes(np.stack([x.mean(1), x.var(1)], 1), body, x, tolerance=1e-5)
