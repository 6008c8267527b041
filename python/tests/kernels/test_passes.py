"""Each pass of the compiler, by the calls that it leaves and by what the kernel then computes."""

import inspect
import re

import numpy as np
import pytest

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl
import hadal.nki.legacy as old

X = np.random.default_rng(0).integers(-3, 4, (128, 128)).astype(np.float32)


def leaves(kernel, after, *arguments, only=""):
    """The calls after a pass that match a pattern, without their line numbers."""
    lines = (re.sub(r"^ *\d+ +", "", line) for line in nki.explain(kernel, *arguments, after=after).splitlines()[1:])
    return "\n".join(line for line in lines if re.search(only, line))


def shows(text):
    return inspect.cleandoc(text)


def mnemonics(kernel, *arguments):
    return re.findall(r"^ +\d+ +(\w+)", nki.build(kernel, *arguments).disassemble(), re.MULTILINE)


def load(x):
    a = nl.ndarray(x.shape, x.dtype)
    nisa.dma_copy(a, x)
    return a


def result(tile):
    y, copy = nl.ndarray(tile.shape, tile.dtype, nl.shared_hbm), nl.ndarray(tile.shape, tile.dtype)
    nisa.tensor_copy(copy, tile)
    nisa.dma_copy(y, copy)
    return y


def test_a_repeated_load_is_dropped_only_in_the_old_style_and_only_while_its_source_stands():
    def kernel(x, overwrites):
        first = load(x)
        if overwrites:
            nisa.dma_copy(x, nl.zeros(x.shape, x.dtype))
        return result(nl.add(first, load(x)))

    assert leaves(old.jit(kernel), "reuse", X, False, only="<- x").count("DmaCopy") == 1
    assert leaves(old.jit(kernel), "reuse", X, True, only="<- x").count("DmaCopy") == 2
    assert leaves(kernel, "reuse", X, False, only="<- x").count("DmaCopy") == 2
    np.testing.assert_array_equal(old.jit(kernel)(X, False), 2 * X)
    np.testing.assert_array_equal(old.jit(kernel)(X.copy(), True), X)


def test_a_transpose_becomes_a_matmul_with_one_identity_for_all():
    def kernel(x):
        a = load(x)
        for rows in (slice(0, 128), slice(64, 96)):
            turned = nl.ndarray((128, rows.stop - rows.start), nl.float32, nl.psum)
            nisa.nc_transpose(turned, a[rows, :])
        return result(turned)

    assert leaves(kernel, "legalise", X, only="identity") == shows("""
        DmaCopy  identity[128,128] <- identity[128:128,128]
        NcMatmul on PE  turned[128,128] <- a[128,128], identity[128,128]
        NcMatmul on PE  turned[128,32] <- a.p64[32,128], identity.p64+256[32,32]
    """)
    np.testing.assert_array_equal(nki.simulate(kernel)(X), X[64:96].T)


def test_an_operand_with_too_many_dimensions_is_staged():
    def kernel(x):
        a, out = load(x), nl.ndarray((128, 8), nl.float32)
        nisa.tensor_tensor_scan(out, a.ap([[128, 128], [32, 2], [8, 2], [1, 2]]), a[:, :8], 0.0, nl.add, nl.add)
        return result(out)

    assert leaves(kernel, "legalise", X, only="staged") == shows("""
        TensorCopy  a.staged[128,2:4,2:2,2] <- a[128,2:32,2:8,2]
        TensorTensorScan on DVE  out[128,8] <- a.staged[128,2:4,2:2,2], a[128,8]
    """)
    np.testing.assert_array_equal(nki.simulate(kernel)(X), np.cumsum(X[:, [0, 1, 8, 9, 32, 33, 40, 41]] + X[:, :8], 1))


def test_copies_from_psum_go_to_the_engine_with_less_work():
    def kernel(x):
        a, product = load(x), nl.ndarray((128, 128), nl.float32, nl.psum)
        nisa.nc_matmul(product, a, a)
        for _ in range(4):
            nisa.tensor_copy(nl.ndarray((128, 128), nl.float32), product)
        return result(a)

    assert re.findall(r"on (\w+)", leaves(kernel, "engines", X, only="<- product")) == ["DVE", "ACT", "DVE", "ACT"]


def test_a_split_activation_keeps_one_sum():
    def kernel(x):
        a, out, total = load(x), nl.ndarray((128, 16), nl.float32), nl.ndarray((128, 1), nl.float32)
        nisa.activation_reduce(out, nl.relu, a.ap([[128, 128], [64, 2], [20, 2], [6, 2], [2, 2]]), nl.add, total)
        return result(total)

    assert leaves(kernel, "split", X, only="Activation") == shows("""
        Activation on ACT  out[128,8] <- a[128,2:20,2:6,2:2]
        Activation on ACT  out+32[128,8], total[128,1] <- a+256[128,2:20,2:6,2:2]
    """)
    picked = [64 * i + 20 * j + 6 * k + 2 * m for i, j, k, m in np.ndindex(2, 2, 2, 2)]
    np.testing.assert_array_equal(nki.simulate(kernel)(X)[:, 0], np.maximum(X[:, picked], 0).sum(1))


def test_a_new_tile_does_not_show_what_an_old_one_left(monkeypatch):
    def kernel(x):
        a = load(x)
        for _ in range(8):
            old = nl.ndarray((128, 128), nl.float32, nl.psum)
            nisa.nc_matmul(old, a, a)
        new = nl.ndarray((128, 128), nl.float32, nl.psum)
        nisa.memset(new[:, :64], 1.0)
        return result(new)

    assert leaves(kernel, "unwritten", X, only="unwritten").startswith("TensorCopy on DVE  new[128,128] <- unwritten@")
    with pytest.warns(nki.UnwrittenWarning):
        assert np.isnan(nki.simulate(kernel)(X)[:, 64:]).all()
    monkeypatch.setenv("HADAL_UNWRITTEN", "zeros")
    np.testing.assert_array_equal(nki.simulate(kernel)(X), np.tile(np.repeat([1, 0], 64), (128, 1)))


def test_the_tile_that_is_needed_last_is_spilled():
    def kernel(x):
        tiles = [nl.ndarray((128, 20_000), nl.float32, name=name) for name in ("late", "soon", "now", "new")]
        for scale, tile in enumerate(tiles):
            nisa.tensor_scalar(tile[:, :128], load(x), nl.multiply, float(scale + 1))
        total = nl.zeros((128, 128), nl.float32)
        for tile in reversed(tiles):
            nisa.tensor_tensor(total, total, tile[:, :128], nl.add)
        return result(total)

    assert re.findall(r"(\w+)\.spill", leaves(kernel, "allocate", X)) == ["late", "late"]
    with pytest.warns(nki.SpillWarning, match="80000 bytes: 1 × `late`"):
        np.testing.assert_array_equal(nki.simulate(kernel)(X), 10 * X)


def test_more_results_than_psum_holds_wait_in_sbuf():
    def kernel(x):
        a, total = load(x), nl.zeros((128, 128), nl.float32)
        products = [nl.ndarray((128, 512), nl.float32, nl.psum) for _ in range(10)]
        for product in products:
            nisa.nc_matmul(product[:, :128], a, a)
        for product in products:
            nisa.tensor_tensor(total, total, product[:, :128], nl.add)
        return result(total)

    with pytest.warns(nki.SpillWarning, match="spilled to SBUF"):
        np.testing.assert_array_equal(nki.simulate(kernel)(X), 10 * X.T @ X)


@pytest.mark.parametrize("width", [32, 512])
def test_ten_sums_at_once_share_banks_or_are_refused(width):
    def kernel(x):
        a, total = load(x), nl.zeros((128, 32), nl.float32)
        sums = [nl.ndarray((128, width), nl.float32, nl.psum) for _ in range(10)]
        for _ in range(2):
            for number, partial in enumerate(sums):
                nisa.nc_matmul(partial[:, :32], a, a[:, number : number + 32])
        for partial in sums:
            nisa.tensor_tensor(total, total, partial[:, :32], nl.add)
        return result(total)

    if width == 512:
        with pytest.raises(nki.KernelError, match="still have matmuls to come"):
            nki.simulate(kernel)(X)
    else:
        np.testing.assert_array_equal(nki.simulate(kernel)(X), sum(2 * X.T @ X[:, n : n + 32] for n in range(10)))


def test_two_tiles_of_64_partitions_can_lie_above_each_other():
    def kernel(x):
        one, other = nl.ndarray((64, 40_000), nl.float32), nl.ndarray((64, 40_000), nl.float32)
        nisa.dma_copy(one[:, :128], x[:64, :])
        nisa.tensor_scalar(other[:, :128], one[:, :128], nl.multiply, 3.0)
        return result(other[:, :128])

    np.testing.assert_array_equal(nki.simulate(kernel)(X), 3 * X[:64])


def test_a_group_that_opens_beside_a_sum_under_way_zeroes_and_does_not_clear_the_bank(each_target):
    def kernel(x):
        a, sums = load(x), nl.ndarray((128, 16), nl.float32, nl.psum)
        nisa.nc_matmul(sums[:, :8], a, a[:, :8])
        nisa.nc_matmul(sums[:, 8:], a, a[:, 8:16])
        nisa.nc_matmul(sums[:, 8:], a, a[:, 16:24], accumulate=False)
        nisa.nc_matmul(sums[:, :8], a, a[:, 24:32])
        return result(sums)

    assert re.sub(r" <- .*\]", "", leaves(kernel, "psum", X, only=r"  sums")) == shows("""
        NcMatmul on PE  sums@0x0[128,8] first
        NcMatmul on PE  sums@0x0+32[128,8] last
        Memset on DVE  sums@0x0+32[128,8]
        NcMatmul on PE  sums@0x0+32[128,8] last
        NcMatmul on PE  sums@0x0[128,8] last
    """)
    np.testing.assert_array_equal(nki.simulate(kernel)(X), X.T @ np.hstack([X[:, :8] + X[:, 24:32], X[:, 16:24]]))


def test_functions_that_fit_in_no_one_set_of_tables_are_loaded_in_turn():
    def kernel(x):
        a = load(x)
        for op in (nl.exp, nl.reciprocal, nl.rsqrt, nl.log, nl.exp):
            nisa.activation(a, op, a)
        return result(a)

    assert mnemonics(kernel, X).count("activation_table_load") > 1
    np.testing.assert_allclose(nki.simulate(kernel)(X), np.exp(X / 2), rtol=1e-4)


@pytest.mark.parametrize("keeps_order", [False, True])
def test_an_engine_does_first_what_is_ready_unless_told_not_to(keeps_order):
    def kernel(x):
        a, doubled, ones = load(x), nl.ndarray((128, 128), nl.float32), nl.ndarray((128, 128), nl.float32)

        def calls():
            nisa.tensor_tensor(doubled, a, a, nl.add)
            nisa.memset(ones, 1.0)

        if keeps_order:
            with nl.no_reorder():
                calls()
        else:
            calls()
        return result(doubled), result(ones)

    order = mnemonics(kernel, X)
    assert (order.index("tensor_tensor") < order.index("memset")) == keeps_order


def test_halves_of_a_tile_do_not_wait_for_each_other():
    def kernel(x, second):
        a = nl.ndarray((128, 128), nl.float32)
        nisa.memset(a[:, :64], 1.0, engine=nisa.engine.vector)
        nisa.memset(a[:, second:], 2.0, engine=nisa.engine.gpsimd)
        return result(a)

    def waits(second):
        return len(re.findall(r"memset.*wait=", nki.build(kernel, X, second).disassemble()))

    assert (waits(64), waits(63)) == (0, 1)


def test_an_exchange_in_place_sends_a_copy():
    def kernel(x):
        core, y = nl.program_id(0), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        half = load(x[64 * core : 64 * core + 64])
        nisa.sendrecv(half, half, 1 - core, 1 - core, 0)
        nisa.dma_copy(y[64 * core : 64 * core + 64], half)
        return y

    np.testing.assert_array_equal(nki.simulate(kernel)[2](X), np.roll(X, 64, 0))
