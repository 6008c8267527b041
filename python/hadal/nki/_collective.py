"""The rules of collectives, and their form in the record."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

from ._errors import KernelError, Unsupported, fail
from ._layout import dense, integer
from ._object import NKIObject
from ._recorder import Recorder, recorder
from ._storage import SBUF, SHARED_HBM
from ._tensor import NkiTensor
from ._types import PACKED
from .isa._operands import Operator, operator, same_type, tensor, typed
from .isa._transfers import check_priority, source, target

# The runtime's limits.
MOST_SETS = 16
MOST_CHANNELS = 4
MOST_ITERATIONS = 1 << 16
MOST_RANKS = 1 << 32

_ONLY_IN_HBM = ("all_to_all", "all_to_all_v", "permute")

Lists = tuple[tuple[int, ...], ...]


class ReplicaGroup(NKIObject):
    """The groups of ranks that do a collective, each among themselves, as in `ReplicaGroup([[0, 1], [2, 3]])`."""

    replica_groups: Sequence[Sequence[int]]


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple | range)


def _lists_of_ranks(value: Any, role: str) -> Lists:
    if not _is_list(value) or not value or not all(_is_list(part) and part for part in value):
        fail(f"`{role}` has {value!r}, but must have lists of ranks within a list, such as [[0, 1]]")
    lists = tuple(tuple(integer(rank, f"a rank in `{role}`") for rank in part) for part in value)
    if wrong := [rank for part in lists for rank in part if not 0 <= rank < MOST_RANKS]:
        fail(f"`{role}` has {wrong[0]}, which is no rank")
    return lists


def _number(sets: dict[Lists, int], wanted: Lists) -> int:
    if sets.setdefault(wanted, len(sets)) >= MOST_SETS:
        fail(f"the runtime takes at most {MOST_SETS} different sets of groups or of pairs; reuse an earlier one")
    active, highest = recorder(), max(map(max, wanted))
    if highest > active.highest_rank[0]:
        active.highest_rank = (highest, active.here())
    return sets[wanted]


def _groups(replica_group: Any) -> Lists:
    if not isinstance(replica_group, ReplicaGroup):
        fail(f"`replica_group` is {replica_group!r}, but must be made as in ReplicaGroup([[0, 1]])")
    groups = _lists_of_ranks(replica_group.replica_groups, "replica_group")
    if len({rank for group in groups for rank in group}) < sum(map(len, groups)):
        fail(f"`replica_group` is {replica_group.replica_groups}, but a rank can stand in it only once")
    return groups


def ring(replica_group: ReplicaGroup, channel: int, iteration: int) -> dict[str, int]:
    channel, iteration = integer(channel, "`channel_id`"), integer(iteration, "`iteration_id`")
    if not (0 <= channel < MOST_CHANNELS and 0 <= iteration < MOST_ITERATIONS):
        fail(f"`channel_id` must be from 0 to {MOST_CHANNELS - 1}, and `iteration_id` from 0 to {MOST_ITERATIONS - 1}")
    number = _number(recorder().replica_groups, _groups(replica_group))
    return {"set": number, "channel": channel, "iteration": iteration}


def matched(srcs: Any, dsts: Any, alone: bool = False) -> list[tuple[NkiTensor, NkiTensor]]:
    """Each source with its destination."""
    if not (_is_list(srcs) and _is_list(dsts) and len(srcs) == len(dsts) > 0):
        fail("the sources and the destinations must be two lists of as many tensors, such as srcs=[a], dsts=[b]")
    pairs = [(tensor(src, "srcs"), tensor(dst, "dsts")) for src, dst in zip(srcs, dsts, strict=True)]
    if len(pairs) > 1 and (alone or any(src._storage.on_chip for src, _ in pairs)):
        fail(f"it takes only one tensor{'' if alone else ' in SBUF'} at a time; make a call for each")
    return pairs


def channels(ids: Any, *by_channel: Any) -> Iterator[tuple[int, tuple[Any, ...]]]:
    if not _is_list(ids) or list(ids) != list(range(len(ids))) or not 1 <= len(ids) <= MOST_CHANNELS:
        fail(f"`channel_ids` is {ids!r}, but must count from 0, to {MOST_CHANNELS - 1} at most")
    if not all(_is_list(lists) and len(lists) == len(ids) for lists in by_channel):
        fail(f"`channel_ids` has {len(ids)}, so the sources and the destinations must each be a list of so many lists")
    return enumerate(zip(*by_channel, strict=True))


def _is_contiguous(value: NkiTensor) -> bool:
    steps = zip(value.shape, value._steps, dense(value.shape), strict=True)
    return not value._dynamic and all(count == 1 or step == wanted for count, step, wanted in steps)


class Operation:
    """A call of a collective. Its methods check and note one argument each, and `emit` records it for some tensors."""

    def __init__(self, kind: str, priority: int | None, name: str | None) -> None:
        check_priority(priority)
        self._active, self._kind, self._name = recorder(), kind, name
        self._fields: dict[str, Any] = {"kind": kind, "op": None, "src1": None, "rows": 0}
        self._groups: Lists = ()
        self._dim = 0

    def among(self, replica_group: ReplicaGroup) -> Self:
        self._groups = _groups(replica_group)
        self._fields["set"] = _number(self._active.replica_groups, self._groups)
        return self

    def between(self, source_target_pairs: Any) -> Self:
        pairs = _lists_of_ranks(source_target_pairs, "source_target_pairs")
        if any(len(pair) != 2 for pair in pairs):
            fail("each of `source_target_pairs` must be two ranks: the source and the target")
        sources, targets = map(set, zip(*pairs, strict=True))
        if sources != targets or len(sources) < len(pairs):
            fail("the pairs must form cycles, so that each rank in them sends once and receives once")
        self._fields["set"] = _number(self._active.source_target_pairs, pairs)
        return self

    def reducing(self, op: Operator) -> Self:
        self._fields["op"] = operator(op, "op", ("add", "maximum", "minimum"))
        return self

    def along(self, collective_dim: int) -> Self:
        self._dim = integer(collective_dim, "`collective_dim`")
        return self

    def steered_by(self, table: NkiTensor, has_counts: bool, has_offsets: bool) -> Self:
        typed(tensor(table, "metadata_tensor"), "metadata_tensor", ("uint32",))
        ranks, is_on_chip = self._size(), table._storage.on_chip
        shapes = [(1,) * is_on_chip + (rows, ranks) for rows in range(3 + has_offsets, 5)]
        if table.shape not in shapes or not _is_contiguous(table[0] if is_on_chip else table):
            fail(f"`metadata_tensor` is {table.shape}, but must be contiguous and {shapes[0]}")
        if self._active.grid == 2 and table.buffer is not SHARED_HBM:
            fail("with two cores, Hadal takes `metadata_tensor` only in nl.shared_hbm; copy it there", Unsupported)
        self._fields["src1"] = (source if has_counts else target)(table, "metadata_tensor")
        self._fields["rows"] = 0b11 | has_counts << 2 | has_offsets << 3
        self._active.is_steered = True
        return self

    def _size(self) -> int:
        if len({len(group) for group in self._groups}) > 1:
            fail("the groups must have one size here, since the operands' shapes depend on it")
        return len(self._groups[0])

    def _check_place(self, value: NkiTensor, role: str, src: NkiTensor) -> None:
        if value._storage.on_chip != src._storage.on_chip:
            fail("its operands must be all in SBUF or all in HBM; move one with nisa.dma_copy")
        if value.buffer is SBUF:
            if self._kind in _ONLY_IN_HBM:
                fail("it works only in HBM; copy the tile to a tensor in nl.shared_hbm")
            if value.ndim != 2:
                fail(f"`{role}` is {value.shape}, but in SBUF it must have two dimensions; use `.reshape`")
            return
        if not _is_contiguous(value):
            fail(f"Hadal needs `{role}` contiguous and at a fixed address; copy it to a new tensor", Unsupported)
        if self._active.grid == 2 and value.buffer is not SHARED_HBM:
            fail(f"two cores do one collective in HBM together, so make `{value.name}` with buffer=nl.shared_hbm")
        self._active.collective_operands.setdefault(value._storage, self._active.here())

    def _check_shapes(self, src: NkiTensor, dst: NkiTensor) -> None:
        kind, dim, is_on_chip = self._kind, self._dim, src._storage.on_chip
        if dim != 0 and not (dim == 1 and kind == "all_gather" and is_on_chip):
            fail(f"`collective_dim` is {dim}, but must be 0; only an all_gather in SBUF can also take 1")
        if kind == "all_to_all_v":
            return
        wanted = list(src.shape)
        if kind in ("reduce_scatter", "all_to_all") and wanted[0] % self._size():
            fail(f"the source is {src.shape}, whose first dimension cannot be cut into {self._size()} equal parts")
        if kind == "all_gather":
            wanted[dim] *= self._size()
        elif kind == "reduce_scatter":
            wanted[0] //= self._size()
        if dst.shape != tuple(wanted) and (is_on_chip or dst.size != math.prod(wanted)):
            fail(f"the source is {src.shape}, so the destination must be {tuple(wanted)}, and not {dst.shape}")
        if kind == "all_reduce" and is_on_chip and src.shape[1] < (least := max(2, *map(len, self._groups))):
            fail(f"in SBUF the runtime needs {least} elements in each partition, and not {src.shape[1]}; pad the tile")

    def _check_arithmetic(self, dtype: str) -> None:
        op = self._fields["op"]
        if op and dtype in PACKED:
            fail(f"it cannot reduce {dtype}; reduce before quantising")
        if op == "add" and dtype in ("int32", "uint32"):
            fail(f"collectives add in fp32, so AWS's compiler refuses sums of {dtype}; convert it to float32")
        if op and dtype.startswith("float8_e4m3"):
            self._active.computes_in(dtype)

    def emit(self, src: NkiTensor, dst: NkiTensor, src1: NkiTensor | None = None, channel: int = 0) -> None:
        by_partitions = src._storage.on_chip and self._kind in ("all_gather", "reduce_scatter") and self._dim == 0
        fields = self._fields | {"channel": channel, "by_partitions": by_partitions, "dst": target(dst, "dsts")}
        for key, value in {"src": src, "src1": src1}.items():
            if value is not None:
                fields[key] = source(value, "srcs")
                self._check_place(value, "srcs", src)
                same_type(dst, "dsts", value, "srcs")
                self._check_shapes(value, dst)
        self._check_place(dst, "dsts", src)
        self._check_arithmetic(src.dtype)
        self._active.emit("collective", fields, self._name)
        doing = f"{self._kind} ({fields['op']})" if fields["op"] else self._kind
        what = f"{src.dtype} {src.shape} to {dst.shape} in {src.buffer.name}"
        self._active.meet(f"{doing} of {what} over set {fields['set']} as a collective")


def check_operands(active: Recorder) -> None:
    """Only at the end is it known which tensors the kernel returns."""
    for storage, line in active.collective_operands.items():
        if storage.home not in ("shared", "private"):
            raise KernelError(
                f"`{storage.name}` is an input, a result or a constant of the kernel, which a collective cannot "
                "reach; pass it a tensor made with nl.ndarray, and copy with nisa.dma_copy",
                active.lines[line],
            )
