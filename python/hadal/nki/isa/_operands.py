"""The rules that instructions share. Each function checks an operand and gives its form in the record."""

import math
import numbers
from collections.abc import Callable, Collection
from enum import Enum
from typing import Any

import numpy as np

from .._errors import fail
from .._recorder import Instruction, recorder
from .._storage import PSUM, SBUF
from .._tensor import NkiTensor
from .._types import INTEGERS, PACKED, WIDTH
from .._view import Recorded
from . import constants

Operator = Callable[..., Any] | str
Scalar = float | NkiTensor
Engine = constants.engine | int | str
ReduceCmd = constants.reduce_cmd | int | str

BITWISE = frozenset(("invert", "bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"))
COMPARISONS = frozenset(("equal", "not_equal", "greater_equal", "greater", "less_equal", "less"))
LOGICAL = frozenset(("logical_and", "logical_or", "logical_xor"))
CUMULATIVE = frozenset(("add", "subtract", "multiply", "maximum", "minimum"))
BY_MAGNITUDE = frozenset(("abs_max", "abs_min"))
ARITHMETIC = CUMULATIVE | COMPARISONS | LOGICAL | BY_MAGNITUDE | {"bypass"}
UNARY = frozenset(("invert", "abs", "square", "relu", "rsqrt", "bypass"))

# Reductions, NumPy's functions and older names, where they stand for an operator.
_SYNONYMS = {
    **{"max": "maximum", "amax": "maximum", "min": "minimum", "amin": "minimum", "sum": "add", "prod": "multiply"},
    **{"mean": "average", "absolute": "abs", "bitwise_not": "invert", "identity": "copy", "expit": "sigmoid"},
}
_INSTEAD = {
    "divide": "the chip cannot divide; multiply by nisa.reciprocal of the divisor",
    "mod": "the chip has no remainder; use the function nl.mod",
    "fmod": "the chip has no remainder; use the function nl.fmod",
}
_E4M3 = frozenset(("float8_e4m3", "float8_e4m3fn", "float8_e4m3fn_x4"))
_MOST_FROM = {0: 128, 32: 32, 64: 64, 96: 32}


def operator(op: Any, role: str, allowed: Collection[str]) -> str:
    name: str = op if isinstance(op, str) else getattr(op, "__name__", None) or repr(op)
    if name not in allowed:
        name = _SYNONYMS.get(name, name)
        if name not in allowed:
            choices = ", ".join(f"nl.{it}" for it in sorted(allowed))
            fail(f"`{role}` cannot be {name}: " + _INSTEAD.get(name, f"use one of {choices}"))
    if name in BY_MAGNITUDE:
        recorder().need(4, f"nl.{name}")
    return name


def member(value: Any, kind: type[Enum], role: str, allowed: Collection[str] = ()) -> str:
    """The name of an enum's member, which may be given by its name or its value."""
    name: str | None
    if type(value) is kind:
        name = value._name_
    else:
        name = next((it.name for it in kind if isinstance(value, int | str) and value in (it.name, it.value)), None)
    if name is None or (allowed and name not in allowed):
        choices = ", ".join(f"nisa.{kind.__name__}.{it}" for it in allowed or kind.__members__)
        fail(f"`{role}` cannot be {name or repr(value)} here; use one of {choices}")
    return name


def engine_of(value: Any, *allowed: str) -> str:
    if value is constants.unknown_engine or value is None:
        return "unknown"
    return member(value, constants.engine, "engine", ("unknown", *allowed))


def command(value: Any, *allowed: str) -> str:
    return member(value, constants.reduce_cmd, "reduce_cmd", allowed)


def number(value: Any, role: str) -> float:
    if type(value) is float:
        return value
    if not isinstance(value, int | np.generic | numbers.Real):
        fail(f"`{role}` is {value!r}, but must be a number that is known while the kernel is built")
    return float(value)


def tensor(value: Any, role: str) -> NkiTensor:
    if isinstance(value, NkiTensor):
        return value
    if isinstance(value, Instruction):
        fail(f"`{role}` is what a `nisa` call returned, which is no tile; pass the tile that was that call's `dst`")
    if hasattr(value, "__dlpack__") or isinstance(value, np.ndarray):
        fail(f"`{role}` is an array of the host; pass it to the kernel as an argument, or use nl.shared_constant")
    fail(f"`{role}` is {value!r}, but must be a tile or a tensor; make one with nl.ndarray")


def is_reachable(value: NkiTensor) -> bool:
    """Whether an engine can work on a tile's partitions."""
    first, count = value._storage.base + value._partition, value.shape[0]
    return count <= _MOST_FROM.get(first, 0) and (count == 1 or value._steps[0] == 1)


def read(value: NkiTensor, role: str, packed: bool = False, anywhere: bool = False) -> Recorded:
    """An operand of a computation. `packed` allows the x4 types, and `anywhere` any first partition."""
    if type(value) is not NkiTensor:
        tensor(value, role)
    storage = value._storage
    if not storage.on_chip:
        fail(f"`{role}` is `{storage.name}`, in HBM, which only transfers reach; move it with nisa.dma_copy")
    first = storage.base + value._partition
    if first and not anywhere and value.shape[0] > _MOST_FROM.get(first, 0):
        fail(
            f"`{role}` has {value.shape[0]} partitions from partition {first}, but an engine starts at 0, at 64 for up "
            "to 64 partitions, or at 32 or 96 for up to 32; move the data with nisa.dma_copy"
        )
    if value._steps[0] != 1 and value.shape[0] > 1:
        fail(f"`{role}` steps over partitions by {value._steps[0]}, and only nisa.dma_copy can; use neighbouring ones")
    if value.dtype in _E4M3:
        recorder().computes_in(value.dtype)
    if value.dtype in PACKED and not packed:
        fail(f"`{role}` is {value.dtype}, which only MX instructions compute in; take a `.view` of it in another type")
    return value._record()


def write(value: NkiTensor, role: str = "dst", packed: bool = False, anywhere: bool = False) -> Recorded:
    """A result of any engine but the tensor engine."""
    recorded = read(value, role, packed, anywhere)
    storage = value._storage
    storage.holds_values = True
    if storage.buffer is PSUM and WIDTH[value.dtype] < 4 and recorder().generation < 4:
        fail(
            f"before trn3 only the tensor engine writes {value.dtype} to PSUM; make `{role}` float32, or put it in SBUF"
        )
    return recorded


def width(value: NkiTensor) -> int:
    """The elements of one partition."""
    shape = value.shape
    return shape[1] if len(shape) == 2 else math.prod(shape[1:])


def alike(first: NkiTensor, first_role: str, second: NkiTensor, second_role: str) -> None:
    if first.shape != second.shape and (first.shape[0] != second.shape[0] or width(first) != width(second)):
        fail(
            f"`{first_role}` is {first.shape} and `{second_role}` is {second.shape}, but they must agree in partitions "
            "and in elements per partition; slice one of them, or repeat it with `.broadcast`"
        )


def shaped(value: NkiTensor, role: str, partitions: int, elements: int) -> None:
    if value.shape[0] != partitions or width(value) != elements:
        fail(f"`{role}` is {value.shape}, but must be ({partitions}, {elements})")


def typed(value: NkiTensor, role: str, allowed: Collection[str]) -> None:
    if value.dtype not in allowed:
        fail(f"`{role}` is {value.dtype}, but must be {' or '.join(sorted(allowed))}; convert it with nisa.tensor_copy")


def same_type(first: NkiTensor, first_role: str, second: NkiTensor, second_role: str) -> None:
    if first.dtype != second.dtype:
        fail(
            f"`{first_role}` is {first.dtype} and `{second_role}` is {second.dtype}, but they must have one type; "
            "convert in a nisa.tensor_copy of its own"
        )


def integers(op: str, **tiles: NkiTensor) -> None:
    for role, value in tiles.items():
        if value.dtype not in INTEGERS:
            fail(f"nl.{op} works on integers, and `{role}` is {value.dtype}; take its bits with `.view`")


def in_sbuf(why: str, **tiles: NkiTensor) -> None:
    for role, value in tiles.items():
        if value._storage.buffer is not SBUF:
            fail(f"`{role}` is in {value.buffer.name}, but {why}; use a tile in SBUF, and nisa.tensor_copy")


def for_gpsimd(**tiles: NkiTensor) -> None:
    in_sbuf("the GpSimd engine reaches only SBUF", **tiles)


def not_both_in_psum(first: NkiTensor, first_role: str, second: NkiTensor, second_role: str) -> None:
    if first._storage.buffer is PSUM and second._storage.buffer is PSUM:
        fail(f"`{first_role}` and `{second_role}` cannot both be in PSUM; move one to SBUF with nisa.tensor_copy")


def scalar(value: Any, role: str, data: NkiTensor, fp32: bool = False) -> Recorded | float:
    """A number, or a tile with one value for each partition of `data`."""
    if not isinstance(value, NkiTensor):
        return number(value, role)
    recorded = read(value, role)
    if value.shape[0] != data.shape[0] or width(value) != 1:
        fail(
            f"`{role}` is {value.shape}, but must be a number or a ({data.shape[0]}, 1) tile; "
            "for one value for each element, use nisa.tensor_tensor"
        )
    if fp32 and value.dtype != "float32":
        typed(value, role, ("float32",))
    return recorded


def total(value: NkiTensor | None, data: NkiTensor) -> Recorded | None:
    """The tile that takes an accumulator's value, if there is one."""
    if value is None:
        return None
    recorded = write(value, "reduce_res")
    shaped(value, "reduce_res", data.shape[0], 1)
    return recorded
