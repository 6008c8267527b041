"""Transfers, registers, dynamic loops and two cores."""

import numpy as np
import pytest
from harness import bf16, draw, marked, same, stored, whole

import hadal.nki as nki
import hadal.nki.isa as nisa
import hadal.nki.language as nl

TABLE = whole(20, 6, low=1, high=99)
ROWS = np.uint32([[3], [19], [0], [7]])


def rows_of(table, indices):
    return table.vector_select(0, nl.load(indices))


def register_of(tensor):
    register = nisa.register_alloc()
    nisa.register_load(register, nl.load(tensor))
    return register


@pytest.mark.parametrize("mode", list(nisa.dge_mode))
def test_dma_copy_in_each_mode(newer_targets, mode):
    @nki.jit
    def kernel(x):
        tile, other = nl.ndarray((4, 3, 2), x.dtype), nl.ndarray((6, 4), x.dtype)
        nisa.dma_copy(tile, x[1:9:2], dge_mode=mode)
        nisa.dma_copy(other, tile, dge_mode=mode)
        return stored(other)

    same(kernel(TABLE), TABLE[1:9:2].reshape(6, 4))


def test_dma_copy_converts_and_walks_deep_patterns(each_target):
    x = draw(3, 4, 5, 6, 4)

    @nki.jit
    def kernel(x):
        out = nl.ndarray((3, 2, 3, 4, 3), nl.bfloat16, nl.shared_hbm)
        nisa.dma_copy(out, x[:, ::2, 1:4, 2:, :3])
        return out

    same(kernel(x), x[:, ::2, 1:4, 2:, :3].astype(bf16))


@pytest.mark.parametrize("index_of", [nl.load, register_of])
def test_a_scalar_offset_moves_the_view(each_target, index_of):
    @nki.jit
    def kernel(table, at):
        index = index_of(at)
        return stored(nl.load(table.ap([[6, 2], [1, 3]], 1, index))), stored(nl.load(table[:, nl.ds(index, 2)]))

    rows, columns = kernel(TABLE, np.int32([[4]]))
    same(rows, TABLE[4:6, 1:4])
    same(columns, TABLE[:, 4:6])


def test_a_dynamic_index_in_a_computation(newer_targets):
    kernel = nki.jit(lambda table, at: stored(nl.load(table)[:, nl.ds(register_of(at), 2)] * 2))
    same(kernel(TABLE, np.int32([[3]])), 2 * TABLE[:, 3:5])


def test_gather_and_scatter(each_target):
    @nki.jit
    def kernel(table, indices):
        out = nl.zeros(table.shape, table.dtype, nl.shared_hbm)
        nl.store(rows_of(out, indices), gathered := nl.load(rows_of(table, indices)))
        return stored(gathered), out

    gathered, scattered = kernel(TABLE, ROWS)
    same(gathered, TABLE[ROWS[:, 0]])
    same(scattered, TABLE * np.isin(np.arange(20), ROWS)[:, None])


def test_indices_out_of_bounds_are_skipped_on_request():
    @nki.jit
    def kernel(table, indices):
        gathered, row = nl.zeros((4, 6), table.dtype), nl.zeros((1, 6), table.dtype)
        nisa.dma_copy(gathered, rows_of(table, indices), oob_mode=nisa.oob_mode.skip)
        nisa.dma_copy(row, table.select(0, nl.load(indices[1])), oob_mode=nisa.oob_mode.skip)
        return stored(gathered), stored(row)

    gathered, row = kernel(TABLE, np.int32([[2], [20], [-1], [5]]))
    same(gathered, TABLE[[2, 0, 0, 5]] * [[1], [0], [0], [1]])
    assert not row.any()


def test_an_index_out_of_bounds_names_its_line_in_any_call():
    @nki.jit
    def kernel(table, indices):
        rows = rows_of(table, indices)
        gathered = nl.load(rows)  # here
        return stored(gathered)

    kernel(TABLE, ROWS)
    with pytest.raises(nki.KernelError, match="20") as caught:
        kernel(TABLE, ROWS + 1)
    assert [line.number for line in caught.value.lines] == marked(kernel)


@pytest.mark.parametrize(
    ("shape", "dtype", "mode"),
    [((20, 7), np.float32, "unknown"), ((16, 128), bf16, "hwdge"), ((16, 3, 32), bf16, 0), ((5, 2, 3, 32), bf16, 0)],
)
def test_dma_transpose(newer_targets, shape, dtype, mode):
    x = draw(*shape, dtype=dtype)
    expected = x.swapaxes(0, -1)

    @nki.jit
    def kernel(x):
        tile = nl.ndarray(expected.shape, x.dtype)
        nisa.dma_transpose(tile, x, dge_mode=mode)
        return stored(tile)

    same(kernel(x), expected)


@pytest.mark.parametrize("shape", [(32, 1), (128, 2)])
def test_dma_transpose_gathers(shape):
    table, indices = draw(40, 128, dtype=bf16), whole(*shape, dtype=np.uint32, low=0, high=40)

    @nki.jit
    def kernel(table, indices):
        tile = nl.ndarray((128, indices.size), table.dtype)
        nisa.dma_transpose(tile, table.ap([[128, indices.size], [1, 128]], vector_offset=nl.load(indices)))
        return stored(tile)

    same(kernel(table, indices), table[indices.T.flatten()].T)


def test_dma_compute_adds(newer_targets):
    @nki.jit
    def kernel(table, indices):
        total, out = nl.ndarray((4, 6), nl.float32), stored(nl.load(table))
        nisa.dma_compute(total, [table[:4], table[4:8], nl.load(table[8:12])], nl.add)
        nisa.dma_compute(total, [total, rows_of(table, indices)], nl.add)
        nisa.dma_copy(rows_of(out, indices), total, dst_rmw_op=nl.add)
        return out

    expected = TABLE.copy()
    expected[ROWS[:, 0]] += TABLE[:4] + TABLE[4:8] + TABLE[8:12] + TABLE[ROWS[:, 0]]
    same(kernel(TABLE, ROWS), expected)


def test_registers_move_load_and_store(each_target):
    @nki.jit
    def kernel(x):
        tile, out = nl.ndarray((1, 2), nl.int32), nl.ndarray((3,), nl.int32, nl.shared_hbm)
        first, second = nisa.register_alloc(-7), nisa.register_alloc(x[1])
        nisa.register_store(tile[:, 0], first)
        nisa.register_move(first, second)
        nisa.register_store(tile[:, 1], first)
        nl.store(out[:2], tile)
        nisa.register_store(out[2], second)
        return out

    same(kernel(np.int32([1, 42])), [-7, 42, 42])


def with_dynamic_range(count, body):
    for index in nl.dynamic_range(1, register_of(count), 2):
        body(index)


def with_fori_loop(count, body):
    nl.fori_loop(1, register_of(count), body, 2)


@pytest.mark.parametrize("loop", [with_dynamic_range, with_fori_loop])
def test_counted_loops(each_target, loop):
    @nki.jit
    def kernel(table, count):
        total = nl.zeros((1, 6), nl.float32)
        loop(count, lambda index: nisa.tensor_tensor(total, total, nl.load(table[nl.ds(index, 1)]), nl.add))
        return stored(total)

    for count in (0, 2, 9):
        same(kernel(TABLE, np.int32([[count]])), TABLE[1:count:2].sum(0, keepdims=True))


def with_while(register, body):
    while register:
        register = body(register)


@pytest.mark.parametrize("loop", [with_while, nl.while_loop])
def test_loops_on_a_condition_accumulate_in_psum(newer_targets, loop):
    @nki.jit
    def kernel(table, count):
        tile, left, total = nl.load(table), nl.load(count), nl.zeros((6, 6), nl.float32, nl.psum)

        def body(register):
            nisa.nc_matmul(total, tile, tile)
            nisa.tensor_scalar(left, left, nl.subtract, 1)
            return nisa.register_alloc(left)

        loop(nisa.register_alloc(left), body)
        return stored(total)

    for count in (0, 3):
        same(kernel(TABLE, np.int32([[count]])), count * TABLE.T @ TABLE)


def test_nested_loops():
    @nki.jit
    def kernel(count):
        total = nl.zeros((1, 1), nl.float32)
        for outer in nl.dynamic_range(register_of(count)):
            for _ in nl.dynamic_range(outer):
                total += 1
        return stored(total)

    same(kernel(np.int32([[5]])), [[10]])


@pytest.mark.parametrize("engine", list(nisa.dma_engine))
def test_sendrecv(newer_targets, engine):
    @nki.jit
    def kernel(x):
        core, out = nl.program_id(0), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        mine = nl.load(x[core])
        theirs, own = nl.empty_like(mine), nl.empty_like(mine)
        nisa.sendrecv(mine, theirs, 1 - core, 1 - core, 0, engine)
        nisa.sendrecv(mine, own, core, core, 1)
        nl.store(out[core], theirs * 10 + own)
        return out

    x = whole(2, 4, 6)
    same(kernel[2](x), 10 * x[::-1] + x)


def through_hbm(x, waits):
    core = nl.program_id(0)
    middle, out = nl.ndarray(x.shape, x.dtype, nl.shared_hbm), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
    nisa.dma_copy(middle[core], x[core])  # here
    if waits:
        nisa.core_barrier(middle, (0, 1))
    nisa.dma_copy(out[core], middle[1 - core])  # here
    return out


def test_core_barrier(newer_targets):
    x = whole(2, 4, 6)
    same(nki.simulate(through_hbm)[2](x, True), x[::-1])


def test_a_race_between_the_cores_names_both_lines_in_every_call():
    for _ in range(2):
        with pytest.raises(nki.KernelError, match="race.*core_barrier") as caught:
            nki.simulate(through_hbm)[2](whole(2, 4, 6), False)
        assert sorted(line.number for line in caught.value.lines) == marked(through_hbm)


def test_cores_whose_loops_disagree_are_stopped_at_the_barrier():
    @nki.jit
    def kernel(x):
        for _ in nl.dynamic_range(1 + nl.program_id(0)):
            nisa.core_barrier(x, (0, 1))  # here

    with pytest.raises(nki.KernelError, match="same rounds") as caught:
        kernel[2](TABLE)
    assert [line.number for line in caught.value.lines] == marked(kernel)


def test_both_cores_may_write_the_same_values():
    same(nki.simulate(lambda x: stored(nl.load(x)))[2](TABLE), TABLE)


def test_private_hbm_is_each_cores_own():
    @nki.jit
    def kernel(x):
        core = nl.program_id(0)
        middle, out = nl.ndarray(x.shape[1:], x.dtype, nl.hbm), nl.ndarray(x.shape, x.dtype, nl.shared_hbm)
        nisa.dma_copy(middle, x[core])
        nisa.dma_copy(out[core], middle)
        return out

    x = whole(2, 4, 6)
    same(kernel[2](x), x)


def test_what_a_kernel_knows_of_its_cores_and_its_chip(target):
    @nki.jit
    def kernel(x):
        facts = nl.program_ndim(), nl.num_programs(0), x.buffer, nl.tile_size.total_available_sbuf_size
        return *facts, nisa.get_nc_version(), nisa.get_nc_sub_version()

    target("TRN2")
    assert kernel(TABLE) == (0, 1, nl.hbm, 212_984, nisa.nc_version.gen3, 0)
    target("gen4")
    assert kernel[2](TABLE) == (1, 2, nl.shared_hbm, 245_752, nisa.nc_version.gen4, 0)
