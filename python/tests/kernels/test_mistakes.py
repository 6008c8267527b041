"""Each mistake is one line, which its error must name, with the words that say what to change."""

import numpy as np
import pytest
from harness import marked

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

X = np.zeros((256, 512), np.float32)


def sb(*shape, dtype=nl.float32):
    return nl.zeros(shape or (128, 64), dtype)


def ps(*shape, dtype=nl.float32):
    return nl.ndarray(shape or (128, 64), dtype, nl.psum)


def half(*shape):
    return sb(*shape, dtype=nl.bfloat16)


def ints(*shape):
    return sb(*shape, dtype=nl.int32)


def packed(*shape):
    return sb(*shape, dtype=nl.float8_e4m3fn_x4)


def scales(*shape):
    return sb(*shape, dtype=nl.uint8)


# fmt: off
MISTAKES = [
    ("at most 128 rows", lambda x: nl.load(x)),
    ("narrower tiles", lambda x: sb(128, 100_000)),
    ("psum has 16,384", lambda x: ps(128, 5000)),
    ("divide with //", lambda x: sb(128, 512 / 4)),
    ("no type of the chip", lambda x: sb(dtype=np.float64)),
    ("must be nl.sbuf", lambda x: nl.ndarray((2, 2), nl.float32, "sram")),
    ("align `address`", lambda x: nl.ndarray((2, 2), nl.float32, address=(0, 2))),
    ("shorten the last tile", lambda x: x[192:320]),
    ("outside dimension 1", lambda x: x[0, 512]),
    ("at most 2 indices", lambda x: x[0, 0, 0]),
    ("is empty", lambda x: nl.copy(sb()[:, 4:4])),
    ("lower its offset", lambda x: nl.copy(sb().ap([[64, 128], [1, 64]], offset=1))),
    ("must be the width", lambda x: sb().ap([[1, 64], [64, 128]])),
    ("keeps its 128 partitions", lambda x: sb().reshape((64, 128))),
    ("copy it to a new tile", lambda x: sb(8, 4, 4)[:, :, :2].reshape((8, 8))),
    ("nisa.nc_transpose", lambda x: sb().permute((1, 0))),
    ("cannot change", lambda x: sb(1, 8).broadcast(0, 128)),
    ("an engine starts at 0", lambda x: nisa.tensor_copy(sb(16, 64), sb()[8:24])),
    ("an engine starts at 0", lambda x: nisa.tensor_copy(sb(64, 64), sb()[32:96])),
    ("steps over partitions", lambda x: nisa.tensor_copy(sb(64, 64), sb()[::2])),
    ("must agree in partitions", lambda x: nisa.tensor_tensor(sb(), sb(), sb(128, 1), nl.add)),
    ("do not broadcast", lambda x: sb() + sb(128, 32)),
    ("as many elements", lambda x: nisa.dma_copy(sb(), x[:128])),
    ("use nisa.tensor_tensor", lambda x: nisa.tensor_scalar(sb(), sb(), nl.add, sb())),
    ("use nisa.tensor_scalar", lambda x: nisa.tensor_tensor(sb(), sb(), 2.0, nl.add)),
    ("must be float32", lambda x: nisa.tensor_scalar(sb(), sb(), nl.add, half(128, 1))),
    ("must be float32", lambda x: nisa.activation(sb(), nl.exp, sb(), scale=half(128, 1))),
    ("move it with nisa.dma_copy", lambda x: nisa.activation(sb(), nl.exp, x[:128, :64])),
    ("go through SBUF", lambda x: nisa.dma_copy(x[:128, :64], ps())),
    ("reaches only SBUF", lambda x: nisa.iota(ps(), [[1, 64]])),
    ("both be in PSUM", lambda x: nisa.tensor_tensor(sb(), ps(), ps(), nl.add)),
    ("buffer=nl.psum", lambda x: nisa.nc_matmul(sb(64, 64), sb(), sb())),
    ("reads only SBUF", lambda x: nisa.nc_matmul(ps(64, 64), ps(), sb())),
    ("stationary.T @ moving", lambda x: nisa.nc_matmul(ps(), sb(), sb(64, 64))),
    ("tiles of 128", lambda x: nisa.nc_matmul(ps(), sb(128, 256), sb())),
    (r"must be \(64, 64\)", lambda x: nisa.nc_matmul(ps(), sb(), sb())),
    ("fp32 goes only with fp32", lambda x: nisa.nc_matmul(ps(64, 64), sb(), half())),
    ("come together", lambda x: nisa.nc_matmul(ps(64, 64), sb(), sb(), tile_size=(128, 64))),
    ("a multiple of", lambda x: nisa.nc_matmul(ps(64, 64), sb(), sb(), tile_size=(128, 64), tile_position=(0, 32))),
    ("must be fp8", lambda x: nisa.nc_matmul(ps(8, 8), half(8, 2, 8), half(8, 2, 8), perf_mode="double_row")),
    ("throughout", lambda x: nisa.nc_matmul(ps(64, 64), sb(dtype="float8_e4m3"), sb(dtype="float8_e4m3fn"))),
    (r"at most \(32, 32\)", lambda x: nisa.nc_transpose(sb(64, 128), sb())),
    ("multiple of 32", lambda x: nisa.nc_matmul_mx(ps(8, 8), packed(16, 8), packed(16, 8), scales(4, 8), scales(4, 8))),
    ("an even number", lambda x: nisa.nc_matmul_mx(ps(7, 8), packed(32, 7), packed(32, 8), scales(4, 7), scales(4, 8))),
    ("its own four scales", lambda x: nisa.quantize_mx(packed(128, 16), half(), scales(16, 16))),
    ("bfloat16 or float16", lambda x: nisa.quantize_mx(packed(128, 16), sb(), scales(128, 16))),
    ("multiple of 4", lambda x: nisa.quantize_mx(packed(128, 1), half(128, 6), scales(128, 1))),
    ("only with 0", lambda x: nisa.memset(packed(), 1)),
    ("works on integers", lambda x: nisa.tensor_tensor(sb(), sb(), sb(), nl.bitwise_and)),
    ("one call for each", lambda x: nisa.tensor_scalar(ints(), ints(), nl.bitwise_and, 1, op1=nl.add, operand1=1)),
    ("nisa.reciprocal", lambda x: nisa.tensor_tensor(sb(), sb(), sb(), nl.divide)),
    ("use one of .*nl.exp", lambda x: nisa.activation(sb(), nl.cos, sb())),
    ("use the vector engine", lambda x: nisa.tensor_scalar(sb(), sb(), nl.maximum, 0, engine=nisa.scalar_engine)),
    ("tensor_partition_reduce", lambda x: nl.sum(sb(), axis=0)),
    ("only the last dimensions", lambda x: nisa.tensor_reduce(sb(8, 4), nl.add, sb(8, 4, 4), 1)),
    ("at most 512", lambda x: nisa.bn_stats(sb(8, 6), sb(8, 513))),
    ("8 to 16,384", lambda x: nisa.max8(sb(8, 8), sb(8, 4))),
    ("must be uint16", lambda x: nisa.local_gather(sb(16, 16), sb(16, 64), ints(16, 1))),
    ("must be uint32", lambda x: nisa.nc_n_gather(sb(), sb(), ints())),
    ("counts multiply to 32", lambda x: nisa.iota(sb(), [[1, 32]])),
    ("hwdge cannot convert", lambda x: nisa.dma_copy(half(), sb(), dge_mode=nisa.dge_mode.hwdge)),
    ("hwdge takes no", lambda x: nisa.dma_copy(sb(4, 512), x.vector_select(0, ints(4, 1)), dge_mode=2)),
    ("tile of integers", lambda x: x.vector_select(0, sb(4, 1))),
    ("one type", lambda x: nisa.dma_transpose(half(64, 128), sb())),
    ("the transpose of", lambda x: nisa.dma_transpose(sb(), sb())),
    ("types of 2 bytes", lambda x: nisa.dma_transpose(sb(64, 16), sb(16, 64), dge_mode="hwdge")),
    ("1 to 16", lambda x: nisa.dma_compute(sb(), [sb()] * 17, nl.add)),
    ("every scale must be 1", lambda x: nisa.dma_compute(sb(), [sb()], nl.add, [0.5])),
    (r"kernel\[2\]", lambda x: nisa.sendrecv(sb(), sb(), 1, 1, 0)),
    (r"kernel\[2\]", lambda x: nisa.core_barrier(x, (0, 1))),
    ("at most 256", lambda x: nisa.sendrecv(sb(1, 300), sb(1, 300), 1, 1, 0, nisa.dma_engine.gpsimd_dma)),
    ("unexpected keyword argument 'bais'", lambda x: nisa.activation(sb(), nl.exp, sb(), bais=1)),
    ("no masks", lambda x: nl.load(x, mask=True)),
    ("writes to a `dst`", lambda x: nisa.tensor_copy(src=sb())),
    ("that call's `dst`", lambda x: nisa.dma_copy(x, nisa.memset(sb(), 0))),
    ("array of the host", lambda x: nisa.dma_copy(sb(), X)),
    ("nl.where", lambda x: 1 if sb() > 0 else 0),
    ("known only on the chip", lambda x: float(sb()[0, 0])),
    ("only `while register:`", lambda x: 1 if nisa.register_alloc(1) else 0),
    ("nl.fori_loop", lambda x: range(nisa.register_alloc(4))),
    ("no value yet", lambda x: nl.fori_loop(0, nisa.register_alloc(), print)),
    ("read-only", lambda x: nl.fori_loop(0, 4, lambda index: nisa.register_move(index, 0))),
    ("count upwards", lambda x: nl.fori_loop(4, 0, print, -1)),
    ("cannot be written", lambda x: nl.store(nl.shared_constant(X[:1, :1]), sb(1, 1))),
    ("collectives.all_gather_v", lambda x: nki.collectives.all_gather_v([x], [x])),
]
ON_OLDER_CHIPS = [
    ("trn2", "needs trn3", lambda x: nisa.exponential(sb(), sb())),
    ("trn2", "needs trn3", lambda x: nl.abs_max(sb(), sb())),
    ("trn2", "needs trn3", lambda x: nisa.tensor_scalar(sb(), sb(), nl.square, None)),
    ("trn2", "tiles of 512", lambda x: nisa.nc_matmul(ps(64, 1024), sb(), sb(128, 1024))),
    ("trn2", "a matmul writes float32", lambda x: nisa.nc_matmul(ps(64, 64, dtype=nl.bfloat16), half(), half())),
    ("trn2", "only the tensor engine writes", lambda x: nisa.tensor_copy(ps(dtype=nl.bfloat16), sb())),
    ("trn1", "needs trn2", lambda x: nisa.dma_copy(sb(), sb(), dge_mode=nisa.dge_mode.hwdge)),
    ("trn1", "fill one with nisa.memset", lambda x: nisa.activation(sb(), nl.exp, sb(), bias=1.0)),
]
# fmt: on
CASES = [("trn3", *mistake) for mistake in MISTAKES] + ON_OLDER_CHIPS


@pytest.mark.parametrize(("chip", "words", "kernel"), CASES, ids=[words for _, words, _ in CASES])
def test_a_mistake_names_its_line(target, chip, words, kernel):
    target(chip)
    with pytest.raises(nisa.NkiValidationError, match=words) as caught:
        nki.simulate(kernel)(X)
    assert isinstance(caught.value, AssertionError)
    assert kernel.__code__.co_firstlineno in [entry.lineno + 1 for entry in caught.traceback]
    assert str(caught.value).startswith(f"{__file__}:")
    assert caught.value.lines[0].number in (kernel.__code__.co_firstlineno, *HELPERS)


HELPERS = [helper.__code__.co_firstlineno + 1 for helper in (sb, ps)]


def leaves_a_dynamic_loop(x):
    for _ in nl.dynamic_range(4):  # here
        break


def loops_within_no_reorder(x):
    with nl.no_reorder():
        nl.fori_loop(0, 2, print)  # here


def meets_on_one_core(x):
    if nl.program_id(0) == 1:
        nisa.core_barrier(x, (0, 1))  # here


def exchanges_unequal_tiles(x):
    other = 1 - nl.program_id(0)
    nisa.sendrecv(sb(8, 1 + other), sb(8, 1 + other), other, other, 0)  # here


def shares_unequal_tensors(x):
    nl.ndarray((1 + nl.program_id(0),), nl.float32, nl.shared_hbm)  # here


def keeps_a_tile_of_the_other_core(x, kept=[]):  # noqa: B006
    kept.append(sb())
    nl.copy(kept[-1 - nl.program_id(0)])  # here


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (leaves_a_dynamic_loop, "`break`"),
        (loops_within_no_reorder, "inside the loop's body"),
        (meets_on_one_core, "core 0 has none where core 1 has a core_barrier"),
        (exchanges_unequal_tiles, r"\(8, 2\).*\(8, 1\)"),
        (shares_unequal_tensors, "same order"),
        (keeps_a_tile_of_the_other_core, "other core"),
    ],
)
def test_a_mistake_of_several_lines_names_the_chief_one(kernel, words):
    with pytest.raises(nki.KernelError, match=words) as caught:
        nki.simulate(kernel)[2](X)
    assert [caught.value.lines[0].number] == marked(kernel)


def test_calls_outside_a_kernel_and_other_grids_are_refused(target):
    kernel = nki.jit(lambda x: None)
    with pytest.raises(nki.KernelError, match="@nki.jit"):
        sb()
    with pytest.raises(nki.KernelError, match="1 or 2 cores"):
        kernel[4]
    target("trn1")
    with pytest.raises(nki.KernelError, match="two cores need trn2"):
        kernel[2](X)
