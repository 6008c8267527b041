"""Random kernels give what their calls give when done one by one, under every schedule and with no race."""

import contextlib
import random

import numpy as np
import pytest

import hadal
import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

WIDTH = 96
TILES = 6
# Twelve of these do not fit in SBUF together.
LARGE = 5_400


class Chip:
    """Makes each call of a plan through NKI."""

    def __init__(self, explicit):
        self.explicit = explicit

    def tile(self, width, slot=None):
        address = (0, 200 * slot) if self.explicit and slot is not None else None
        return nl.ndarray((128, width), nl.float32, address=address)

    def sums(self):
        return nl.ndarray((128, WIDTH), nl.float32, nl.psum)

    def move(self, dst, src):
        nisa.dma_copy(dst, src)

    def copy(self, dst, src, engine):
        nisa.tensor_copy(dst, src, engine=getattr(nisa.engine, engine))

    def fill(self, dst, value):
        nisa.memset(dst, value)

    def combine(self, dst, one, other, op):
        nisa.tensor_tensor(dst, one, other, getattr(nl, op))

    def shift(self, dst, data, by):
        nisa.tensor_scalar(dst, data, nl.subtract, by)

    def rectify(self, dst, data, restart, total):
        command = nisa.reduce_cmd.reset_reduce if restart else nisa.reduce_cmd.reduce
        nisa.activation(dst, nl.relu, data, reduce_op=nl.add, reduce_res=total, reduce_cmd=command)

    def matmul(self, dst, stationary, moving, accumulate):
        nisa.nc_matmul(dst, stationary, moving, accumulate=accumulate)

    def transpose(self, dst, data):
        nisa.nc_transpose(dst, data)

    def rounds(self, count):
        return nl.dynamic_range(count)


class Model:
    """Makes each call at once, in NumPy."""

    def __init__(self, explicit):
        self.explicit, self.memory, self.total = explicit, np.zeros((128, 4096), np.float32), None

    def tile(self, width, slot=None):
        if self.explicit and slot is not None:
            return self.memory[:, 50 * slot :][:, :width]
        return np.zeros((128, width), np.float32)

    def sums(self):
        # NaN stands for an element that no matmul has reached.
        return np.full((128, WIDTH), np.nan, np.float32)

    def move(self, dst, src, engine=None):
        dst[...] = src.copy()

    copy = move

    def fill(self, dst, value):
        dst[...] = value

    def combine(self, dst, one, other, op):
        dst[...] = getattr(np, op)(one, other)

    def shift(self, dst, data, by):
        dst[...] = data - by

    def rectify(self, dst, data, restart, total):
        dst[...] = np.maximum(data, 0)
        terms = dst if restart else np.concatenate([self.total[:, None], dst], axis=1)
        self.total = np.add.accumulate(terms, axis=1, dtype=np.float32)[:, -1]
        if total is not None:
            total[:, 0] = self.total

    def matmul(self, dst, stationary, moving, accumulate):
        dst[...] = stationary.T @ moving + (0 if accumulate is False else np.nan_to_num(dst))

    def transpose(self, dst, data):
        dst[...] = data.T

    def rounds(self, count):
        return range(count)


def draw(rng, depth=0):
    """A step of a plan: a function of the backend and of the kernel's memory."""
    lanes = rng.choice([128, 128, 64, 32, 7])
    first, width = rng.randrange(0, 128, max(32, lanes)), rng.choice([1, 8, 24, 48])
    rows = slice(first, first + lanes)

    def columns(step=1):
        start = rng.randrange(WIDTH - (width - 1) * step)
        return slice(start, start + (width - 1) * step + 1, step)

    def part():
        tile, where = rng.randrange(TILES), columns(rng.choice([1, 1, 2]))
        return lambda m: m["tiles"][tile][rows, where]

    a, b, c, here, there, slot = part(), part(), part(), columns(), columns(), rng.randrange(TILES)
    engine, op = rng.choice(["vector", "scalar", "gpsimd"]), rng.choice(["add", "subtract", "maximum", "minimum"])
    number, bank, accumulate = rng.randrange(-4, 5), rng.randrange(2), rng.choice([None, None, False])
    large = rng.randrange(12)

    def product(run, m):
        run.matmul(m["sums"][bank][rows, here], m["x"][:, :lanes], m["x"][:, there], accumulate)
        if number > 0:
            run.copy(a(m), m["sums"][bank][rows, here], "vector")

    def transpose(run, m):
        turned = run.sums()
        run.transpose(turned[:width, :32], m["tiles"][slot][:32, here])
        run.copy(m["tiles"][0][:width, :32], turned[:width, :32], "scalar")

    def renew(run, m):
        new = run.tile(WIDTH)
        run.combine(new, m["tiles"][slot], m["x"][:, :WIDTH], op)
        run.copy(m["tiles"][(slot + 1) % TILES], new, engine)

    def accumulate_twice(run, m):
        run.rectify(a(m), b(m), True, None)
        run.fill(c(m), number)
        run.rectify(c(m), a(m), False, m["tiles"][slot][rows, :1])

    def through_large(run, m):
        run.combine(m["large"][large][rows, here], m["large"][large][rows, there], a(m), op)
        run.copy(b(m), m["large"][large][rows, here], engine)

    def loop(run, m):
        for _ in run.rounds(abs(number) % 3 + 1):
            for step in body:
                step(run, m)

    steps = [
        lambda run, m: run.copy(a(m), b(m), engine),
        lambda run, m: run.fill(a(m), number),
        lambda run, m: run.combine(a(m), b(m), c(m), op),
        lambda run, m: run.shift(a(m), b(m), m["x"][rows, :1]),
        lambda run, m: run.move(m["scratch"][rows, here], a(m)),
        lambda run, m: run.move(a(m), m["scratch"][rows, here]),
        lambda run, m: run.rectify(a(m), b(m), True, m["tiles"][slot][rows, :1]),
        *[product] * 3,
        transpose,
        renew,
        accumulate_twice,
        *[through_large] * 3 * (depth == 0),
        *[loop] * (depth < 2 and rng.random() < 0.5),
    ]
    chosen = rng.choice(steps)
    body = [draw(rng, depth + 1) for _ in range(4)] if chosen is loop else []
    return chosen


def follow(seed, run, x, scratch, y):
    rng = random.Random(seed)
    memory = {"x": run.tile(128), "scratch": scratch, "sums": [run.sums(), run.sums()]}
    memory["tiles"] = [run.tile(WIDTH, slot) for slot in range(TILES)]
    memory["large"] = [run.tile(LARGE if seed % 3 == 0 else WIDTH) for _ in range(12)]
    run.move(memory["x"], x)
    run.move(scratch, x[:, :WIDTH])
    for start, tile in enumerate(memory["tiles"] + memory["large"]):
        run.move(tile[:, :WIDTH], x[:, start : start + WIDTH])
    for _ in range(60):
        draw(rng)(run, memory)
    for number, tile in enumerate(memory["tiles"] + memory["large"]):
        run.move(y[number], tile[:, :WIDTH])


def kernel(x, seed):
    y = nl.ndarray((TILES + 12, 128, WIDTH), nl.float32, nl.shared_hbm)
    follow(seed, Chip(seed % 2 == 1), x, nl.ndarray((128, WIDTH), nl.float32, nl.private_hbm), y)
    return y


@pytest.mark.parametrize("seed", range(12))
def test_a_random_kernel_gives_what_its_calls_give_one_by_one(seed, tmp_path):
    x = np.random.default_rng(seed).integers(-2, 3, (128, 128)).astype(np.float32)
    expected = np.zeros((TILES + 12, 128, WIDTH), np.float32)
    follow(seed, Model(seed % 2 == 1), x, np.zeros((128, WIDTH), np.float32), expected)

    with pytest.warns(match="spilled") if seed % 3 == 0 else contextlib.nullcontext():
        nki.build(kernel, x, seed).save(tmp_path / "kernel.neff")
    for schedule in ("eager", "lazy", seed):
        (y,) = hadal.load(tmp_path / "kernel.neff", schedule=schedule, unchecked=schedule != "eager").run(x=x).values()
        np.testing.assert_array_equal(y, expected)
