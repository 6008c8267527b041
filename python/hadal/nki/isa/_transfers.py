"""Transfers, which the DMA engines carry out, and what passes between two cores."""

import math
from collections.abc import Sequence
from typing import Any

from .._errors import fail
from .._layout import integer
from .._recorder import Instruction, recorder
from .._storage import PSUM
from .._tensor import NkiTensor
from .._types import PACKED, WIDTH
from .._view import Recorded
from . import constants
from ._operands import Engine, Operator, alike, engine_of, in_sbuf, member, operator, same_type, tensor, width

DgeMode = constants.dge_mode | int | str
OobMode = constants.oob_mode | int | str

ORDERS = {2: (1, 0), 3: (2, 1, 0), 4: (3, 1, 2, 0)}


def source(value: NkiTensor, role: str) -> Recorded:
    """A side of a transfer."""
    if tensor(value, role)._storage.buffer is PSUM:
        fail(
            f"`{role}` is `{value.name}`, in PSUM, which transfers cannot reach; go through SBUF with nisa.tensor_copy"
        )
    if value._dynamic and "indirect" in value._dynamic:
        fail(f"`{role}` is from `.indirect`, which is for computations; a transfer takes `vector_offset`")
    return value._record()


def target(value: NkiTensor, role: str = "dst") -> Recorded:
    recorded = source(value, role)
    storage = value._storage
    if type(storage.home) is dict and "constant" in storage.home:
        fail(f"`{role}` is a shared constant, which cannot be written; make a tensor with nl.ndarray")
    storage.written = True
    return recorded


def _has_indices(value: NkiTensor) -> bool:
    return value._dynamic is not None and "vector" in value._dynamic


def _skips(mode: OobMode) -> bool:
    skips = member(mode, constants.oob_mode, "oob_mode") == "skip"
    recorder().skips |= skips
    return skips


def _check_sides(dst: NkiTensor, src: NkiTensor, role: str = "src") -> None:
    if dst.shape != src.shape and math.prod(dst.shape) != math.prod(src.shape):
        fail(
            f"`dst` is {dst.shape} and `{role}` is {src.shape}, but a transfer's sides must have as many elements; "
            "slice the larger one"
        )
    if dst.dtype != src.dtype:
        for side in (dst, src):
            if side.dtype in PACKED:
                fail(f"a transfer cannot convert between {src.dtype} and {dst.dtype}; take a `.view` of one side")
            if side.dtype.startswith("float8_e4m3"):
                recorder().computes_in(side.dtype)


def check_priority(priority: int | None) -> None:
    if priority is not None:
        recorder().need(4, "`priority`")
        if priority not in range(4):
            fail(f"`priority` is {priority!r}, but must be from 0 to 3")


def _mode(mode: DgeMode, priority: int | None, dst: NkiTensor, src: NkiTensor) -> str:
    check_priority(priority)
    name = member(mode, constants.dge_mode, "dge_mode")
    if name == "hwdge":
        recorder().need(3, "hwdge")
        if dst.dtype != src.dtype:
            fail(f"hwdge cannot convert {src.dtype} to {dst.dtype}; use swdge, or leave `dge_mode` out")
        if _has_indices(dst) or _has_indices(src):
            fail("hwdge takes no `vector_offset`; use swdge, or leave `dge_mode` out")
    elif name == "none" and (dst._dynamic or src._dynamic):
        fail("a dynamic address needs descriptors made on the chip; leave `dge_mode` out")
    return name


def dma_copy(
    dst: NkiTensor,
    src: NkiTensor,
    priority: int | None = None,
    oob_mode: OobMode = constants.oob_mode.error,
    dge_mode: DgeMode = constants.dge_mode.unknown,
    engine: Engine = constants.engine.unknown,
    name: str | None = None,
    *,
    dst_rmw_op: Operator | None = None,
    unique_indices: bool = True,
) -> Instruction:
    """Copies between HBM and SBUF, or within either, converting through fp32 if the types differ.

    The sides need only agree in their number of elements. One may have a `scalar_offset` or a `vector_offset`; under
    `oob_mode.skip`, an index out of bounds moves nothing. `engine`, the sync or the scalar engine, starts a transfer
    under `hwdge`. `dst_rmw_op=nl.add` is NKI 0.2's way to add to `dst`, for which there is now `dma_compute`.
    """
    if dst_rmw_op is not None:
        return dma_compute(dst, [dst, src], dst_rmw_op, None, unique_indices, oob_mode, name)
    fields = {
        "dst": target(dst),
        "src": source(src, "src"),
        "skip": _skips(oob_mode),
        "dge_mode": _mode(dge_mode, priority, dst, src),
        "engine": engine_of(engine, "sync", "scalar", "gpsimd"),
    }
    _check_sides(dst, src)
    return recorder().emit("dma_copy", fields, name)


def dma_transpose(
    dst: NkiTensor,
    src: NkiTensor,
    axes: Sequence[int] | None = None,
    priority: int | None = None,
    dge_mode: DgeMode = constants.dge_mode.unknown,
    oob_mode: OobMode = constants.oob_mode.error,
    name: str | None = None,
) -> Instruction:
    """Copies into SBUF, exchanging the first and the last dimension of `src`, which has two to four.

    With a `vector_offset` of uint32 on `src`, it first gathers the rows `indices.T.flatten()`.
    """
    active = recorder()
    active.need(3)
    fields = {
        "dst": target(dst),
        "src": source(src, "src"),
        "skip": _skips(oob_mode),
        "dge_mode": _mode(dge_mode, priority, dst, src),
    }
    in_sbuf("a transposing transfer writes only SBUF", dst=dst)
    same_type(dst, "dst", src, "src")
    order = ORDERS.get(len(src.shape))
    if order is None or (axes is not None and tuple(axes) != order):
        fail(f"`src` is {src.shape} and `axes` {axes}, but the orders are (1, 0), (2, 1, 0) and (3, 1, 2, 0)")
    wanted = tuple(src.shape[axis] for axis in order)
    if dst.shape != wanted:
        fail(f"`dst` is {dst.shape}, but the transpose of {src.shape} is {wanted}")
    if (fields["dge_mode"] == "hwdge" or _has_indices(src)) and WIDTH[src.dtype] != 2:
        fail(f"with hwdge or indices it takes only types of 2 bytes, and not {src.dtype}; use nisa.nc_transpose")
    return active.emit("dma_transpose", fields, name)


def dma_compute(
    dst: NkiTensor,
    srcs: Sequence[NkiTensor],
    reduce_op: Operator,
    scales: Sequence[float] | None = None,
    unique_indices: bool = True,
    oob_mode: OobMode = constants.oob_mode.error,
    name: str | None = None,
) -> Instruction:
    """`dst = sum(srcs)`, of up to 16 sources, added in fp32 by the DMA engines.

    With a `vector_offset` there are two sources, of which one is `dst`: rows are gathered or scattered, and added.
    """
    operator(reduce_op, "reduce_op", ("add",))
    if not isinstance(srcs, list | tuple) or not 1 <= len(srcs) <= 16:
        fail("`srcs` must be a list of 1 to 16 tensors; add more in several calls")
    if scales is not None and any(scale != 1 for scale in scales):
        fail("every scale must be 1; scale the tiles first with nisa.tensor_scalar")
    fields = {"dst": target(dst), "srcs": [source(src, "srcs") for src in srcs], "skip": _skips(oob_mode)}
    for src in srcs:
        _check_sides(dst, src, "srcs")
    if any(map(_has_indices, (dst, *srcs))):
        if len(srcs) != 2 or not any(src._place() == dst._place() for src in srcs):
            fail("with a `vector_offset` there must be two sources, of which one is `dst` itself")
        if not unique_indices:
            fail("indices that repeat cannot be added; make them unique, and leave `unique_indices` true")
    return recorder().emit("dma_compute", fields, name)


def sendrecv(
    src: NkiTensor,
    dst: NkiTensor,
    send_to_rank: int,
    recv_from_rank: int,
    pipe_id: int,
    dma_engine: constants.dma_engine | int | str = constants.dma_engine.dma,
    name: str | None = None,
    *,
    use_gpsimd_dma: bool = False,
) -> Instruction:
    """Sends `src` to the other core's `dst`, and receives its `src` in this one's. Needs Trn2.

    Both are equal tiles in SBUF. The two cores' calls pair up in order within a `pipe_id`.
    """
    active = recorder()
    active.need(3)
    fields: dict[str, Any] = {"src": source(src, "src"), "dst": target(dst)}
    in_sbuf("the cores exchange only tiles in SBUF", src=src, dst=dst)
    alike(dst, "dst", src, "src")
    same_type(dst, "dst", src, "src")
    if (use_gpsimd_dma or member(dma_engine, constants.dma_engine, "dma_engine") == "gpsimd_dma") and width(src) > 256:
        fail(f"gpsimd_dma moves at most 256 elements of a partition, and not {width(src)}; leave `dma_engine` out")
    peer, cores = integer(send_to_rank, "`send_to_rank`"), active.grid or 1
    if peer != integer(recv_from_rank, "`recv_from_rank`") or not 0 <= peer < cores:
        fail(
            f"it sends to core {peer} and receives from core {recv_from_rank}, but the kernel runs on {cores}; "
            "call it as kernel[2](…), and name the other core in both"
        )
    if peer == active.core.number:
        return dma_copy(dst, src, name=name)
    fields["pipe_id"] = integer(pipe_id, "`pipe_id`")
    made = active.emit("sendrecv", fields, name)
    active.meet(f"sendrecv of ({src.shape[0]}, {width(src)}) {src.dtype} in pipe {pipe_id}")
    return made


def core_barrier(
    data: NkiTensor, cores: Sequence[int], engine: Engine = constants.engine.gpsimd, name: str | None = None
) -> Instruction:
    """Orders both cores' earlier accesses to `data` before their later ones. `cores` is `(0, 1)`. Needs Trn2."""
    active = recorder()
    active.need(3)
    engine_of(engine, "tensor", "vector", "scalar", "gpsimd", "sync")
    if active.grid != 2 or not isinstance(cores, tuple | list | range) or sorted(cores) != [0, 1]:
        fail("a barrier is between cores (0, 1) of a kernel that is called as kernel[2](…)")
    made = active.emit("core_barrier", {"data": source(data, "data")}, name)
    active.meet("core_barrier")
    return made
