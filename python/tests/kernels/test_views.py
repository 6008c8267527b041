import random

import numpy as np
import pytest
from harness import draw, on_tiles, same, stored, whole, writes

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

X = np.arange(64 * 4 * 6, dtype=np.float32).reshape(64, 4, 6)

VIEWS = {
    "slices": (lambda t: t[32:40, 1:, ::2], X[32:40, 1:, ::2]),
    "backwards": (lambda t: t[:, ::-1, 4:1:-1], X[:, ::-1, 4:1:-1]),
    "ellipsis": (lambda t: t[..., -1], X[..., -1]),
    "new axis": (lambda t: t[:, None, 2], X[:, None, 2]),
    "ds": (lambda t: t[:, nl.ds(1, 2)], X[:, 1:3]),
    "slice": (lambda t: t.slice(2, 1, 6, 2), X[:, :, 1::2]),
    "select": (lambda t: t.select(1, 3), X[:, 3]),
    "permute": (lambda t: t.permute((0, 2, 1)), X.transpose(0, 2, 1)),
    "broadcast": (lambda t: t[:, :1].broadcast(1, 3), X[:, [0, 0, 0]]),
    "expand_dim": (lambda t: t.expand_dim(2), X[:, :, None]),
    "squeeze_dim": (lambda t: t[:, 2:3].squeeze_dim(1), X[:, 2]),
    "reshape_dim": (lambda t: t.reshape_dim(2, (-1, 3)), X.reshape(64, 4, 2, 3)),
    "flatten_dims": (lambda t: t[:, :, ::2].flatten_dims(1, 2), X[:, :, ::2].reshape(64, 12)),
    "reshape": (lambda t: t[:, 1:3].reshape((64, 3, -1)), X[:, 1:3].reshape(64, 3, 4)),
    "rearrange": (
        lambda t: t.rearrange(("p", "a", ("b", "c")), ("p", "c", ("a", "b")), {"b": 2}),
        X.reshape(64, 8, 3).transpose(0, 2, 1),
    ),
    "view": (lambda t: t[:, 1:, 2:4].view(nl.uint16), X[:, 1:, 2:4].view(np.uint16)),
    "view, wider": (lambda t: t.view(nl.uint8)[..., 4:].view(nl.float32), X[..., 1:]),
    "ap": (lambda t: t.ap([[24, 8], [1, 3], [6, 4]], offset=32 * 24 + 1), X[32:40, :, 1:4].transpose(0, 2, 1)),
    "ap on a view": (lambda t: t[32:, 2:].ap([[24, 32], [2, 3]], offset=1), X[32:, 2, 1::2]),
    "ap in another type": (
        lambda t: t.ap([[48, 64], [2, 24]], 1, dtype=nl.uint16),
        X.reshape(64, 24).view("u2")[:, 1::2],
    ),
    "get_pattern": (lambda t: t[:, ::2].ap(t[:, ::2].get_pattern()), X[:, ::2]),
}


@pytest.mark.parametrize("name", VIEWS)
def test_each_view_on_chip_and_in_hbm(name):
    view, expected = VIEWS[name]

    @nki.jit
    def kernel(x):
        return stored(nl.copy(view(nl.load(x)))), view(stored(nl.load(x)))

    for got in kernel(X):
        same(got, expected)


def test_what_a_view_says_of_itself():
    @nki.jit
    def kernel(x):
        tile = nl.load(x)
        view = tile[32:, 1:, ::2]
        assert (view.shape, view.strides, view.offset) == ((32, 3, 3), (24, 6, 2), 32 * 24 + 6)
        assert (view.ndim, view.size, view.name, view.dtype, view.buffer) == (3, 288, "tile", "float32", nl.sbuf)
        assert tile[32:, 1:].is_contiguous() and not view.is_contiguous() and view.base_tensor is view
        assert (tile[3].shape, tile[3, 1, 1].shape, x[3].shape, x[3, 1, 1].shape) == ((1, 4, 6), (1, 1), (4, 6), (1,))
        assert x[nisa.register_alloc(1)].is_indirect() and not x.is_indirect()
        assert nl.is_sbuf(tile.buffer) and nl.is_on_chip(nl.psum) and nl.is_hbm(x.buffer) and not nl.is_psum(nl.sbuf)
        return "checked"

    assert kernel(X) == "checked"


def test_ap_may_step_by_the_width_of_the_view():
    writes(X[:, 2], lambda dst, t: nisa.tensor_copy(dst, t[:, 2:].ap([[12, 64], [1, 6]])), X)


def test_indirect_gathers_and_scatters():
    x, picks = draw(16, 40), np.random.default_rng(0).permutation(40)[:32].astype(np.uint16)

    def body(x, index):
        gathered, scattered = nl.ndarray((16, 32), x.dtype), nl.zeros_like(x)
        nisa.tensor_copy(gathered, x.indirect(index))
        nisa.tensor_scalar(scattered.indirect(index), gathered, nl.multiply, 2)
        return gathered, scattered

    gathered, scattered = on_tiles(body, x, picks.reshape(2, 16).T)
    same(gathered, x[:, picks])
    same(scattered, 2 * x * np.isin(np.arange(40), picks))


def test_tiles_placed_by_hand_reuse_their_space_in_order():
    @nki.jit
    def kernel(x):
        out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        for index in range(4):
            tile = nl.ndarray((32, 6), x.dtype, address=(32, 8 * index))
            nisa.dma_copy(tile, x[index])
            nisa.tensor_scalar(tile, tile, nl.add, 1)
            nisa.dma_copy(out[index], tile)
        return out

    x = whole(4, 32, 6)
    same(kernel(x), x + 1)


@pytest.mark.parametrize("seed", range(20))
def test_random_chains_of_views_agree_with_numpy(seed):
    choices, expected, steps = random.Random(seed), X, []
    for _ in range(5):
        dim = choices.randrange(1, expected.ndim)
        size, order = expected.shape[dim], (0, *choices.sample(range(1, expected.ndim), expected.ndim - 1))
        key = (*[slice(None)] * dim, slice(choices.randrange((size + 1) // 2), None, choices.choice([1, 1, 2, -1])))
        factor = 2 if size % 2 == 0 else 1
        split = (*expected.shape[:dim], factor, size // factor, *expected.shape[dim + 1 :])
        step, expected = choices.choice(
            [
                (lambda t, key=key: t[key], expected[key]),
                (lambda t, order=order: t.permute(order), expected.transpose(order)),
                (lambda t, split=split: t.reshape(split), expected.reshape(split)),
            ]
        )
        steps.append(step)

    def body(tile):
        for step in steps:
            tile = step(tile)
        return nl.copy(tile)

    same(on_tiles(body, X), expected)
