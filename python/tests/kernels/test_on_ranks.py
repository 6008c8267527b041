"""`nki.collectives`, and calls on several ranks."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import bf16, marked, same, stored, whole

import hadal
import hadal.nki as nki
import hadal.nki.collectives as ncc
import hadal.nki.isa as nisa
import hadal.nki.language as nl

# Two groups, of which one is not in ascending order.
GROUPS = [[0, 2, 4], [5, 3, 1]]
PAIR = ncc.ReplicaGroup([[0, 1]])


def group_of(rank):
    return next(group for group in GROUPS if rank in group)


def fresh(shape, like, buffer=nl.shared_hbm):
    return nl.ndarray(shape, like.dtype, buffer)


def copied(tensor, buffer=nl.shared_hbm):
    """In HBM each core copies its own rows, so that a collective needs the work of both."""
    made, cores = fresh(tensor.shape, tensor, buffer), nl.num_programs(0)
    rows = nl.ds(nl.program_id(0) * tensor.shape[0] // cores, tensor.shape[0] // cores)
    nisa.dma_copy(*((made, tensor) if buffer is nl.sbuf else (made[rows], tensor[rows])))
    return made


def before(xs, position):
    return xs[position - 1]


# For each: the call, and what a position gets of its group's arrays.
OPERATIONS = {
    "sum": (lambda s, d, g: ncc.all_reduce([s], [d], g, nl.add), lambda xs, p: sum(xs)),
    "maximum": (lambda s, d, g: ncc.all_reduce([s], [d], g, nl.maximum), lambda xs, p: np.max(xs, axis=0)),
    "gather": (lambda s, d, g: ncc.all_gather([s], [d], g, 0), lambda xs, p: np.vstack(xs)),
    "gather columns": (lambda s, d, g: ncc.all_gather([s], [d], g, 1), lambda xs, p: np.hstack(xs)),
    "scatter": (
        lambda s, d, g: ncc.reduce_scatter([s], [d], g, 0, nl.minimum),
        lambda xs, p: np.split(np.min(xs, axis=0), 3)[p],
    ),
    "all to all": (
        lambda s, d, g: ncc.all_to_all([s], [d], g, 0),
        lambda xs, p: np.vstack([np.split(x, 3)[p] for x in xs]),
    ),
    "permute": (
        lambda s, d, g: ncc.collective_permute([s], [d], [(it[i - 1], it[i]) for it in GROUPS for i in range(3)]),
        before,
    ),
    "ring": (lambda s, d, g: ncc.collective_permute_implicit([[s]], [[d]], g), before),
    "ring sum": (
        lambda s, d, g: ncc.collective_permute_implicit_reduce([[s]], [[s]], [[d]], g, nl.add),
        lambda xs, p: 2 * xs[p - 1],
    ),
}


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name != "gather columns"])
def test_in_hbm(name, cores):
    (call, expected), xs = OPERATIONS[name], whole(6, 12, 5, dtype=bf16)

    @nki.jit
    def kernel(x, shape):
        dst = fresh(shape, x)
        call(copied(x), dst, ncc.ReplicaGroup(GROUPS))
        return copied(dst)

    results = kernel[cores].on_ranks(6)(hadal.PerRank(xs), expected(xs[:3], 0).shape)
    for rank, result in enumerate(results):
        same(result, expected(xs[group_of(rank)], group_of(rank).index(rank)))


@pytest.mark.parametrize("cores", [1, 2])
@pytest.mark.parametrize("name", [name for name in OPERATIONS if name not in ("all to all", "permute")])
def test_in_sbuf_each_core_meets_its_like(name, cores, newer_targets):
    (call, expected), xs = OPERATIONS[name], whole(6, cores, 12, 5)

    @nki.jit
    def kernel(x, shape):
        core, dst, out = nl.program_id(0), fresh(shape, x, nl.sbuf), fresh((cores, *shape), x)
        call(nl.load(x[core]), dst, ncc.ReplicaGroup(GROUPS))
        nl.store(out[core], dst)
        return out

    for rank, result in enumerate(kernel[cores].on_ranks(6)(hadal.PerRank(xs), expected(xs[:3, 0], 0).shape)):
        for core in range(cores):
            same(result[core], expected(xs[group_of(rank), core], group_of(rank).index(rank)))


def test_tiles_with_gaps_in_place_and_in_a_dynamic_loop(each_target):
    @nki.jit
    def kernel(x):
        tile = nl.load(x)
        for _ in nl.dynamic_range(3):
            ncc.all_reduce([tile[:, ::2]], [tile[:, ::2]], PAIR, nl.add)
            nisa.tensor_scalar(tile, tile, nl.add, 1.0)
        return stored(tile)

    xs = whole(2, 4, 8)
    results = kernel.on_ranks(2)(hadal.PerRank(xs))
    for _ in range(3):
        xs[:, :, ::2] = xs[:, :, ::2].sum(axis=0)
        xs += 1
    same(np.stack(results), xs)


def test_several_tensors_and_channels():
    @nki.jit
    def kernel(x):
        src, summed, passed = copied(x), fresh(x.shape, x), fresh(x.shape, x)
        ncc.all_reduce([src[:1], src[1:]], [summed[:1], summed[1:]], PAIR, nl.add)
        ncc.collective_permute_implicit([[src[:1]], [src[1:]]], [[passed[:1]], [passed[1:]]], PAIR, [0, 1])
        return copied(summed), copied(passed)

    xs = whole(2, 3, 4)
    for rank, (summed, passed) in enumerate(kernel.on_ranks(2)(hadal.PerRank(xs))):
        same(summed, xs.sum(axis=0))
        same(passed, xs[1 - rank])


@pytest.mark.parametrize("buffer", [nl.shared_hbm, nl.sbuf])
def test_sizes_from_a_table(buffer):
    @nki.jit
    def kernel(x, table):
        dst, table = copied(x), copied(table.reshape((1, 3, 2)) if buffer is nl.sbuf else table, buffer)
        ncc.all_to_all_v([copied(x)], [dst], PAIR, table)
        return copied(dst), copied(table)

    xs = np.arange(12, dtype=np.float32).reshape(2, 6)
    tables = np.array([[[1, 3], [5, 0], [9, 9]], [[2, 0], [1, 0], [9, 9]]], np.uint32)
    (first, counts), (second, _) = kernel.on_ranks(2)(hadal.PerRank(xs), hadal.PerRank(tables))
    same(first, [5, 1, 2, 7, 8, 5])
    same(second, [0, 1, 2, 9, 10, 11])
    same(counts.reshape(3, 2)[2], [1, 2])


def test_rank_ids_are_offsets():
    @nki.jit
    def kernel(x):
        tile, group = nl.load(x.reshape((1, 6))), ncc.ReplicaGroup(GROUPS)
        position = ncc.collective_permute_implicit_current_processing_rank_id(1, group)
        return stored(nl.load(x[nl.ds(ncc.rank_id(), 1)])), stored(nl.copy(tile[:, nl.ds(position, 1)]))

    for rank, (own, position) in enumerate(kernel.on_ranks(6)(np.arange(6, dtype=np.float32).reshape(6, 1))):
        assert (own.item(), position.item()) == (rank, (group_of(rank).index(rank) - 1) % 3)


@nki.jit
def reduced(x, op=nl.add, rounds=1):
    tile = nl.load(x)
    for _ in range(rounds):
        ncc.all_reduce([tile], [tile], PAIR, op)  # here
    return stored(tile)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"op": hadal.PerRank([nl.add, nl.maximum])}, "differ in the operator"),
        ({"x": hadal.PerRank([whole(4, 4), whole(4, 8)])}, "differ in the size"),
        ({"rounds": hadal.PerRank([2, 1])}, "never arrives"),
    ],
)
def test_ranks_that_disagree_are_an_error_at_the_line(arguments, message):
    for _ in range(2):
        with pytest.raises(nki.KernelError, match=message) as raised:
            reduced.on_ranks(2)(**({"x": whole(4, 4)} | arguments))
        assert [line.number for line in raised.value.lines] == marked(reduced)


def test_the_planted_mismatch_gives_what_the_manual_shows(tmp_path):
    root = Path(__file__).parents[3]
    section = (root / "docs/ranks.md").read_text(encoding="utf-8").partition("## Finding a mismatch")[2]
    planted, shown = re.findall(r"```\w+\n(.*?)```", section, re.DOTALL)[:2]
    source = (root / "examples/nki/tensor_parallel_mlp.py").read_text(encoding="utf-8")
    (tmp_path / "mlp.py").write_text(source.replace("    results =", f"    {planted}    results ="), encoding="utf-8")
    command = [sys.executable, "-m", "hadal", "nki", "mlp.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert done.returncode == 1 and done.stderr.endswith(shown), done.stderr


def test_ranks_are_checked_and_compiled_once(capsys):
    @nki.jit
    def kernel(x):
        print("evaluated")
        tile, total = fresh(x.shape, x, nl.sbuf), fresh(x.shape, x, nl.sbuf)
        ncc.all_reduce([tile], [total], PAIR, nl.add)
        return stored(total)

    with pytest.warns(nki.UnwrittenWarning):
        kernel.on_ranks(2)(hadal.PerRank(whole(2, 4, 4)))
    assert capsys.readouterr().out == "evaluated\n"


def test_each_rank_writes_its_own_argument():
    @nki.jit
    def kernel(parts):
        nisa.dma_copy(parts["total"], reduced(parts["x"]))

    x, totals = whole(4, 4), [np.zeros((4, 4), np.float32), hadal.Resident(np.zeros((4, 4), np.float32))]
    kernel.on_ranks(2)({"x": x, "total": hadal.PerRank(totals)})
    same(np.stack([totals[0], totals[1].numpy()]), [2 * x, 2 * x])
    for shared in totals:
        with pytest.raises(hadal.InputError, match="of rank 1; pass a PerRank"):
            kernel.on_ranks(2)({"x": x, "total": shared})
    with pytest.raises(hadal.InputError, match="has values for 3 ranks, but the run has 2"):
        reduced.on_ranks(2)(hadal.PerRank([x] * 3))
    with pytest.raises(hadal.InputError, match="on_ranks"):
        reduced(hadal.PerRank([x]))


@pytest.mark.filterwarnings("ignore::hadal.Unconfirmed")
def test_build_and_peek():
    xs = whole(2, 4, 4)
    world = nki.build(reduced.on_ranks(2), hadal.PerRank(xs))
    same(*world.run()[1].values(), xs.sum(axis=0))
    assert not world.check().findings
    alone = nki.build(reduced, xs[0], rounds=0).profile().estimated_ns
    assert min(world.profile().estimated_ns, world.programs[1].profile().estimated_ns) > alone + 5000
    same(*nki.peek(reduced.on_ranks(2), "tile", marked(reduced)[0] - 2, rank=1)(hadal.PerRank(xs)), xs[1])


def add(src, dst, group=PAIR):
    ncc.all_reduce([src], [dst], group, nl.add)


def in_place(tensor, group=PAIR):
    add(tensor, tensor, group)
    return tensor


MISTAKES = [
    ("kernel.on_ranks(3)", lambda x: add(copied(x), copied(x), ncc.ReplicaGroup([[0, 2]]))),
    ("is an input, a result", lambda x: add(x, copied(x))),
    ("is an input, a result", lambda x: in_place(copied(x))),
    ("all in SBUF or all in HBM", lambda x: add(nl.load(x), copied(x))),
    ("must be (8, 4), and not (4, 4)", lambda x: ncc.all_gather([copied(x)], [copied(x)], PAIR, 0)),
    ("only an all_gather in SBUF", lambda x: ncc.all_gather([copied(x)], [fresh((4, 8), x)], PAIR, 1)),
    ("only in HBM", lambda x: ncc.all_to_all([nl.load(x)], [nl.load(x)], PAIR, 0)),
    ("contiguous", lambda x: in_place(copied(x)[:, :2])),
    ("needs 2 elements", lambda x: in_place(nl.load(x)[:, :1])),
    ("refuses sums of int32", lambda x: in_place(nl.load(x).view(nl.int32))),
    ("only once", lambda x: in_place(nl.load(x), ncc.ReplicaGroup([[0, 1], [1]]))),
    ("lists of ranks", lambda x: in_place(nl.load(x), ncc.ReplicaGroup([0, 1]))),
    ("form cycles", lambda x: ncc.collective_permute([copied(x)], [copied(x)], [(0, 1)])),
    ("two lists", lambda x: ncc.all_reduce(copied(x), copied(x), PAIR, nl.add)),
    ("buffer=nl.shared_hbm", lambda x: add(*[fresh(x.shape, x, nl.private_hbm)] * 2)),
    ("same views on both", lambda x: add(*[copied(x)[nl.program_id(0)]] * 2)),
    ("both cores must make the same calls", lambda x: nl.program_id(0) or add(*[nl.load(x)] * 2)),
]


@pytest.mark.parametrize(("message", "body"), MISTAKES)
def test_mistakes(message, body):
    with pytest.raises(nki.KernelError) as raised:
        nki.jit(body)[2].on_ranks(2)(whole(4, 4))
    assert message in raised.value.message and raised.value.lines[0].file == __file__
