"""`neuronxcc.nki.isa`. Each function makes a tile of `dtype`, and passes it as `dst` to its namesake in `nki.isa`."""

from collections.abc import Callable, Sequence
from typing import Any

from .. import isa as _current
from .._errors import Refused, fail
from .._storage import PSUM, QUADRANT
from .._tensor import NkiTensor
from .._types import INTEGERS
from ..isa import (
    constants,
    dge_mode,
    engine,
    get_nc_version,
    gpsimd_engine,
    nc_version,
    oob_mode,
    reduce_cmd,
    scalar_engine,
    tensor_engine,
    unknown_engine,
    vector_engine,
)
from ..isa._operands import Engine, Operator, Scalar, engine_of, tensor, width
from ..isa._transfers import ORDERS
from ..language._apply import as_fp32, type_of
from ..language._assign import redirected
from ..language._matrices import transposed
from ..language._memory import Shape, computed, copy, in_sbuf, ndarray
from ..language._reductions import reduce
from ..language._shapes import across_partitions, common_shape, stretched
from ._masks import unmasked


def _result(instruction: Callable[..., object], shape: Shape, dtype: Any, *args: Any, **options: Any) -> NkiTensor:
    made = ndarray(shape, dtype)
    instruction(made, *args, **options)
    # A call that also feeds an accumulator, or draws random numbers, must not be recorded twice.
    has_state = instruction is _current.dropout or any(name.startswith(("reduce_", "dst_")) for name in options)
    return made if has_state else computed(made)


def _like(instruction: Callable[..., object], data: NkiTensor, dtype: Any, /, *args: Any, **options: Any) -> NkiTensor:
    return _result(instruction, tensor(data, "data").shape, dtype or data.dtype, *args, **options)


def _scalar(value: Any, data: NkiTensor) -> Any:
    """A scalar tile, which the older style takes in any float type and with one partition."""
    if not isinstance(value, NkiTensor):
        return value
    value = across_partitions(value, data.shape[0]) if value.shape[0] == 1 else value
    return value if value.dtype in INTEGERS and data.dtype in INTEGERS else as_fp32(value)


@unmasked
def nc_matmul(stationary: NkiTensor, moving: NkiTensor, **options: Any) -> NkiTensor:
    """`stationary.T @ moving`, in PSUM. `psum += nc_matmul(…)` is one instruction."""
    made = ndarray((width(tensor(stationary, "stationary")), *tensor(moving, "moving").shape[1:]), "float32", PSUM)
    _current.nc_matmul(made, in_sbuf(stationary), in_sbuf(moving), accumulate=False, **options)
    return computed(made)


@unmasked
def nc_transpose(data: NkiTensor, dtype: Any = None, engine: Engine = unknown_engine) -> NkiTensor:
    """The transpose: in SBUF from the vector engine, which takes up to (32, 32), and else in PSUM."""
    wish = engine_of(engine, "tensor", "vector")
    if wish == "vector" or (wish == "unknown" and max(tensor(data, "data").shape[0], width(data)) <= QUADRANT):
        made = _result(_current.nc_transpose, (width(data), data.shape[0]), data.dtype, data, "vector")
    else:
        made = transposed(data)
    return made if made.dtype == (dtype or data.dtype) else copy(made, dtype or data.dtype)


@unmasked
def activation(
    op: Operator, data: NkiTensor, bias: Scalar | None = None, scale: Scalar = 1.0, dtype: Any = None, **options: Any
) -> NkiTensor:
    """`op(data * scale + bias)`."""
    return _like(_current.activation, data, dtype, op, data, bias, _scalar(scale, data), **options)


@unmasked
def activation_reduce(op: Operator, data: NkiTensor, **options: Any) -> NkiTensor:
    """`activation`, with the sum of each partition's results in `reduce_res`."""
    return activation(op, data, reduce_cmd=reduce_cmd.reset_reduce, **options)


@unmasked
def tensor_copy(src: NkiTensor, dtype: Any = None, engine: Engine = unknown_engine) -> NkiTensor:
    """A copy in SBUF."""
    made = ndarray(tensor(src, "src").shape, dtype or src.dtype)
    if engine_of(engine, "vector", "scalar", "gpsimd") != "unknown" or not redirected(made, src, "tensor_copy"):
        _current.tensor_copy(made, src, engine)
    return computed(made)


@unmasked
def memset(shape: Shape, value: float, dtype: Any, engine: Engine = unknown_engine) -> NkiTensor:
    """A tile filled with a number."""
    return _result(_current.memset, shape, dtype, value, engine)


@unmasked
def tensor_tensor(
    data1: NkiTensor, data2: NkiTensor, op: Operator, dtype: Any = None, engine: Engine = unknown_engine
) -> NkiTensor:
    """`data1 op data2`. The tiles broadcast."""
    first, second = tensor(data1, "data1"), tensor(data2, "data2")
    if (first.shape[0], width(first)) != (second.shape[0], width(second)):
        shape = common_shape(first, second)
        first, second = stretched(first, shape), stretched(second, shape)
    second = in_sbuf(second) if first.buffer is PSUM else second
    return _like(_current.tensor_tensor, first, dtype or type_of(first, second), first, second, op, engine)


@unmasked
def tensor_scalar(
    data: NkiTensor,
    op0: Operator,
    operand0: Scalar,
    reverse0: bool = False,
    op1: Operator | None = None,
    operand1: Scalar | None = None,
    reverse1: bool = False,
    dtype: Any = None,
    engine: Engine = unknown_engine,
) -> NkiTensor:
    """`(data op0 operand0) op1 operand1`."""
    steps = (op0, _scalar(operand0, data), reverse0, op1, _scalar(operand1, data), reverse1)
    return _like(_current.tensor_scalar, data, dtype, data, *steps, engine)


@unmasked
def tensor_reduce(
    op: Operator,
    data: NkiTensor,
    axis: int | Sequence[int],
    dtype: Any = None,
    negate: bool = False,
    keepdims: bool = False,
) -> NkiTensor:
    """A reduction along any free dimensions."""
    return reduce(op, data, axis, dtype, keepdims, negate)


@unmasked
def tensor_partition_reduce(op: Operator, data: NkiTensor, dtype: Any = None) -> NkiTensor:
    """A reduction across the partitions."""
    return _result(_current.tensor_partition_reduce, (1, *data.shape[1:]), dtype or data.dtype, op, data)


@unmasked
def dma_transpose(src: NkiTensor, axes: Sequence[int] | None = None, dtype: Any = None, **options: Any) -> NkiTensor:
    """A copy in SBUF, with the first and the last dimension exchanged."""
    if tensor(src, "src").ndim not in ORDERS:
        fail(f"`src` is {src.shape}, but must have two to four dimensions")
    shape = [src.shape[axis] for axis in ORDERS[src.ndim]]
    return _result(_current.dma_transpose, shape, dtype or src.dtype, src, axes, **options)


@unmasked
def dma_copy(dst: NkiTensor, src: NkiTensor, **options: Any) -> None:
    """Copies between HBM and SBUF. A source in PSUM goes through SBUF."""
    _current.dma_copy(dst, in_sbuf(src), **options)


@unmasked
def nc_stream_shuffle(src: NkiTensor, dst: NkiTensor, shuffle_mask: Sequence[int], dtype: Any = None) -> None:
    """Shuffles partitions within each quadrant."""
    _current.nc_stream_shuffle(dst, src, shuffle_mask)


@unmasked
def local_gather(
    src_buffer: NkiTensor, index: NkiTensor, num_elem_per_idx: int = 1, num_valid_indices: int | None = None
) -> NkiTensor:
    """Gathers along the free dimension, with one list of indices for each 16 partitions."""
    count = num_valid_indices or 16 * width(tensor(index, "index"))
    shape = (tensor(src_buffer, "src_buffer").shape[0], count, num_elem_per_idx)
    return _result(_current.local_gather, shape, src_buffer.dtype, src_buffer, index, num_elem_per_idx, count)


def _returning(
    instruction: Callable[..., object], role: str, elements: int | None = None, default: str | None = None
) -> Callable[..., NkiTensor]:
    """The older form of an instruction whose first input is `role`, and whose result is like that or so wide."""

    def _call(*args: Any, dtype: Any = None, **options: Any) -> NkiTensor:
        data = tensor(args[0] if args else options.get(role), role)
        shape = data.shape if elements is None else (data.shape[0], elements)
        return _result(instruction, shape, dtype or default or data.dtype, *args, **options)

    return unmasked(_call)


bn_aggr = _returning(_current.bn_aggr, "data", 2)
bn_stats = _returning(_current.bn_stats, "data", 6)
dropout = _returning(_current.dropout, "data")
max8 = _returning(_current.max8, "src", 8)
nc_find_index8 = _returning(_current.nc_find_index8, "data", 8, "uint32")
nc_match_replace8 = _returning(_current.nc_match_replace8, "data")
range_select = _returning(_current.range_select, "on_true_tile")
reciprocal = _returning(_current.reciprocal, "data")
scalar_tensor_tensor = _returning(_current.scalar_tensor_tensor, "data")
tensor_scalar_reduce = _returning(_current.tensor_scalar_reduce, "data")
tensor_tensor_scan = _returning(_current.tensor_tensor_scan, "data0")

select_reduce = unmasked(_current.select_reduce)
tensor_scalar_cumulative = unmasked(_current.tensor_scalar_cumulative)
tensor_copy_predicated = unmasked(_current.tensor_copy_predicated)

_NEWER = "use that of `nki.isa`, which takes a pattern"
affine_select = Refused("neuronxcc.nki.isa.affine_select", _NEWER)
iota = Refused("neuronxcc.nki.isa.iota", _NEWER)

__all__ = [
    "activation",
    "activation_reduce",
    "affine_select",
    "bn_aggr",
    "bn_stats",
    "constants",
    "dge_mode",
    "dma_copy",
    "dma_transpose",
    "dropout",
    "engine",
    "get_nc_version",
    "gpsimd_engine",
    "iota",
    "local_gather",
    "max8",
    "memset",
    "nc_find_index8",
    "nc_match_replace8",
    "nc_matmul",
    "nc_stream_shuffle",
    "nc_transpose",
    "nc_version",
    "oob_mode",
    "range_select",
    "reciprocal",
    "reduce_cmd",
    "scalar_engine",
    "scalar_tensor_tensor",
    "select_reduce",
    "tensor_copy",
    "tensor_copy_predicated",
    "tensor_engine",
    "tensor_partition_reduce",
    "tensor_reduce",
    "tensor_scalar",
    "tensor_scalar_cumulative",
    "tensor_scalar_reduce",
    "tensor_tensor",
    "tensor_tensor_scan",
    "unknown_engine",
    "vector_engine",
]
