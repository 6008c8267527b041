"""The GpSimd engine's instructions. It reaches SBUF only."""

import math
from collections.abc import Sequence
from typing import Any

from .._errors import fail
from .._layout import integer, pattern_of
from .._recorder import Instruction, recorder
from .._tensor import NkiTensor
from ._operands import (
    BITWISE,
    COMPARISONS,
    Operator,
    alike,
    for_gpsimd,
    integers,
    number,
    operator,
    read,
    same_type,
    shaped,
    typed,
    width,
    write,
)

Pattern = Sequence[Sequence[int]]
GROUP = 16


def word(value: Any, role: str) -> int:
    """An integer of 32 bits, with or without a sign."""
    made = integer(value, f"`{role}`")
    if not -(2**31) <= made < 2**32:
        fail(f"`{role}` is {made}, which does not fit 32 bits")
    return made


def _signed(value: Any, role: str) -> int:
    return (word(value, role) + 2**31) % 2**32 - 2**31


def _ramp(dst: NkiTensor, pattern: Pattern, offset: int, channel_multiplier: int) -> dict[str, Any]:
    steps, counts = pattern_of(pattern)
    if len(counts) > 4:
        fail(f"the pattern has {len(counts)} pairs, and at most 4 fit; use several calls")
    if math.prod(counts) != width(dst):
        fail(
            f"the pattern's counts multiply to {math.prod(counts)}, but `dst` has {width(dst)} elements in a partition"
        )
    return {
        "pattern": list(zip(steps, counts, strict=True)),
        "offset": word(offset, "offset"),
        "channel_multiplier": word(channel_multiplier, "channel_multiplier"),
    }


def _in_groups(value: NkiTensor, role: str) -> None:
    if value.shape[0] % GROUP:
        fail(f"`{role}` has {value.shape[0]} partitions, but the engine works on groups of 16; pad it")


def iota(
    dst: NkiTensor, pattern: Pattern, offset: int = 0, channel_multiplier: int = 0, name: str | None = None
) -> Instruction:
    """Fills a tile with a ramp: `offset`, plus `channel_multiplier` for each partition, plus the pattern's steps.

    The pattern is up to four `[step, count]` pairs, outermost first; `[[1, n]]` counts from 0 to n - 1.
    """
    target = write(dst)
    for_gpsimd(dst=dst)
    return recorder().emit("iota", {"dst": target, **_ramp(dst, pattern, offset, channel_multiplier)}, name)


def affine_select(
    dst: NkiTensor,
    pattern: Pattern,
    channel_multiplier: int,
    on_true_tile: NkiTensor,
    on_false_value: float,
    cmp_op: Operator = "equal",
    offset: int = 0,
    name: str | None = None,
) -> Instruction:
    """Keeps `on_true_tile` where `ramp cmp_op 0` holds for the ramp of `iota`, and else writes `on_false_value`."""
    fields = {
        "dst": write(dst),
        "on_true_tile": read(on_true_tile, "on_true_tile"),
        "on_false_value": number(on_false_value, "on_false_value"),
        "cmp_op": operator(cmp_op, "cmp_op", COMPARISONS),
        **_ramp(dst, pattern, offset, channel_multiplier),
    }
    for_gpsimd(dst=dst, on_true_tile=on_true_tile)
    alike(dst, "dst", on_true_tile, "on_true_tile")
    return recorder().emit("affine_select", fields, name)


def tensor_partition_reduce(dst: NkiTensor, op: Operator, data: NkiTensor, name: str | None = None) -> Instruction:
    """Reduces across the partitions, into one."""
    kind = operator(op, "op", ("add", "average", "maximum", "bitwise_or", "bitwise_and"))
    fields = {"dst": write(dst), "op": kind, "data": read(data, "data")}
    for_gpsimd(dst=dst, data=data)
    shaped(dst, "dst", 1, width(data))
    if kind in BITWISE:
        integers(kind, dst=dst, data=data)
    return recorder().emit("tensor_partition_reduce", fields, name)


def local_gather(
    dst: NkiTensor,
    src_buffer: NkiTensor,
    index: NkiTensor,
    num_elem_per_idx: int = 1,
    num_valid_indices: int | None = None,
    name: str | None = None,
) -> Instruction:
    """Gathers along the free dimension, with one list of uint16 indices for each 16 partitions.

    Index `i` of a list is `index[i % 16, i // 16]`, and takes `num_elem_per_idx` neighbouring elements.
    """
    fields = {"dst": write(dst), "src_buffer": read(src_buffer, "src_buffer"), "index": read(index, "index")}
    for_gpsimd(dst=dst, src_buffer=src_buffer, index=index)
    typed(index, "index", ("uint16",))
    same_type(dst, "dst", src_buffer, "src_buffer")
    _in_groups(src_buffer, "src_buffer")
    shaped(index, "index", src_buffer.shape[0], width(index))
    run, held = integer(num_elem_per_idx, "`num_elem_per_idx`"), width(index) * GROUP
    count = held if num_valid_indices is None else integer(num_valid_indices, "`num_valid_indices`")
    if run not in (1, 2, 4, 8, 16, 32):
        fail(f"`num_elem_per_idx` is {run}, but must be 1, 2, 4, 8, 16 or 32")
    if not 0 < count <= min(held, 4096):
        fail(f"it gathers by {count} indices, but `index` holds {held} and at most 4,096 fit; use several calls")
    shaped(dst, "dst", src_buffer.shape[0], count * run)
    recorder().is_steered = True
    return recorder().emit("local_gather", {**fields, "num_elem_per_idx": run, "num_valid_indices": count}, name)


def nc_n_gather(dst: NkiTensor, data: NkiTensor, indices: NkiTensor, name: str | None = None) -> Instruction:
    """`dst[p, i] = data[p, indices[p, i]]`, with uint32 indices into the flattened free dimensions."""
    fields = {"dst": write(dst), "data": read(data, "data"), "indices": read(indices, "indices")}
    for_gpsimd(dst=dst, data=data, indices=indices)
    typed(indices, "indices", ("uint32",))
    same_type(dst, "dst", data, "data")
    alike(dst, "dst", indices, "indices")
    shaped(data, "data", dst.shape[0], width(data))
    recorder().is_steered = True
    return recorder().emit("nc_n_gather", fields, name)


def nonzero_with_count(
    dst: NkiTensor, src: NkiTensor, index_offset: int = 0, padding_val: int = -1, name: str | None = None
) -> Instruction:
    """In every 16th partition: the positions of the nonzero elements, padding, and last their number. Needs Trn2.

    `dst` is int32, and one element wider than `src`. `index_offset` is added to each position.
    """
    active = recorder()
    active.need(3)
    fields = {
        "dst": write(dst),
        "src": read(src, "src"),
        "index_offset": _signed(index_offset, "index_offset"),
        "padding_val": _signed(padding_val, "padding_val"),
    }
    for_gpsimd(dst=dst, src=src)
    typed(src, "src", ("float32", "int32"))
    typed(dst, "dst", ("int32",))
    shaped(dst, "dst", src.shape[0], width(src) + 1)
    return active.emit("nonzero_with_count", fields, name)


def sequence_bounds(dst: NkiTensor, segment_ids: NkiTensor, name: str | None = None) -> Instruction:
    """For each of the n ids of one partition, where its run of equal ids starts and ends. Needs Trn2.

    `dst` is (1, 2, n): the starts, and then the positions just past the ends. An id of 0 gets n and -1.
    """
    active = recorder()
    active.need(3)
    fields = {"dst": write(dst), "segment_ids": read(segment_ids, "segment_ids")}
    for_gpsimd(dst=dst, segment_ids=segment_ids)
    typed(dst, "dst", ("float32", "int32"))
    typed(segment_ids, "segment_ids", ("float32", "int32"))
    shaped(segment_ids, "segment_ids", 1, width(segment_ids))
    shaped(dst, "dst", 1, 2 * width(segment_ids))
    return active.emit("sequence_bounds", fields, name)


def topk(val_dst: NkiTensor, idx_dst: NkiTensor, src: NkiTensor, n: int, name: str | None = None) -> Instruction:
    """The largest of `n` bf16 values in each 16 partitions, in ascending order, and their positions. Needs Trn2.

    Value `i` is `src[i % 16, i // 16]`. The width of `val_dst` says how many are wanted.
    """
    active = recorder()
    active.need(3)
    fields = {"val_dst": write(val_dst, "val_dst"), "idx_dst": write(idx_dst, "idx_dst"), "src": read(src, "src")}
    for_gpsimd(val_dst=val_dst, idx_dst=idx_dst, src=src)
    typed(src, "src", ("bfloat16",))
    typed(val_dst, "val_dst", ("bfloat16",))
    typed(idx_dst, "idx_dst", ("uint32",))
    _in_groups(src, "src")
    count, wanted = integer(n, "`n`"), width(val_dst)
    shaped(val_dst, "val_dst", src.shape[0], wanted)
    alike(val_dst, "val_dst", idx_dst, "idx_dst")
    if not 8 <= count <= min(65535, width(src) * GROUP):
        fail(
            f"`n` is {count}, but must be from 8 to 65,535, and `src` holds {width(src) * GROUP} in each 16 partitions"
        )
    if wanted > min(count, 32767):
        fail(f"`val_dst` asks for {wanted} values, but can have at most `n`, and 32,767")
    return active.emit("topk", {**fields, "n": count}, name)
