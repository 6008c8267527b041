"""The scalar engine's instructions."""

from typing import Any

from .._errors import fail
from .._recorder import Instruction, recorder
from .._tensor import NkiTensor
from . import constants
from ._operands import BY_MAGNITUDE, Operator, ReduceCmd, Scalar, alike, command, operator, read, scalar, total, write

FUNCTIONS = frozenset(
    (
        *("copy", "square", "sigmoid", "relu", "prelu", "gelu", "gelu_dx", "gelu_apprx_tanh", "gelu_apprx_sigmoid"),
        *("gelu_apprx_sigmoid_dx", "silu", "silu_dx", "tanh", "softplus", "mish", "erf", "erf_dx", "exp", "log"),
        *("sin", "arctan", "sqrt", "rsqrt", "reciprocal", "sign", "abs"),
    )
)
_COMMANDS = ("idle", "reset", "reduce", "reset_reduce")


def _common(
    dst: NkiTensor, op: Operator, data: NkiTensor, reduce_res: NkiTensor | None, reduce_cmd: ReduceCmd
) -> dict[str, Any]:
    fields = {
        "dst": write(dst),
        "op": operator(op, "op", FUNCTIONS),
        "data": read(data, "data"),
        "reduce_res": total(reduce_res, data),
        "reduce_cmd": command(reduce_cmd, *_COMMANDS),
    }
    alike(dst, "dst", data, "data")
    return fields


def activation(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    bias: Scalar | None = None,
    scale: Scalar = 1.0,
    reduce_op: Operator | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.idle,
    name: str | None = None,
) -> Instruction:
    """`dst = op(data * scale + bias)`, where `op` is a function such as `nl.exp` or `nl.gelu`.

    `scale` and `bias` are numbers or (P, 1) tiles. `reduce_cmd` can add each partition's results to the engine's
    accumulator, and `reduce_res` takes the accumulator's value afterwards. `reduce_op` can only be `nl.add`.
    """
    active = recorder()
    fields = _common(dst, op, data, reduce_res, reduce_cmd)
    if reduce_op is not None:
        operator(reduce_op, "reduce_op", ("add",))
    if bias is not None and not isinstance(bias, NkiTensor) and active.generation < 3:
        fail("on trn1 `bias` must be a (P, 1) tile; fill one with nisa.memset")
    fields["bias"] = None if bias is None else scalar(bias, "bias", data)
    fields["scale"] = 1.0 if scale is None else scalar(scale, "scale", data, fp32=True)
    return active.emit("activation", fields, name)


def activation_reduce(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    reduce_op: Operator,
    reduce_res: NkiTensor | None,
    bias: Scalar | None = None,
    scale: Scalar = 1.0,
    name: str | None = None,
) -> Instruction:
    """`activation`, with the sum of each partition's results in `reduce_res`."""
    return activation(dst, op, data, bias, scale, reduce_op, reduce_res, constants.reduce_cmd.reset_reduce, name)


def activate2(
    dst: NkiTensor,
    op: Operator,
    data: NkiTensor,
    imm0: Scalar,
    imm1: Scalar,
    op0: Operator,
    op1: Operator,
    relu_param: Scalar = 0.0,
    reverse0: bool = False,
    reverse1: bool = False,
    reduce_op: Operator | None = None,
    reduce_res: NkiTensor | None = None,
    reduce_cmd: ReduceCmd = constants.reduce_cmd.idle,
    name: str | None = None,
) -> Instruction:
    """`dst = op((data op0 imm0) op1 imm1)`. Needs Trn3.

    `op0` multiplies, adds, subtracts or is `nl.bypass`; only after a multiplication may `op1` add or subtract. A
    `reverse` flag exchanges its operator's sides. `relu_param` is the slope of `nl.prelu` below zero. The accumulator
    works as in `activation`, and can take a maximum or a minimum too.
    """
    active = recorder()
    active.need(4)
    fields = _common(dst, op, data, reduce_res, reduce_cmd)
    first = operator(op0 or "bypass", "op0", ("multiply", "add", "subtract", "bypass"))
    second = operator(op1 or "bypass", "op1", ("add", "subtract", "bypass") if first == "multiply" else ("bypass",))
    if (reverse0 and first == "bypass") or (reverse1 and second == "bypass"):
        fail("nl.bypass has no sides to exchange; leave out its `reverse` flag")
    if reduce_op is None and fields["reduce_cmd"] != "idle":
        fail("`reduce_cmd` needs a `reduce_op`, such as nl.add")
    reductions = BY_MAGNITUDE | {"add", "maximum", "minimum"}
    fields |= {
        "imm0": scalar(0.0 if imm0 is None else imm0, "imm0", data),
        "imm1": scalar(0.0 if imm1 is None else imm1, "imm1", data),
        "op0": first,
        "op1": second,
        "relu_param": scalar(relu_param, "relu_param", data),
        "reverse0": bool(reverse0),
        "reverse1": bool(reverse1),
        "reduce_op": None if reduce_op is None else operator(reduce_op, "reduce_op", reductions),
    }
    return active.emit("activate2", fields, name)
