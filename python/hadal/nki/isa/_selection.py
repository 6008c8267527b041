"""The vector engine's instructions that choose, search and shuffle."""

from collections.abc import Sequence

from .._errors import fail
from .._layout import integer
from .._recorder import Instruction, recorder
from .._storage import QUADRANT
from .._tensor import NkiTensor
from .._types import FLOATS, INTEGERS
from . import constants
from ._operands import (
    COMPARISONS,
    Operator,
    ReduceCmd,
    Scalar,
    alike,
    command,
    not_both_in_psum,
    number,
    operator,
    read,
    same_type,
    scalar,
    shaped,
    total,
    typed,
    width,
    write,
)

FP32_MIN = -3.4028234663852886e38
_COMMANDS = ("idle", "reset", "reduce", "reset_reduce")


def tensor_copy_predicated(
    dst: NkiTensor, src: Scalar, predicate: NkiTensor, reverse_pred: bool = False, name: str | None = None
) -> Instruction:
    """Copies `src`, a tile or a number, where `predicate` is not zero, and leaves the rest of `dst` as it is."""
    fields = {
        "dst": write(dst),
        "src": read(src, "src") if isinstance(src, NkiTensor) else number(src, "src"),
        "predicate": read(predicate, "predicate"),
        "reverse_pred": bool(reverse_pred),
    }
    alike(dst, "dst", predicate, "predicate")
    typed(predicate, "predicate", INTEGERS)
    if isinstance(src, NkiTensor):
        alike(dst, "dst", src, "src")
        same_type(dst, "dst", src, "src")
        not_both_in_psum(src, "src", predicate, "predicate")
    return recorder().emit("tensor_copy_predicated", fields, name)


def select_reduce(
    dst: NkiTensor,
    predicate: NkiTensor,
    on_true: NkiTensor,
    on_false: Scalar,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.idle,
    reduce_op: Operator = "maximum",
    reverse_pred: bool = False,
    name: str | None = None,
) -> Instruction:
    """`dst = where(predicate, on_true, on_false)`, where `on_false` is a number or a (P, 1) tile.

    The vector engine's accumulator can take the maximum of the results, and `reduce_res` its value afterwards.
    """
    operator(reduce_op, "reduce_op", ("maximum",))
    fields = {
        "dst": write(dst),
        "predicate": read(predicate, "predicate"),
        "on_true": read(on_true, "on_true"),
        "on_false": scalar(on_false, "on_false", on_true),
        "reduce_res": total(reduce_res, on_true),
        "reduce_cmd": command(reduce_cmd, *_COMMANDS),
        "reverse_pred": bool(reverse_pred),
    }
    alike(dst, "dst", on_true, "on_true")
    alike(on_true, "on_true", predicate, "predicate")
    typed(predicate, "predicate", INTEGERS - {"int32", "uint32"})
    typed(on_true, "on_true", (FLOATS | INTEGERS) - {"tfloat32", "int32", "uint32"})
    not_both_in_psum(on_true, "on_true", predicate, "predicate")
    return recorder().emit("select_reduce", fields, name)


def range_select(
    dst: NkiTensor,
    on_true_tile: NkiTensor,
    comp_op0: Operator,
    comp_op1: Operator,
    bound0: NkiTensor,
    bound1: NkiTensor,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.reset_reduce,
    reduce_res: NkiTensor | None = None,
    reduce_op: Operator = "maximum",
    range_start: int = 0,
    on_false_value: float = FP32_MIN,
    name: str | None = None,
) -> Instruction:
    """Keeps each element whose position plus `range_start` passes both comparisons with the bounds. Needs Trn2.

    The bounds are (P, 1) tiles of fp32. Other elements become the lowest finite fp32. The vector engine's accumulator
    takes the maximum of the results, and `reduce_res` its value afterwards.
    """
    active = recorder()
    active.need(3)
    operator(reduce_op, "reduce_op", ("maximum",))
    if not number(on_false_value, "on_false_value") <= -3.4e38:
        fail("the chip always fills with the lowest fp32; leave `on_false_value` out, or use nisa.select_reduce")
    fields = {
        "dst": write(dst),
        "on_true_tile": read(on_true_tile, "on_true_tile"),
        "comp_op0": operator(comp_op0, "comp_op0", COMPARISONS - {"not_equal"}),
        "comp_op1": operator(comp_op1, "comp_op1", COMPARISONS - {"not_equal"}),
        "bound0": scalar(bound0, "bound0", on_true_tile, fp32=True),
        "bound1": scalar(bound1, "bound1", on_true_tile, fp32=True),
        "reduce_cmd": command(reduce_cmd, *_COMMANDS),
        "reduce_res": total(reduce_res, on_true_tile),
        "range_start": integer(range_start, "`range_start`"),
    }
    alike(dst, "dst", on_true_tile, "on_true_tile")
    typed(on_true_tile, "on_true_tile", FLOATS)
    return active.emit("range_select", fields, name)


def _searchable(data: NkiTensor, role: str) -> None:
    if not 8 <= width(data) <= 16384:
        fail(f"`{role}` has {width(data)} elements in a partition, but must have 8 to 16,384; pad or split it")


def _positions(value: NkiTensor, role: str, data: NkiTensor) -> None:
    shaped(value, role, data.shape[0], 8)
    typed(value, role, ("uint16", "uint32"))


def max8(dst: NkiTensor, src: NkiTensor, name: str | None = None) -> Instruction:
    """The 8 largest elements of each partition, the largest first."""
    fields = {"dst": write(dst), "src": read(src, "src")}
    _searchable(src, "src")
    shaped(dst, "dst", src.shape[0], 8)
    return recorder().emit("max8", fields, name)


def nc_find_index8(dst: NkiTensor, data: NkiTensor, vals: NkiTensor, name: str | None = None) -> Instruction:
    """Where each of a partition's 8 `vals` is in `data`. Equal ones get rising positions; a miss is all ones."""
    fields = {"dst": write(dst), "data": read(data, "data"), "vals": read(vals, "vals")}
    _searchable(data, "data")
    shaped(vals, "vals", data.shape[0], 8)
    _positions(dst, "dst", data)
    return recorder().emit("nc_find_index8", fields, name)


def nc_match_replace8(
    dst: NkiTensor,
    data: NkiTensor,
    vals: NkiTensor,
    imm: float,
    dst_idx: NkiTensor | None = None,
    name: str | None = None,
) -> Instruction:
    """Copies `data`, with `imm` in place of the first occurrence of each of a partition's 8 `vals`.

    From Trn2 on, `dst_idx` can take their positions. Equal values get falling ones.
    """
    active = recorder()
    fields = {
        "dst": write(dst),
        "data": read(data, "data"),
        "vals": read(vals, "vals"),
        "imm": number(imm, "imm"),
        "dst_idx": None if dst_idx is None else write(dst_idx, "dst_idx"),
    }
    _searchable(data, "data")
    alike(dst, "dst", data, "data")
    shaped(vals, "vals", data.shape[0], 8)
    if dst_idx is not None:
        active.need(3, "`dst_idx`")
        _positions(dst_idx, "dst_idx", data)
    return active.emit("nc_match_replace8", fields, name)


def nc_stream_shuffle(
    dst: NkiTensor, src: NkiTensor, shuffle_mask: Sequence[int], name: str | None = None
) -> Instruction:
    """Within each quadrant of 32 partitions, partition `i` of `dst` takes partition `shuffle_mask[i]` of `src`.

    An entry of 255 leaves its partition as it is.
    """
    fields = {"dst": write(dst, packed=True), "src": read(src, "src", packed=True)}
    mask = [integer(entry, "an entry of `shuffle_mask`") for entry in shuffle_mask]
    if len(mask) != QUADRANT or not all(0 <= entry < QUADRANT or entry == 255 for entry in mask):
        fail("`shuffle_mask` must have 32 entries, each from 0 to 31, or 255 to leave a partition alone")
    same_type(dst, "dst", src, "src")
    if width(dst) != width(src):
        fail(f"`dst` is {dst.shape} and `src` is {src.shape}, but they must agree in elements per partition")
    return recorder().emit("nc_stream_shuffle", {**fields, "shuffle_mask": mask}, name)
