"""`nki.collectives`. Kernels can import it, but Hadal runs none of its operations."""

from collections.abc import Sequence

from ._errors import Refused
from ._object import NKIObject


class ReplicaGroup(NKIObject):
    """The groups of ranks that take part in a collective."""

    replica_groups: Sequence[Sequence[int]]


def _refused(name: str) -> Refused:
    return Refused(f"nki.collectives.{name}", "it runs one rank, so test the rest of the kernel without it")


all_gather = _refused("all_gather")
all_gather_v = _refused("all_gather_v")
all_reduce = _refused("all_reduce")
all_to_all = _refused("all_to_all")
all_to_all_v = _refused("all_to_all_v")
collective_permute = _refused("collective_permute")
collective_permute_implicit = _refused("collective_permute_implicit")
collective_permute_implicit_reduce = _refused("collective_permute_implicit_reduce")
collective_permute_implicit_current_processing_rank_id = _refused(
    "collective_permute_implicit_current_processing_rank_id"
)
rank_id = _refused("rank_id")
reduce_scatter = _refused("reduce_scatter")
