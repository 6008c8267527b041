"""`tile[…] = value` and `tile += value`.

A value that the last call has just computed is not copied: that call is recorded again with the tile as its `dst`, and
the first is dropped in the end unless something else read its result. AWS's compilers give the same one instruction.
"""

from typing import Any

from .. import isa
from .._recorder import recorder
from .._storage import PSUM, SBUF
from .._tensor import NkiTensor
from .._types import INTEGERS, WIDTH
from ..isa._operands import Scalar, is_reachable, read, tensor, width
from ..isa._transfers import target
from ._apply import binary
from ._composite import divide
from ._memory import fill, in_sbuf
from ._shapes import stretched

_BY_TENSOR_ENGINE = ("nc_matmul", "nc_transpose")
# These compute in fp32 and then convert, so their result can have any type.
_CONVERTING = ("activation", "tensor_copy", "tensor_tensor", "tensor_scalar", "tensor_reduce", "reciprocal")


def _producer(dst: NkiTensor, value: NkiTensor) -> tuple[str, dict[str, Any]] | None:
    """The last call, if it made all of `value` and nothing else, and `dst` has the same form."""
    calls, storage = recorder().core.calls, value._storage
    if storage.made_by != len(calls) - 1 or storage.uses != 1 or value._place() != NkiTensor._whole(storage)._place():
        return None
    if not dst._storage.on_chip or not is_reachable(dst) or dst._dynamic:
        return None
    if (dst.shape[0], width(dst)) != (value.shape[0], width(value)):
        return None
    # A tile that was placed by hand may overlap the call's inputs unseen.
    if any(dst._storage.home.values()):
        return None
    return next(iter(calls[-1][1].items()))


def _redirect(kind: str, fields: dict[str, Any], value: NkiTensor) -> None:
    core = recorder().core
    core.superseded.append((len(core.calls) - 1, value._storage))
    core.calls.append((core.calls[-1][0], {kind: fields}))


def redirected(dst: NkiTensor, value: NkiTensor, only: str | None = None) -> bool:
    """Makes the last call write `dst` in place of `value`, if it can and is of the `only` kind."""
    producer = _producer(dst, value)
    if producer is None or only not in (None, producer[0]):
        return False
    kind, fields = producer
    converts = kind in _CONVERTING and value.dtype == "float32" and dst.dtype not in INTEGERS
    if dst.dtype != value.dtype and not converts:
        return False
    by_gpsimd = kind in ("iota", "affine_select") or fields.get("engine") == "gpsimd"
    by_gpsimd |= fields.get("op") == "power" or fields.get("op0") == "rsqrt" or value.dtype in INTEGERS
    if kind in _BY_TENSOR_ENGINE or kind.startswith("dma") or by_gpsimd:
        if dst.buffer is not value.buffer:
            return False
        if kind == "dma_transpose" and not (dst.shape == value.shape and dst.is_contiguous()):
            return False
    elif dst.buffer is PSUM and WIDTH[dst.dtype] < 4:
        return False
    recorded = target(dst) if kind.startswith("dma") else read(dst, "the tile", packed=True)
    inputs = (it for role, it in fields.items() if role != "dst" and type(it) is tuple and len(it) == len(recorded))
    in_place = kind in ("activation", "tensor_copy", "tensor_tensor", "tensor_scalar", "reciprocal")
    if any(it[0] == recorded[0] and not (in_place and it == recorded) for it in inputs):
        return False
    if kind != "nc_matmul" and fields.get("value") != 0:
        dst._storage.holds_values = True
    _redirect(kind, fields | {"dst": recorded}, value)
    return True


def assign(dst: NkiTensor, value: Scalar) -> None:
    if not hasattr(value, "shape") or getattr(value, "ndim", None) == 0:
        fill(dst, value)  # type: ignore[arg-type]
        return
    value = tensor(value, "the value")
    # `tile[i] += value` ends by assigning the view to itself.
    if dst._place() == value._place() or redirected(dst, value):
        return
    if not (dst._storage.on_chip and value._storage.on_chip):
        isa.dma_copy(dst, in_sbuf(value))
    elif dst.shape[0] == value.shape[0] and width(dst) == width(value):
        if dst.buffer is value.buffer is SBUF and not (is_reachable(dst) and is_reachable(value)):
            isa.dma_copy(dst, value)
        else:
            isa.tensor_copy(dst, value)
    else:
        isa.tensor_copy(dst, stretched(value, dst.shape))


def _accumulated(dst: NkiTensor, value: NkiTensor) -> bool:
    """Makes `psum += matmul(…)` one matmul that adds."""
    storage, producer = dst._storage, _producer(dst, value)
    if producer is None or producer[0] != "nc_matmul" or dst.buffer is not PSUM or dst.dtype != value.dtype:
        return False
    if storage.holds_values:
        return False
    core = recorder().core
    # The first matmul into a tile overwrites it, so zeros that it covers whole were never needed.
    is_zeros = storage.made_by >= 0 and storage.uses == 1 and "memset" in core.calls[storage.made_by][1]
    if is_zeros and dst.shape == storage.shape and not core.loops:
        core.superseded.append((storage.made_by, None))
    _redirect("nc_matmul", producer[1] | {"dst": read(dst, "the tile"), "accumulate": None}, value)
    return True


def update(dst: NkiTensor, op: str, value: Scalar) -> None:
    if op == "add" and isinstance(value, NkiTensor) and _accumulated(dst, value):
        return
    assign(dst, divide(dst, value, dst.dtype) if op == "divide" else binary(op, dst, value, dst.dtype))
