"""Small kernels around one operation."""

import inspect

import ml_dtypes
import numpy as np

import hadal.nki as nki
import hadal.nki.language as nl

bf16 = ml_dtypes.bfloat16


def draw(*shape, dtype=np.float32, low=-2.0, high=2.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(dtype)


def whole(*shape, dtype=np.float32, low=-4, high=5, seed=0):
    """Small integers, whose sums and products are exact."""
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def stored(tile):
    out = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm)
    nl.store(out, nl.copy(tile) if tile.buffer is nl.psum else tile)
    return out


def on_tiles(body, *arrays):
    """Loads the arrays, and gives the values of the tile or tiles that `body` returns."""

    def kernel(*tensors):
        made = body(*map(nl.load, tensors))
        return tuple(map(stored, made)) if isinstance(made, tuple) else stored(made)

    return nki.simulate(kernel)(*arrays)


def same(got, expected, tolerance=0.0):
    expected = np.asarray(expected)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got.astype(np.float64), expected.astype(np.float64), rtol=tolerance, atol=tolerance)


def writes(expected, body, *arrays, dtype=None, buffer=nl.sbuf, tolerance=0.0):
    """Asserts what `body(dst, *tiles)` leaves in `dst`, a tile of the expected shape."""

    def with_dst(*tiles):
        dst = nl.ndarray(expected.shape, dtype or (nl.float32 if expected.dtype == float else expected.dtype), buffer)
        body(dst, *tiles)
        return dst

    same(on_tiles(with_dst, *arrays), expected, tolerance)


def marked(function, mark="# here"):
    """The numbers of a function's lines that end in the mark."""
    lines, first = inspect.getsourcelines(getattr(function, "func", function))
    return [first + index for index, line in enumerate(lines) if line.rstrip().endswith(mark)]


def calls(kernel, *arguments):
    """The names of the calls that core 0 records."""
    return [next(iter(call)) for _, call in nki.record(kernel, *arguments)["cores"][0]["calls"]]
