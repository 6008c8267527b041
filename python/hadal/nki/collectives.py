"""`nki.collectives`: what passes between the ranks of `kernel.on_ranks(n)(…)`.

An operand in HBM is a contiguous part of a tensor that the kernel made with `nl.ndarray` and does not return. One in
SBUF has two dimensions. With two cores, both make each call. A collective in HBM is then one operation on
`nl.shared_hbm`, and in SBUF each core works with the core of the same number on the other ranks.
"""

from collections.abc import Sequence

from ._collective import Operation, ReplicaGroup, channels, matched, ring
from ._errors import Refused, fail
from ._recorder import recorder
from ._register import VirtualRegister
from ._tensor import NkiTensor
from .isa._operands import Operator

__all__ = [
    "ReplicaGroup",
    "all_gather",
    "all_gather_v",
    "all_reduce",
    "all_to_all",
    "all_to_all_v",
    "collective_permute",
    "collective_permute_implicit",
    "collective_permute_implicit_current_processing_rank_id",
    "collective_permute_implicit_reduce",
    "rank_id",
    "reduce_scatter",
]

Tensors = Sequence[NkiTensor]


def all_reduce(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    op: Operator,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Gives each rank the sum, maximum or minimum of its group's sources, which is computed in fp32."""
    operation = Operation("all_reduce", priority, name).among(replica_group).reducing(op)
    for src, dst in matched(srcs, dsts):
        operation.emit(src, dst)


def all_gather(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Joins a group's sources in the group's order, along dimension 0, or in SBUF along 0 or 1."""
    operation = Operation("all_gather", priority, name).among(replica_group)
    for src, dst in matched(srcs, dsts):
        operation.along(collective_dim).emit(src, dst)


def reduce_scatter(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    op: Operator,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Reduces as `all_reduce` does, cuts the result along dimension 0, and gives each rank the part at its position."""
    operation = Operation("reduce_scatter", priority, name).among(replica_group).reducing(op)
    for src, dst in matched(srcs, dsts):
        operation.along(collective_dim).emit(src, dst)


def all_to_all(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    collective_dim: int,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Cuts each source in HBM along dimension 0. Part `j` at position `i` becomes part `i` at position `j`."""
    operation = Operation("all_to_all", priority, name).among(replica_group)
    for src, dst in matched(srcs, dsts):
        operation.along(collective_dim).emit(src, dst)


def all_to_all_v(
    srcs: Tensors,
    dsts: Tensors,
    replica_group: ReplicaGroup,
    metadata_tensor: NkiTensor,
    recv_counts_known: bool = False,
    has_rdispls: bool = False,
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """An all-to-all in HBM whose parts a table of uint32 describes, in elements, with a column for each position.

    Its rows are the counts to send, their offsets in the source, the counts received, and with `has_rdispls` their
    offsets in the destination, which otherwise has equal slots. The third is written unless `recv_counts_known`.
    """
    operation = Operation("all_to_all_v", priority, name).among(replica_group)
    [(src, dst)] = matched(srcs, dsts, alone=True)
    operation.steered_by(metadata_tensor, bool(recv_counts_known), bool(has_rdispls)).emit(src, dst)


def collective_permute(
    srcs: Tensors,
    dsts: Tensors,
    source_target_pairs: Sequence[tuple[int, int]],
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Copies a tensor in HBM from each pair's first rank to its second. The pairs must form cycles."""
    [(src, dst)] = matched(srcs, dsts, alone=True)
    Operation("permute", priority, name).between(source_target_pairs).emit(src, dst)


def collective_permute_implicit(
    srcs_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """Passes one tensor for each channel to the next rank of a ring, whose order the runtime chooses."""
    operation = Operation("ring_permute", priority, name).among(replica_group)
    for channel, (srcs, dsts) in channels(channel_ids, srcs_by_channel, dsts_by_channel):
        [(src, dst)] = matched(srcs, dsts, alone=True)
        operation.emit(src, dst, channel=channel)


def collective_permute_implicit_reduce(
    srcs0_by_channel: Sequence[Tensors],
    srcs1_by_channel: Sequence[Tensors],
    dsts_by_channel: Sequence[Tensors],
    replica_group: ReplicaGroup,
    op: Operator,
    channel_ids: Sequence[int] = (0,),
    priority: int | None = None,
    name: str | None = None,
) -> None:
    """As `collective_permute_implicit`, but what a rank passes on is `op` of its two sources."""
    operation = Operation("ring_permute_reduce", priority, name).among(replica_group).reducing(op)
    for channel, (firsts, seconds, dsts) in channels(channel_ids, srcs0_by_channel, srcs1_by_channel, dsts_by_channel):
        [(first, dst)], [(second, _)] = matched(firsts, dsts, alone=True), matched(seconds, dsts, alone=True)
        operation.emit(first, dst, second, channel)


def collective_permute_implicit_current_processing_rank_id(
    iteration_id: int, replica_group: ReplicaGroup, channel_id: int = 0, name: str | None = None
) -> VirtualRegister:
    """A register with the position in the group whose data this rank holds after so many steps round the ring."""
    if isinstance(iteration_id, VirtualRegister):
        fail("`iteration_id` must be known while the kernel is built; go round the ring in a loop of Python's")
    made = VirtualRegister()
    recorder().emit("rank_id", {"dst": made._write(), "ring": ring(replica_group, channel_id, iteration_id)}, name)
    return made


def rank_id(name: str | None = None) -> VirtualRegister:
    """A register with this rank's number among all ranks. It can be the `scalar_offset` of a view."""
    made = VirtualRegister()
    recorder().emit("rank_id", {"dst": made._write(), "ring": None}, name)
    return made


all_gather_v = Refused(
    "nki.collectives.all_gather_v", "its instruction is not public, so use all_to_all_v with equal columns"
)
