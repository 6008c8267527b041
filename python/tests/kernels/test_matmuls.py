import ml_dtypes
import numpy as np
import pytest
from harness import bf16, draw, on_tiles, same, whole, writes

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl


@pytest.mark.parametrize("dtype", [np.float32, bf16, np.float16, ml_dtypes.float8_e4m3, ml_dtypes.float8_e5m2])
def test_nc_matmul(each_target, dtype):
    a, b = whole(48, 20, dtype=dtype), whole(48, 36, dtype=dtype)
    writes(a.astype(float).T @ b.astype(float), nisa.nc_matmul, a, b, buffer=nl.psum)


def test_an_fp32_matmul_keeps_fp32s_precision(each_target):
    a, b = draw(32, 16), draw(32, 24)
    writes(a.astype(float).T @ b, nisa.nc_matmul, a, b, buffer=nl.psum, tolerance=1e-5)


@pytest.mark.parametrize("hint", ["is_stationary_onezero", "is_moving_onezero"])
def test_a_hint_of_ones_and_zeros_loses_no_bits(hint):
    a, b = (np.eye(16, dtype=np.float32), draw(16, 16))[:: 1 if hint == "is_stationary_onezero" else -1]
    writes(a.T @ b, lambda dst, a, b: nisa.nc_matmul(dst, a, b, **{hint: True}), a, b, buffer=nl.psum)


@pytest.mark.parametrize(("flags", "terms"), [((None,) * 3, 3), ((False, True, True), 3), ((False, False, True), 2)])
def test_accumulation(each_target, flags, terms):
    a, b = whole(16, 8), whole(16, 12)

    def body(dst, a, b):
        for flag in flags:
            nisa.nc_matmul(dst, a, b, accumulate=flag)

    writes(terms * a.T @ b, body, a, b, buffer=nl.psum)


def test_groups_that_take_turns_in_a_bank_keep_all_terms(each_target):
    a, b = whole(16, 8), whole(16, 24)

    def body(dst, a, b):
        for turn in range(3):
            for part in (slice(0, 12), slice(12, 24)):
                nisa.nc_matmul(dst[:, part], a, b[:, part], accumulate=turn > 0)

    writes(3 * a.T @ b, body, a, b, buffer=nl.psum)


def test_tiling_of_the_array(newer_targets):
    a, b = whole(128, 64, dtype=bf16), whole(128, 16, dtype=bf16)

    def body(dst, a, b):
        for half in (0, 64):
            rows = nl.ds(half, 64)
            nisa.nc_matmul(dst[rows], a[rows], b[rows], tile_position=(half, half), tile_size=(64, 64))

    halves = [a[at : at + 64].astype(float).T @ b[at : at + 64].astype(float) for at in (0, 64)]
    writes(np.vstack(halves), body, a, b, buffer=nl.psum)


def test_double_row(newer_targets):
    a, b = (whole(128, 2, columns, dtype=ml_dtypes.float8_e4m3) for columns in (32, 48))
    expected = np.einsum("prm,prn->mn", a.astype(float), b.astype(float))
    writes(expected, lambda dst, a, b: nisa.nc_matmul(dst, a, b, perf_mode="double_row"), a, b, buffer=nl.psum)


def test_trn3_writes_bf16_and_several_banks():
    a, b = whole(4, 8, dtype=bf16), whole(4, 1500, dtype=bf16)
    for dtype in (nl.float32, nl.bfloat16):
        writes(a.astype(float).T @ b.astype(float), nisa.nc_matmul, a, b, dtype=dtype, buffer=nl.psum)


def test_e4m3fn_reaches_448():
    a = np.full((2, 2), 448, ml_dtypes.float8_e4m3fn)
    writes(np.full((2, 2), 2 * 448.0**2), nisa.nc_matmul, a, a, buffer=nl.psum)


@pytest.mark.parametrize("dtype", [np.float32, bf16])
def test_nc_transpose_on_the_tensor_engine(each_target, dtype):
    x = draw(100, 40, dtype=dtype)
    writes(x.T, nisa.nc_transpose, x, dtype=nl.float32 if each_target == "trn1" else dtype, buffer=nl.psum)


@pytest.mark.parametrize("shape", [(32, 32), (5, 12), (1, 32), (32, 1)])
def test_nc_transpose_on_the_vector_engine(each_target, shape):
    x = draw(*shape)
    writes(x.T, nisa.nc_transpose, x)


def test_a_matmul_with_an_identity_transposes(newer_targets):
    x = draw(64, 48)

    def body(dst, x):
        nisa.nc_matmul(dst, x, nl.shared_identity_matrix(64, nl.float32), is_transpose=True, is_moving_onezero=True)

    writes(x.T, body, x, buffer=nl.psum)


def quantised(x, dtype=nl.float8_e4m3fn_x4):
    data = nl.ndarray((x.shape[0], x.shape[1] // 4), dtype)
    scale = nl.zeros(data.shape, nl.uint8)
    nisa.quantize_mx(data, x, scale)
    return data, scale


@pytest.mark.parametrize(("version", "exponent"), [("0.3", 8), ("0.6", 7)])
def test_quantize_mx_follows_the_version(version, exponent):
    x = (whole(64, 16) * 2.0 ** np.arange(8).repeat(8)[:, None]).astype(bf16)
    nki._settings.choose_version(version)
    try:
        data, scale = on_tiles(quantised, x)
    finally:
        nki._settings.choose_version(None)
    largest = np.abs(x.astype(float)).reshape(8, 8, 4, 4).max(axis=(1, 3))
    powers = np.floor(np.log2(largest)) - exponent
    same(scale[[0, 1, 2, 3, 32, 33, 34, 35]], powers + 127)
    same(data.view(ml_dtypes.float8_e4m3fn), x.astype(float) / 2 ** powers.repeat(8, 0).repeat(4, 1))


@pytest.mark.parametrize("dtype", [nl.float8_e4m3fn_x4, nl.float8_e5m2_x4])
@pytest.mark.parametrize("partitions", [32, 128])
def test_nc_matmul_mx(dtype, partitions):
    a, b = whole(partitions, 32, dtype=bf16), whole(partitions, 48, dtype=bf16)

    def body(dst, a, b):
        (a, a_scale), (b, b_scale) = quantised(a, dtype), quantised(b, dtype)
        nisa.nc_matmul_mx(dst, a, b, a_scale, b_scale)

    fours = (it.astype(float).reshape(partitions, -1, 4) for it in (a, b))
    writes(np.einsum("pmq,pnq->mn", *fours), body, a, b, buffer=nl.psum)


def test_mxfp4_comes_as_words_or_as_records():
    codes = whole(32, 8, 4, dtype=np.uint8, low=0, high=16)
    words = (codes.astype(np.uint16) << np.uint16([0, 4, 8, 12])).sum(axis=2, dtype=np.uint16)
    values = codes.view(ml_dtypes.float4_e2m1fn).astype(float)

    def body(dst, packed):
        packed, scale = packed.view(nl.float4_e2m1fn_x4), nl.full((32, 8), 128, nl.uint8)
        nisa.nc_matmul_mx(dst, packed, packed, scale, scale)

    for given in (words, words.view([("float4_e2m1fn_x4", "<u2")])):
        writes(4 * np.einsum("pmq,pnq->mn", values, values), body, given, buffer=nl.psum)
