"""A gated MLP whose hidden units are shared out among ranks, as in a tensor-parallel language model.

Run `hadal nki --check --profile examples/nki/tensor_parallel_mlp.py`, or give the number of ranks after it.
"""

import sys

import ml_dtypes
import nki
import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
import numpy as np

import hadal

TOKENS, WIDTH, HIDDEN = 128, 256, 1024


def product(weights, columns, blocks):
    """128 rows of `weights.T @ x`, where `blocks` has each 128 rows of `x`."""
    total = nl.ndarray((128, blocks[0].shape[1]), nl.float32, buffer=nl.psum)
    for index, block in enumerate(blocks):
        nisa.nc_matmul(total, nl.load(weights[nl.ds(128 * index, 128), nl.ds(columns, 128)]), block)
    return total


@nki.jit
def mlp(x, gate, up, down, ranks):
    """`x` has a column for each token. The weights are those of this rank's hidden units."""
    rows = [nl.load(x[row : row + 128]) for row in range(0, WIDTH, 128)]
    hidden = []
    for unit in range(0, gate.shape[1], 128):
        opened = nl.silu(product(gate, unit, rows))
        hidden.append(nl.multiply(opened, product(up, unit, rows), dtype=nl.bfloat16))

    # Each rank has a part of every output's sum. A collective cannot reach a result, so the sum is copied there.
    part = nl.ndarray(x.shape, nl.float32, buffer=nl.shared_hbm)
    whole = nl.ndarray(x.shape, nl.float32, buffer=nl.shared_hbm)
    out = nl.ndarray(x.shape, nl.float32, buffer=nl.shared_hbm)
    for row in range(0, WIDTH, 128):
        nl.store(part[row : row + 128], nl.copy(product(down, row, hidden)))
    ncc.all_reduce(srcs=[part], dsts=[whole], op=nl.add, replica_group=ncc.ReplicaGroup([list(range(ranks))]))
    nisa.dma_copy(out, whole)
    return out


def reference(x, gate, up, down):
    x, gate, up, down = (array.astype(np.float64) for array in (x, gate, up, down))
    opened = gate.T @ x
    return down.T @ (opened / (1 + np.exp(-opened)) * (up.T @ x))


if __name__ == "__main__":
    ranks = int(sys.argv[1]) if len(sys.argv) > 1 else 4
    if ranks not in (1, 2, 4, 8):
        sys.exit("each rank takes a multiple of 128 hidden units, so there can be 1, 2, 4 or 8 ranks")
    random = np.random.default_rng(0)
    x = random.normal(size=(WIDTH, TOKENS)).astype(ml_dtypes.bfloat16)
    gate, up = random.normal(scale=WIDTH**-0.5, size=(2, WIDTH, HIDDEN)).astype(ml_dtypes.bfloat16)
    down = random.normal(scale=HIDDEN**-0.5, size=(HIDDEN, WIDTH)).astype(ml_dtypes.bfloat16)

    gates, ups = (hadal.PerRank(np.split(weights, ranks, axis=1)) for weights in (gate, up))
    results = mlp.on_ranks(ranks)(x, gates, ups, hadal.PerRank(np.split(down, ranks)), ranks)

    exact = reference(x, gate, up, down)
    for rank, result in enumerate(results):
        print(f"rank {rank}: relative error {np.linalg.norm(result - exact) / np.linalg.norm(exact):.4f}")
