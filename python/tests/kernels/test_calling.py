import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from harness import bf16, marked, same, stored, whole

import hadal
import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

X = whole(8, 12)
FACTOR = 2


@nki.jit(mode="simulation", platform_target="trn1")
def scaled(x, factor=3):
    tile = nl.load(x)
    product = tile * factor
    return stored(product)


@nki.jit
def add_one_in_place(x):
    nl.store(x[2:], nl.load(x[2:]) + 1)
    return x


@pytest.mark.parametrize("x", [X, X.T, X[::2, ::3], X.astype(">f4"), X.astype(bf16), X.astype(np.int8)])
def test_any_layout_and_type_goes_in_and_comes_out(x):
    got = scaled(x)
    same(got, 3 * x)
    assert got.dtype == x.dtype.newbyteorder("=") and isinstance(got, np.ndarray)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn", "int16"])
def test_pytorch_in_gives_pytorch_out(dtype):
    torch = pytest.importorskip("torch")
    x = torch.tensor(X).to(getattr(torch, dtype))
    got = scaled(x.clone().T.requires_grad_(dtype == "float32"), factor=2)
    assert got.dtype == x.dtype and torch.equal(got.float(), 2 * x.float().T)
    assert add_one_in_place(x) is x
    same(x.float().numpy(), X + (np.arange(8) >= 2)[:, None])


def test_jax_in_gives_jax_out():
    jax = pytest.importorskip("jax")
    got = scaled(jax.numpy.asarray(X, "bfloat16"))
    assert isinstance(got, jax.Array)
    same(np.asarray(got), 3 * X)


def test_a_written_argument_changes_in_place():
    x = np.zeros((12, 8), np.float32)
    add_one_in_place(x.T)
    same(x, np.broadcast_to(np.arange(8) >= 2, (12, 8)))


def test_arguments_that_cannot_serve_are_refused():
    with pytest.raises(hadal.InputError, match="`x` is float64.*float32"):
        scaled(X.astype(float))
    with pytest.raises(hadal.InputError, match="`x`, which is read-only"):
        add_one_in_place(np.broadcast_to(X, X.shape))
    with pytest.raises(hadal.InputError, match="overlaps `y`"):
        nki.simulate(lambda x, y: add_one_in_place(x))(x := X.copy(), x[1:])


def test_arguments_and_results_may_be_nested():
    class Pair(nl.NKIObject):
        tensor: nl.NkiTensor
        factor: int

    @nki.jit
    def kernel(pairs, *, named):
        return {"scaled": [scaled(pair.tensor, pair.factor) for pair in pairs], "same": named["x"], "none": None}

    got = kernel((Pair(X, 2), Pair(X + 1, 5)), named={"x": X})
    same(np.stack([*got["scaled"], got["same"]]), [2 * X, 5 * X + 5, X])
    assert got["none"] is None


def test_a_program_is_cached_by_shapes_types_constants_and_target(target):
    evaluations = []

    def kernel(x, factor):
        evaluations.append(factor)
        return scaled(x, factor)

    for x, factor in [(X, 1), (X + 1, 1), (X[1:], 1), (X.astype(bf16), 1), (X, 0.0), (X, -0.0), (X, 1)]:
        same(nki.simulate(kernel)(x, factor), x * factor)
    assert len(evaluations) == 5
    target("trn2")
    nki.simulate(kernel)(X, 1)
    assert len(evaluations) == 6


def by_global(x):
    return scaled(x, FACTOR)


def test_assigning_a_variable_that_the_kernel_names_builds_it_anew(monkeypatch):
    offset = 0
    kernel = nki.jit(lambda x: stored(nl.load(by_global(x)) + offset))
    same(kernel(X), 2 * X)
    monkeypatch.setattr(sys.modules[__name__], "FACTOR", 4)
    same(kernel(X), 4 * X)
    offset = 1
    same(kernel(X), 4 * X + 1)


def test_a_constant_that_may_change_unseen_is_not_cached():
    class Options:
        pass

    options, kernel = Options(), nki.jit(lambda x, options: scaled(x, options.factor))
    for options.factor in (2, 5):  # noqa: B020
        same(kernel(X, options), options.factor * X)


def test_threads_build_and_run_at_once():
    with ThreadPoolExecutor(4) as pool:
        same(np.stack(list(pool.map(lambda factor: scaled(X, factor), range(8)))), [it * X for it in range(8)])


def reads_at(x, at):
    return scaled(x[nl.ds(nl.load(at), 2)])


def writes_at(x, at):
    if nl.program_id() == 0:
        nl.store(x[nl.ds(nl.load(at), 1)], nl.load(x[:1]))


def shares_what_it_writes_at(x, at):
    writes_at(x, at)
    nl.load(x[-1:])


def reads_a_tile_at(x, at):
    return stored(nl.copy(nl.load(x)[:, nl.ds(nl.load(at), 2)]))


def may_skip(x, at):
    tile = nl.load(x[:2])
    nisa.dma_copy(tile, x[nl.ds(nl.load(at), 2)], oob_mode=nisa.oob_mode.skip)
    return stored(tile)


@pytest.mark.parametrize(
    ("kernel", "cores", "is_checked_again"),
    [
        (lambda x, at: scaled(x), 1, False),
        (reads_at, 1, False),
        (writes_at, 1, False),
        (writes_at, 2, False),
        (shares_what_it_writes_at, 2, True),
        (reads_a_tile_at, 1, True),
        (may_skip, 1, True),
    ],
)
def test_a_later_call_is_checked_only_if_its_data_could_matter(monkeypatch, kernel, cores, is_checked_again):
    checked, run = [], hadal._hadal.run_nki
    monkeypatch.setattr(hadal._hadal, "run_nki", lambda *arguments: checked.append(arguments[2]) or run(*arguments))
    for _ in range(2):
        nki.jit(kernel)[cores](X.copy(), np.int32([[1]]))
    assert checked == [True, is_checked_again]


def test_an_unchecked_call_still_finds_an_index_out_of_bounds():
    same(nki.jit(reads_at)(X, np.int32([[1]])), 3 * X[1:3])
    with pytest.raises(nki.KernelError, match="out of bounds"):
        nki.jit(reads_at)(X, np.int32([[len(X)]]))


def reads_unwritten(x):
    stored(nl.load(x))
    tile = nl.ndarray(x.shape, x.dtype)
    nisa.dma_copy(tile[:, :6], x[:, :6])
    total = nl.sum(tile, 1)  # here
    return stored(total)


def leaves_unwritten(x):
    out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm)  # here
    nisa.dma_copy(out[:, :6], x[:, :6])
    return out


@pytest.mark.parametrize(
    ("kernel", "with_zeros"),
    [(reads_unwritten, X[:, :6].sum(1, keepdims=True)), (leaves_unwritten, X * (np.arange(12) < 6))],
)
def test_unwritten_memory_is_loud_unless_it_is_zeros(monkeypatch, kernel, with_zeros):
    with pytest.warns(nki.UnwrittenWarning, match="`tile`|`out`") as caught:
        assert np.isnan(nki.simulate(kernel)(X)[:, -1]).all()
    assert [(it.filename, it.lineno) for it in caught.list if it.category is nki.UnwrittenWarning] == [
        (__file__, *marked(kernel))
    ]
    monkeypatch.setenv("HADAL_UNWRITTEN", "zeros")
    same(nki.simulate(kernel)(X), with_zeros)


def test_a_reduction_that_is_never_started_is_loud():
    def kernel(x):
        tile, total = nl.load(x), nl.ndarray((8, 1), nl.float32)
        nisa.activation(tile, nl.exp, tile, reduce_op=nl.add, reduce_res=total)
        return stored(total)

    with pytest.warns(nki.UnwrittenWarning, match="reset_reduce"):
        nki.simulate(kernel)(X)


def test_an_argument_out_of_range_is_an_error_in_any_call():
    def kernel(x):
        tile = nl.load(x)
        nisa.activation(tile, nl.sin, tile)
        return stored(tile)

    simulated = nki.simulate(kernel)
    for _ in range(2):
        with pytest.raises(nki.KernelError, match="outside the valid range"):
            simulated(np.full_like(X, 9))
        np.testing.assert_allclose(simulated(np.full_like(X, 3)), np.sin(3), rtol=1e-3)


def test_a_race_within_a_core_is_hadals_own_bug(monkeypatch):
    race = '{"kind": "race", "message": "", "instructions": [{"core": 0, "source": null}, {"core": 0, "source": null}]}'
    ran = {"failure": None, "findings": [(race, "the report", [])]}
    monkeypatch.setattr(hadal._hadal, "run_nki", lambda *arguments: ran)
    with pytest.raises(hadal.Error, match="bug in Hadal") as caught:
        scaled(X, 11)
    assert not isinstance(caught.value, hadal.ProgramFault)


def keeps_too_much(x):
    wide_tiles = [nl.full((1, 20_000), index, nl.float32) for index in range(4)]
    return stored(sum(nl.max(tile + nl.sum(wide_tiles[-1][:, :1], 1), 1) for tile in wide_tiles))


def test_spills_name_the_live_tiles_and_are_an_error_on_request(monkeypatch):
    with pytest.warns(nki.SpillWarning, match="wide_tiles"):
        same(nki.simulate(keeps_too_much)(X), [[18]])
    assert "wide_tiles" in nki.build(keeps_too_much, X).spills[0]
    monkeypatch.setenv("HADAL_SPILLS", "error")
    with pytest.raises(nki.KernelError, match="wide_tiles"):
        nki.simulate(keeps_too_much)(X)


@pytest.mark.parametrize("result", [lambda x: nl.load(x), lambda x: nl.full(x.shape, 0, x.dtype, nl.hbm)])
def test_a_result_outside_shared_hbm_is_only_a_warning(result):
    with pytest.warns(nki.KernelWarning, match="nl.shared_hbm"):
        same(nki.simulate(result)(X * 0), X * 0)


def test_a_built_program_speaks_of_the_kernels_lines_and_variables(tmp_path):
    program = nki.build(scaled, X, factor=2)
    assert isinstance(program, hadal.Program) and list(program.inputs) == ["x"] and list(program.outputs) == ["out"]
    assert not program.check().findings
    assert "Hadal's schedule" in str(program.profile())
    assert "product" in program.disassemble() and "test_calling.py" in program.disassemble()
    for name in ("kernel.neff", "kernel.hasm"):
        program.save(tmp_path / name)
        with warnings.catch_warnings(action="ignore", category=hadal.Unconfirmed):
            same(hadal.load(tmp_path / name).run(x=X)["out"], 2 * X)


def running_sum(x):
    total = nl.zeros((4, 12), nl.float32, nl.psum)
    for row in (0, 4):
        nisa.tensor_tensor(  # here
            total,
            total,
            nl.load(x[row : row + 4]) * (1 + nl.program_id(0)),
            nl.add,
        )
    nl.device_print("total:", total[:1, :2])
    nl.store(x[:4], nl.copy(total)) if nl.num_programs() == 1 else None


def test_peek_gives_a_tile_after_each_run_of_a_line():
    x, (line,) = X.copy(), marked(running_sum)
    same(np.stack(nki.peek(running_sum, "total", line)(x)), [X[:4], X[:4] + X[4:]])
    same(nki.peek(nki.jit(running_sum)[2], "total[:, 3]", line + 1, core=1)(x)[0], 2 * X[:4, 3:4])
    same(x, X)
    with pytest.raises(hadal.InputError, match="the tiles there are x, total"):
        nki.peek(running_sum, "totl", line)(x)
    with pytest.raises(hadal.InputError, match="does not run"):
        nki.peek(running_sum, "total", 1)(x)


def test_each_round_of_a_dynamic_loop_is_shown(capsys, monkeypatch):
    @nki.jit
    def kernel(count):
        total = nl.ones((1, 2), nl.int32)
        for _ in nl.dynamic_range(nisa.register_alloc(count)):
            total *= 2  # here
            nl.device_print("total", total)

    monkeypatch.setattr("hadal.nki.language._print.MOST_ROUNDS", 2)
    for count, printed in [(0, ""), (3, "total\n[[2 2]]\ntotal\n[[4 4]]\ntotal and 1 more rounds\n")]:
        kernel(np.int32([count]))
        assert capsys.readouterr().out == printed
    peek = nki.peek(kernel, "total", *marked(kernel))
    same(np.stack(peek(np.int32([2]))), [[[2, 2]], [[4, 4]]])
    with pytest.warns(nki.KernelWarning, match="last 3 values"):
        peek(np.int32([5]))


def test_explain_shows_a_pass():
    assert "product" in nki.explain(scaled, X, after="record") != nki.explain(scaled, X)


def test_booleans_go_in_and_come_out():
    got = nki.simulate(lambda x: stored(~nl.load(x)))(X > 0)
    assert got.dtype == bool and (got == (X <= 0)).all()


def test_device_print_prints_in_every_call(capsys):
    for _ in range(2):
        nki.simulate(running_sum)(X.copy())
        assert capsys.readouterr().out == f"total:\n{(X[:1] + X[4:5])[:, :2]}\n"
