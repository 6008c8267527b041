"""The tensor engine's instructions."""

from collections.abc import Sequence

from .._errors import fail
from .._layout import integer
from .._recorder import Instruction, recorder
from .._storage import PARTITIONS, PSUM, PSUM_BYTES, QUADRANT, SBUF
from .._tensor import NkiTensor
from .._types import FLOATS, FP8, MX_SCALES, PACKED, WIDE_FLOATS, WIDTH
from . import constants
from ._operands import Engine, engine_of, in_sbuf, member, read, same_type, shaped, typed, width, write

Pair = Sequence[int] | None
Tiling = tuple[tuple[int, ...], tuple[int, ...]]

_ONLY_SBUF = "the tensor engine reads only SBUF"


def _tiling(position: Pair, size: Pair, rows: int, columns: int) -> Tiling | None:
    if not position and not size:
        return None
    if not position or not size or len(position) != 2 or len(size) != 2:
        fail("`tile_position` and `tile_size` come together, each as (rows, columns)")
    first, sizes = (tuple(integer(it, "a part of the tiling") for it in pair) for pair in (position, size))
    if any(count not in (32, 64, 128) for count in sizes):
        fail(f"`tile_size` is {sizes}, but each part must be 32, 64 or 128")
    if any(start % count or not 0 <= start < PARTITIONS for start, count in zip(first, sizes, strict=True)):
        fail(f"`tile_position` is {first}, but must be a multiple of `tile_size`, {sizes}, and below 128")
    if rows > sizes[0] or columns > sizes[1]:
        fail(f"`stationary` is ({rows}, {columns}), which does not fit `tile_size`, {sizes}; enlarge that")
    return first, sizes


def _check_product(dst: NkiTensor, stationary: NkiTensor, moving: NkiTensor, columns: int, streamed: int) -> None:
    if stationary._storage.buffer is not SBUF or moving._storage.buffer is not SBUF:
        in_sbuf(_ONLY_SBUF, stationary=stationary, moving=moving)
    if dst._storage.buffer is not PSUM:
        fail("`dst` is in sbuf, but the tensor engine writes only PSUM; make it with buffer=nl.psum")
    if stationary.shape[0] != moving.shape[0]:
        fail(
            f"`stationary` is {stationary.shape} and `moving` is {moving.shape}, but the sum runs over the partitions "
            "of both, which must be as many; the result is stationary.T @ moving"
        )
    if columns > PARTITIONS:
        fail(f"`stationary` has {columns} columns, and at most 128 fit; loop over tiles of 128")
    most = 512 if recorder().generation < 4 else PSUM_BYTES // max(WIDTH[dst.dtype], 2)
    if streamed > most:
        fail(f"`moving` has {streamed} columns, and at most {most} fit; loop over tiles of 512")
    shaped(dst, "dst", columns, streamed)


def _flag(accumulate: bool | None) -> bool | None:
    return None if accumulate is None else bool(accumulate)


def nc_matmul(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    is_stationary_onezero: bool = False,
    is_moving_onezero: bool = False,
    is_transpose: bool = False,
    accumulate: bool | None = None,
    tile_position: Pair = (),
    tile_size: Pair = (),
    perf_mode: constants.matmul_perf_mode | str = constants.matmul_perf_mode.none,
    name: str | None = None,
) -> Instruction:
    """`dst = stationary.T @ moving`, from SBUF into PSUM, summed in fp32 over the partitions.

    `stationary` is at most (128, 128), and `moving` (128, 512), or (128, 4096) on Trn3. `accumulate` adds to `dst` if
    true and overwrites it if false; left out, the first matmul to reach an element overwrites it and later ones add.
    The `onezero` hints promise only zeros and ones, which speeds up fp32. `is_transpose` promises that `moving` is an
    identity. `tile_position` and `tile_size` choose a part of the array. With `perf_mode="double_row"`, both inputs are
    fp8 of the shape (P, 2, N), and the sum runs over the pair too.
    """
    active = recorder()
    fields = {"dst": read(dst, "dst"), "stationary": read(stationary, "stationary"), "moving": read(moving, "moving")}
    columns, streamed = width(stationary), width(moving)
    double_row = member(perf_mode or "none", constants.matmul_perf_mode, "perf_mode") == "double_row"
    if double_row:
        active.need(3, "double_row")
        for role, value in (("stationary", stationary), ("moving", moving)):
            if value.dtype not in FP8 or value.shape[1] != 2:
                fail(
                    f"with double_row, `{role}` must be fp8 of the shape (P, 2, N), and is {value.dtype} {value.shape}"
                )
        columns, streamed = columns // 2, streamed // 2
    _check_product(dst, stationary, moving, columns, streamed)
    tiling = _tiling(tile_position, tile_size, stationary.shape[0], columns)
    if double_row and tiling and tiling[1][1] != PARTITIONS:
        fail("double_row cannot be combined with tiling of columns; make the second part of `tile_size` 128")
    if not is_transpose:
        typed(stationary, "stationary", FLOATS)
        typed(moving, "moving", FLOATS)
        if (stationary.dtype in WIDE_FLOATS) != (moving.dtype in WIDE_FLOATS):
            fail(
                f"`stationary` is {stationary.dtype} and `moving` is {moving.dtype}, but fp32 goes only with fp32; "
                "convert one of them with nisa.tensor_copy"
            )
        if dst.dtype != "float32" and (dst.dtype != "bfloat16" or active.generation < 4):
            fail(
                f"`dst` is {dst.dtype}, but a matmul writes float32, or on trn3 bfloat16; convert when you copy it out"
            )
    return active.emit(
        "nc_matmul",
        {
            **fields,
            "is_stationary_onezero": bool(is_stationary_onezero),
            "is_moving_onezero": bool(is_moving_onezero),
            "is_transpose": bool(is_transpose),
            "accumulate": _flag(accumulate),
            "tiling": tiling,
            "double_row": double_row,
        },
        name,
    )


def nc_matmul_mx(
    dst: NkiTensor,
    stationary: NkiTensor,
    moving: NkiTensor,
    stationary_scale: NkiTensor,
    moving_scale: NkiTensor,
    tile_position: Pair = None,
    tile_size: Pair = None,
    accumulate: bool | None = None,
    name: str | None = None,
) -> Instruction:
    """`nc_matmul` for MXFP8 and MXFP4. Needs Trn3.

    The inputs have x4 types, and the sum runs over the partitions and over the four values of each element. One scale
    serves one column of 8 partitions; the four scales of a quadrant lie in its first partitions, as `quantize_mx`
    leaves them, or 4, 8 or 12 partitions further on.
    """
    active = recorder()
    active.need(4)
    fields = {"dst": read(dst, "dst")}
    for role, data, scale in (("stationary", stationary, stationary_scale), ("moving", moving, moving_scale)):
        fields[role] = read(data, role, packed=True)
        if data.dtype not in PACKED:
            fail(
                f"`{role}` is {data.dtype}, but must have an x4 type; make it with nisa.quantize_mx, or take a `.view`"
            )
        fields[f"{role}_scale"] = read(scale, f"{role}_scale", anywhere=True)
        check_scale(scale, f"{role}_scale", data)
    _check_product(dst, stationary, moving, width(stationary), width(moving))
    typed(dst, "dst", ("float32", "bfloat16"))
    if width(stationary) % 2:
        fail(f"`stationary` has {width(stationary)} columns, but must have an even number; pad it")
    tiling = _tiling(tile_position, tile_size, stationary.shape[0], width(stationary))
    if tiling and tiling[1][1] != PARTITIONS:
        fail("an MX matmul has no tiling of columns; make the second part of `tile_size` 128")
    return active.emit("nc_matmul_mx", {**fields, "accumulate": _flag(accumulate), "tiling": tiling}, name)


def check_scale(scale: NkiTensor, role: str, data: NkiTensor) -> None:
    """The rules between packed data and its scales."""
    if data.shape[0] % QUADRANT:
        fail(f"MX data has {data.shape[0]} partitions here, but must have a multiple of 32; pad it with zeros")
    typed(scale, role, MX_SCALES)
    in_sbuf("scales lie in SBUF", **{role: scale})
    if width(scale) != width(data):
        fail(f"`{role}` is {scale.shape}, but must have one column for each of the {width(data)} packed ones")
    if (scale._storage.base + scale._partition) % QUADRANT not in (0, 4, 8, 12):
        fail(f"`{role}` must start 0, 4, 8 or 12 partitions into a quadrant of 32")
    needed = data.shape[0] - QUADRANT + 4
    if scale._partition + needed > scale._storage.shape[0]:
        fail(
            f"`{role}` needs {needed} partitions, since each quadrant of 32 keeps its own four scales; enlarge its tile"
        )


def nc_transpose(
    dst: NkiTensor, data: NkiTensor, engine: Engine = constants.engine.unknown, name: str | None = None
) -> Instruction:
    """Exchanges the partitions of `data` with its free elements.

    The tensor engine takes up to (128, 128) from SBUF into PSUM. The vector engine takes up to (32, 32), between any
    of the two memories.
    """
    active = recorder()
    source, wish = read(data, "data"), engine_of(engine, "tensor", "vector")
    target = read(dst, "dst")
    rows, columns = data.shape[0], width(data)
    if columns > PARTITIONS:
        fail(f"`data` is {data.shape}, and at most (128, 128) can be transposed at once; loop over tiles")
    shaped(dst, "dst", columns, rows)
    by_tensor = wish == "tensor" or (wish == "unknown" and dst.buffer is PSUM and data.buffer is SBUF)
    if by_tensor:
        in_sbuf(_ONLY_SBUF, data=data)
        if dst.buffer is not PSUM:
            fail("`dst` is in sbuf, but the tensor engine writes only PSUM; make it with buffer=nl.psum")
        dst._storage.holds_values = True
    elif max(rows, columns) > QUADRANT:
        fail(
            f"`data` is {data.shape}, and the vector engine transposes at most (32, 32); "
            "for the tensor engine, read from SBUF and make `dst` with buffer=nl.psum"
        )
    else:
        target = write(dst)
    if not (by_tensor and dst.dtype == "float32" and data.dtype in FLOATS):
        same_type(dst, "dst", data, "data")
    return active.emit("nc_transpose", {"dst": target, "data": source, "engine": wish}, name)
