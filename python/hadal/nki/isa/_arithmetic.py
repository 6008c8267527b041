"""Copies, fills, arithmetic and reductions along the free dimensions: the vector engine's, mostly."""

import math
from collections.abc import Sequence
from typing import Any

from .._errors import fail
from .._layout import integer
from .._recorder import Instruction, recorder
from .._tensor import NkiTensor
from .._types import INTEGERS, PACKED, WIDTH
from . import constants
from ._matmul import check_scale
from ._operands import (
    ARITHMETIC,
    BITWISE,
    BY_MAGNITUDE,
    CUMULATIVE,
    LOGICAL,
    UNARY,
    Engine,
    Operator,
    ReduceCmd,
    Scalar,
    alike,
    command,
    engine_of,
    for_gpsimd,
    in_sbuf,
    integers,
    not_both_in_psum,
    number,
    operator,
    read,
    scalar,
    shaped,
    total,
    typed,
    width,
    write,
)

_BETWEEN_TILES = ARITHMETIC | (BITWISE - UNARY) | {"power"}
_WITH_SCALARS = ARITHMETIC | BITWISE | UNARY | {"power", "reciprocal"}
_WITH_ONE_SCALAR = ARITHMETIC | {"abs"}
_REDUCTIONS = CUMULATIVE | LOGICAL | BY_MAGNITUDE | {"bitwise_and", "bitwise_or", "bitwise_xor"}
_ACCUMULATING = ("reduce", "reset_reduce", "load_reduce")
_UNKNOWN = constants.engine.unknown


def tensor_copy(
    dst: NkiTensor, src: NkiTensor, engine: Engine = _UNKNOWN, name: str | None = None, *, dtype: Any = None
) -> Instruction:
    """Copies a tile within SBUF and PSUM, converting through fp32 if the types differ. `dtype` is ignored."""
    active = recorder()
    packed = getattr(dst, "dtype", None) == getattr(src, "dtype", None)
    wish = engine_of(engine, "vector", "scalar", "gpsimd")
    fields = {"dst": write(dst, "dst", packed), "src": read(src, "src", packed), "engine": wish}
    alike(dst, "dst", src, "src")
    if wish == "gpsimd":
        for_gpsimd(dst=dst, src=src)
    elif wish == "scalar" and active.generation < 3:
        fail("on trn1 the scalar engine has no copy; use nisa.activation with op=nl.copy")
    return active.emit("tensor_copy", fields, name)


def memset(dst: NkiTensor, value: float, engine: Engine = _UNKNOWN, name: str | None = None) -> Instruction:
    """Fills a tile with a number."""
    fill, wish = number(value, "value"), engine_of(engine, "vector", "gpsimd")
    held = isinstance(dst, NkiTensor) and dst._storage.holds_values
    target = write(dst, "dst", packed=True)
    dst._storage.holds_values = held or fill != 0
    if wish == "gpsimd":
        for_gpsimd(dst=dst)
    if fill and dst.dtype in PACKED:
        fail(f"a tile of {dst.dtype} can be filled only with 0; fill a `.view` of it as integers")
    return recorder().emit("memset", {"dst": target, "value": fill, "engine": wish}, name)


def tensor_tensor(
    dst: NkiTensor, data1: NkiTensor, data2: NkiTensor, op: Operator, engine: Engine = _UNKNOWN, name: str | None = None
) -> Instruction:
    """`dst = data1 op data2`, element by element.

    Arithmetic is in fp32, but it is exact if all three tiles are 32-bit integers in SBUF and no engine is named.
    """
    if isinstance(data2, int | float):
        fail("`data2` is a number, but must be a tile; use nisa.tensor_scalar")
    wish, kind = engine_of(engine, "vector", "gpsimd"), operator(op, "op", _BETWEEN_TILES)
    fields = {"dst": write(dst), "data1": read(data1, "data1"), "data2": read(data2, "data2")}
    alike(data1, "data1", data2, "data2")
    alike(dst, "dst", data1, "data1")
    not_both_in_psum(data1, "data1", data2, "data2")
    if kind in BITWISE:
        integers(kind, dst=dst, data1=data1, data2=data2)
    if wish == "gpsimd" or kind == "power":
        for_gpsimd(dst=dst, data1=data1, data2=data2)
    return recorder().emit("tensor_tensor", {**fields, "op": kind, "engine": wish}, name)


def _operand(op: str, value: Scalar | None, role: str, data: NkiTensor) -> Any:
    if op in UNARY:
        return 0.0
    if value is None:
        fail(f"nl.{op} needs `{role}`: a number or a ({data.shape[0]}, 1) tile")
    recorded = scalar(value, role, data, fp32=op not in BITWISE)
    if op in BITWISE and isinstance(value, NkiTensor):
        integers(op, **{role: value})
    elif op in BITWISE and isinstance(recorded, float) and not (recorded.is_integer() and -(2**31) <= recorded < 2**32):
        fail(f"nl.{op} works on integers of 32 bits, and `{role}` is {value}")
    return recorded


def tensor_scalar(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: Scalar | None = None,
    reverse0: bool = False,
    op1: Operator | None = None,
    operand1: Scalar | None = None,
    reverse1: bool = False,
    engine: Engine = _UNKNOWN,
    name: str | None = None,
) -> Instruction:
    """`dst = (data op0 operand0) op1 operand1`, where each operand is a number or a (P, 1) tile of fp32.

    The second step is optional, and costs nothing. A `reverse` flag exchanges its operator's sides. The operators are
    both arithmetic or both bitwise.
    """
    active = recorder()
    first = operator(op0, "op0", _WITH_SCALARS)
    second = "bypass" if op1 is None else operator(op1, "op1", _WITH_SCALARS - {"reciprocal", "rsqrt"})
    if first == "reciprocal":
        if second != "bypass":
            fail("nl.reciprocal cannot be followed by `op1`; use nisa.reciprocal, and then a call of its own")
        return reciprocal(dst, data, name)
    wish = engine_of(engine, "vector", "scalar", "gpsimd")
    fields = {
        "dst": write(dst),
        "data": read(data, "data"),
        "op0": first,
        "operand0": _operand(first, operand0, "operand0", data),
        "reverse0": bool(reverse0),
        "op1": second,
        "operand1": _operand(second, operand1, "operand1", data),
        "reverse1": bool(reverse1),
        "engine": wish,
    }
    alike(dst, "dst", data, "data")
    if op1 is None and isinstance(operand1, NkiTensor):
        fail("`operand1` is given without `op1`; name the second operator")
    if first in BITWISE or second in BITWISE:
        if not {first, second} <= BITWISE | {"bypass"}:
            fail(f"nl.{first} and nl.{second} mix bitwise and arithmetic operators; use one call for each")
        integers(first, dst=dst, data=data)
    if first in ("square", "relu") or second in ("square", "relu"):
        active.need(4, "nl.square or nl.relu as an operator")
    if wish == "scalar" and (first, second) not in (("multiply", "add"), ("multiply", "bypass"), ("add", "bypass")):
        fail("the scalar engine can only multiply, add, or multiply and then add; use the vector engine")
    if wish == "gpsimd" or first == "rsqrt":
        for_gpsimd(dst=dst, data=data)
    return active.emit("tensor_scalar", fields, name)


def scalar_tensor_tensor(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: Scalar,
    op1: Operator,
    operand1: NkiTensor,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
    *,
    dtype: Any = None,
) -> Instruction:
    """`dst = (data op0 operand0) op1 operand1`, with a number or a (P, 1) tile first and a whole tile second.

    A `reverse` flag exchanges its operator's sides. `dtype` is ignored.
    """
    fields = {
        "dst": write(dst),
        "data": read(data, "data"),
        "op0": operator(op0, "op0", ARITHMETIC),
        "operand0": scalar(operand0, "operand0", data),
        "op1": operator(op1, "op1", ARITHMETIC),
        "operand1": read(operand1, "operand1"),
        "reverse0": bool(reverse0),
        "reverse1": bool(reverse1),
    }
    alike(dst, "dst", data, "data")
    alike(data, "data", operand1, "operand1")
    not_both_in_psum(data, "data", operand1, "operand1")
    return recorder().emit("scalar_tensor_tensor", fields, name)


def axes_of(axis: int | Sequence[int], data: NkiTensor) -> list[int]:
    """The free dimensions that `axis` names, in order."""
    rank = len(data.shape)
    given = [integer(it, "`axis`") for it in (axis if isinstance(axis, Sequence) else (axis,))]
    if not given or not all(-rank <= it < rank for it in given):
        fail(f"`axis` is {axis}, but the tile has the shape {data.shape}")
    axes = sorted({it % rank for it in given})
    if axes[0] == 0:
        fail("axis 0 is that of the partitions; reduce it with nisa.tensor_partition_reduce, or by a matmul with ones")
    return axes


def tensor_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    axis: int | Sequence[int],
    negate: bool = False,
    keepdims: bool = False,
    name: str | None = None,
) -> Instruction:
    """Reduces the last dimensions of `data`, which `axis` names. `negate` changes the results' sign.

    `dst` may have any shape with the right number of elements, so `keepdims` changes nothing.
    """
    kind = operator(op, "op", _REDUCTIONS)
    fields = {"dst": write(dst), "op": kind, "data": read(data, "data")}
    axes = axes_of(axis, data)
    if axes[0] + len(axes) != len(data.shape):
        fail(f"`axis` is {axis}, but only the last dimensions of {data.shape} can be reduced; `.permute` them there")
    shaped(dst, "dst", data.shape[0], math.prod(data.shape[1 : axes[0]]))
    if kind in BITWISE:
        integers(kind, dst=dst, data=data)
        if negate:
            fail("`negate` goes only with an arithmetic operator")
    return recorder().emit("tensor_reduce", {**fields, "axes": len(axes), "negate": bool(negate)}, name)


def _initial(value: Scalar | None, role: str, cmd: str, data: NkiTensor) -> Any:
    if value is None and cmd == "load_reduce":
        fail(f"load_reduce needs `{role}`, the accumulator's first value")
    return 0.0 if value is None else scalar(value, role, data, fp32=True)


def tensor_scalar_reduce(
    dst: NkiTensor,
    data: NkiTensor,
    op0: Operator,
    operand0: Scalar | None,
    reduce_op: Operator,
    reduce_res: NkiTensor | None = None,
    reverse0: bool = False,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.reset_reduce,
    reduce_init: Scalar | None = None,
    reduce_res_negate: bool = False,
    name: str | None = None,
) -> Instruction:
    """`dst = data op0 operand0`, with each partition's results reduced into the vector engine's accumulator.

    `reduce_res` takes the accumulator's value afterwards. `reduce_init` is its first value under `load_reduce`.
    """
    first, cmd = operator(op0, "op0", _WITH_ONE_SCALAR), command(reduce_cmd, *_ACCUMULATING)
    fields = {
        "dst": write(dst),
        "data": read(data, "data"),
        "op0": first,
        "operand0": _operand(first, operand0, "operand0", data),
        "reduce_op": operator(reduce_op, "reduce_op", CUMULATIVE | BY_MAGNITUDE),
        "reduce_res": total(reduce_res, data),
        "reverse0": bool(reverse0),
        "reduce_cmd": cmd,
        "reduce_init": _initial(reduce_init, "reduce_init", cmd, data),
        "reduce_res_negate": bool(reduce_res_negate),
    }
    alike(dst, "dst", data, "data")
    return recorder().emit("tensor_scalar_reduce", fields, name)


def tensor_scalar_cumulative(
    dst: NkiTensor,
    src: NkiTensor,
    op0: Operator,
    op1: Operator,
    imm0: Scalar,
    imm1: Scalar | None = None,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.reset_reduce,
    name: str | None = None,
) -> Instruction:
    """A running reduction: `dst[i] = (src[i] op0 imm0) op1 dst[i - 1]`.

    It starts from `op1`'s identity, from the accumulator under `reduce`, or from `imm1` under `load_reduce`.
    """
    cmd = command(reduce_cmd, *_ACCUMULATING)
    fields = {
        "dst": write(dst),
        "src": read(src, "src"),
        "op0": operator(op0, "op0", ARITHMETIC),
        "op1": operator(op1, "op1", CUMULATIVE),
        "imm0": scalar(imm0, "imm0", src, fp32=True),
        "imm1": _initial(imm1, "imm1", cmd, src),
        "reduce_cmd": cmd,
    }
    alike(dst, "dst", src, "src")
    for role, value in (("dst", dst), ("src", src)):
        if value.dtype in INTEGERS and WIDTH[value.dtype] == 4:
            fail(f"`{role}` cannot be {value.dtype}; use float32 or a narrower integer")
    return recorder().emit("tensor_scalar_cumulative", fields, name)


def tensor_tensor_scan(
    dst: NkiTensor,
    data0: NkiTensor,
    data1: NkiTensor,
    initial: Scalar,
    op0: Operator,
    op1: Operator,
    reverse0: bool = False,
    reverse1: bool = False,
    name: str | None = None,
) -> Instruction:
    """A recurrence along each partition: `dst[i] = (data0[i] op0 dst[i - 1]) op1 data1[i]`, starting from `initial`."""
    fields = {
        "dst": write(dst),
        "data0": read(data0, "data0"),
        "data1": read(data1, "data1"),
        "initial": scalar(initial, "initial", data0),
        "op0": operator(op0, "op0", ARITHMETIC),
        "op1": operator(op1, "op1", ARITHMETIC),
        "reverse0": bool(reverse0),
        "reverse1": bool(reverse1),
    }
    alike(dst, "dst", data0, "data0")
    alike(data0, "data0", data1, "data1")
    not_both_in_psum(data0, "data0", data1, "data1")
    return recorder().emit("tensor_tensor_scan", fields, name)


def reciprocal(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> Instruction:
    """`dst = 1 / data`, on the vector engine, which is slower and more exact than the activation."""
    fields = {"dst": write(dst), "data": read(data, "data")}
    alike(dst, "dst", data, "data")
    return recorder().emit("reciprocal", fields, name)


def exponential(
    dst: NkiTensor,
    src: NkiTensor,
    max_value: Scalar = 0.0,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.idle,
    reduce_init: Scalar = 0.0,
    name: str | None = None,
) -> Instruction:
    """`dst = exp(src - max_value)` on the vector engine, whose accumulator can sum the results. Needs Trn3."""
    active = recorder()
    active.need(4)
    cmd = command(reduce_cmd, "idle", *_ACCUMULATING)
    fields = {
        "dst": write(dst),
        "src": read(src, "src"),
        "max_value": scalar(max_value, "max_value", src, fp32=True),
        "reduce_res": total(reduce_res, src),
        "reduce_cmd": cmd,
        "reduce_init": _initial(reduce_init, "reduce_init", cmd, src),
    }
    alike(dst, "dst", src, "src")
    return active.emit("exponential", fields, name)


def bn_stats(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> Instruction:
    """Six statistics of each partition's 512 or fewer elements, for `bn_aggr`.

    They are the count, the mean and the count times the variance, of the even elements and then of the odd ones.
    """
    fields = {"dst": write(dst), "data": read(data, "data")}
    if width(data) > 512:
        fail(f"`data` has {width(data)} elements in a partition, and at most 512 fit; join the parts with nisa.bn_aggr")
    shaped(dst, "dst", data.shape[0], 6)
    return recorder().emit("bn_stats", fields, name)


def bn_aggr(dst: NkiTensor, data: NkiTensor, name: str | None = None) -> Instruction:
    """The mean and the variance of each partition, from the results of any number of `bn_stats` side by side."""
    fields = {"dst": write(dst), "data": read(data, "data")}
    if width(data) % 3:
        fail(f"`data` has {width(data)} elements in a partition, but must hold the triples that nisa.bn_stats writes")
    shaped(dst, "dst", data.shape[0], 2)
    return recorder().emit("bn_aggr", fields, name)


def quantize_mx(dst: NkiTensor, src: NkiTensor, dst_scale: NkiTensor, name: str | None = None) -> Instruction:
    """Quantises bf16 or fp16 to MXFP8. Needs Trn3.

    A block is four neighbouring elements in each of 8 partitions. `dst` has an x4 type and a quarter of the columns.
    `dst_scale` has as many columns as `dst`, and takes each quadrant's four scales in that quadrant's first partitions.
    """
    active = recorder()
    active.need(4)
    fields = {
        "dst": write(dst, packed=True),
        "src": read(src, "src"),
        "dst_scale": write(dst_scale, "dst_scale", anywhere=True),
    }
    in_sbuf("quantising stays within SBUF", dst=dst, src=src)
    typed(src, "src", ("bfloat16", "float16"))
    if dst.dtype not in ("float8_e4m3fn_x4", "float8_e5m2_x4"):
        fail(f"`dst` is {dst.dtype}, but the chip quantises only to float8_e4m3fn_x4 or float8_e5m2_x4")
    if width(src) % 4:
        fail(f"`src` has {width(src)} elements in a partition, but must have a multiple of 4; pad it with zeros")
    shaped(dst, "dst", src.shape[0], width(src) // 4)
    check_scale(dst_scale, "dst_scale", dst)
    return active.emit("quantize_mx", fields, name)
