"""Tensor parallelism: each shard computes a part of a sum, and all need the whole."""

import nki.collectives as ncc
import nki.isa as nisa
import nki.language as nl
from nki.language import NkiTensor

from .layout import P


def sum_shards(x: NkiTensor, ranks: int) -> NkiTensor:
    """Adds `x` over the cores of this rank, which reach each other's SBUF, and then over the ranks."""
    total = x.flatten_dims(1, 2)
    if nl.num_programs(0) == 2:
        other, theirs = 1 - nl.program_id(0), nl.ndarray(total.shape, x.dtype)
        nisa.sendrecv(total, theirs, send_to_rank=other, recv_from_rank=other, pipe_id=0)
        total = nl.add(total, theirs)
    if ranks > 1:
        # An all-reduce in SBUF needs at least a column for each rank.
        width = total.shape[1]
        part, whole = nl.zeros((P, max(width, ranks)), x.dtype), nl.ndarray((P, max(width, ranks)), x.dtype)
        nisa.tensor_copy(part[:, :width], total)
        ncc.all_reduce(srcs=[part], dsts=[whole], replica_group=ncc.ReplicaGroup([list(range(ranks))]), op=nl.add)
        total = whole[:, :width]
    return total.reshape(x.shape)
