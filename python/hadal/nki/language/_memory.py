"""Making tiles and tensors, and moving them between HBM and SBUF."""

import itertools
import math
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .. import isa
from .._errors import fail
from .._layout import integer, sizes
from .._recorder import recorder
from .._storage import PARTITIONS, PRIVATE_HBM, PSUM, PSUM_BYTES, SBUF, SHARED_HBM, MemoryRegion, usable_sbuf
from .._tensor import NkiTensor
from .._types import WIDTH, nki_type
from ..isa._operands import is_reachable, tensor

Shape = Sequence[int] | int
Buffer = MemoryRegion | str

_REGIONS = {**MemoryRegion.__members__, "hbm": PRIVATE_HBM}
_AUTOMATIC = {"sbuf": {"sbuf": None}, "psum": {"psum": None}, "private_hbm": "private", "shared_hbm": "shared"}


def _region(buffer: Any) -> MemoryRegion:
    if type(buffer) is MemoryRegion:
        return buffer
    if not isinstance(buffer, str) or buffer not in _REGIONS:
        fail(f"`buffer` is {buffer!r}, but must be nl.sbuf, nl.psum, nl.shared_hbm or nl.private_hbm")
    return _REGIONS[buffer]


def is_sbuf(buffer: Buffer) -> bool:
    """Whether a buffer is SBUF."""
    return _region(buffer) is SBUF


def is_psum(buffer: Buffer) -> bool:
    """Whether a buffer is PSUM."""
    return _region(buffer) is PSUM


def is_on_chip(buffer: Buffer) -> bool:
    """Whether a buffer is SBUF or PSUM."""
    return is_sbuf(buffer) or is_psum(buffer)


def is_hbm(buffer: Buffer) -> bool:
    """Whether a buffer is HBM, shared or private."""
    return not is_on_chip(buffer)


def ndarray(
    shape: Shape, dtype: Any, buffer: Buffer | None = SBUF, name: str | None = "", address: Sequence[int] | None = None
) -> NkiTensor:
    """A new tile or tensor, which holds nothing yet. It lives for as long as it is used.

    On chip, the first dimension counts partitions, at most 128. `address`, a partition and a byte within it, places the
    tile by hand; such tiles may overlap.
    """
    active = recorder()
    dims, kind, region = sizes(shape) or (1,), nki_type(dtype), SBUF if buffer is None else _region(buffer)
    home: Any = _AUTOMATIC[region._name_]
    partition = start = 0
    if region is SBUF or region is PSUM:
        if len(dims) == 1:
            dims += (1,)
        if address is not None:
            if not isinstance(address, tuple | list) or len(address) != 2 or min(address) < 0:
                fail(f"`address` is {address!r}, but must be a partition and a byte within it")
            partition, start = (integer(part, "a part of `address`") for part in address)
            if start % WIDTH[kind]:
                fail(f"byte {start} is no multiple of the {WIDTH[kind]} bytes of {kind}; align `address`")
            home = {region._name_: (partition, start)}
        if partition + dims[0] > PARTITIONS:
            fail(
                f"a tile of {dims} needs {partition + dims[0]} partitions, and there are 128; "
                "loop over tiles of at most 128 rows"
            )
        needed = start + math.prod(dims[1:]) * WIDTH[kind]
        room = PSUM_BYTES if region is PSUM else usable_sbuf(active.generation)
        if needed > room:
            fail(
                f"a tile of {kind} {dims} needs {needed:,} bytes of each partition, and {region.name} has {room:,}; "
                "loop over narrower tiles"
            )
    elif address is not None:
        fail("only a tile in SBUF or PSUM takes an `address`; leave it out")
    storage = active.allocate(name or "", kind, dims, region, home)
    storage.base = partition
    return NkiTensor._whole(storage)


def computed(result: NkiTensor) -> NkiTensor:
    """Marks a new tile as filled by the last call alone, so that assigning it can redirect that call."""
    result._storage.made_by = len(recorder().core.calls) - 1
    return result


def fill(dst: NkiTensor, value: float) -> None:
    if dst._storage.on_chip:
        if dst.buffer is PSUM or is_reachable(dst):
            isa.memset(dst, value)
        else:
            isa.dma_copy(dst, full(dst.shape, value, dst.dtype))
        return
    matrix = dst.reshape((-1, dst.shape[-1])) if dst.is_contiguous() or dst.ndim == 1 else dst
    *outer, rows, columns = matrix.shape
    tile = full((min(rows, PARTITIONS), min(columns, 2048)), value, dst.dtype)
    high, wide = tile.shape
    for *index, row, column in itertools.product(*map(range, outer), range(0, rows, high), range(0, columns, wide)):
        part = matrix[(*index, slice(row, min(row + high, rows)), slice(column, min(column + wide, columns)))]
        isa.dma_copy(part, tile[: part.shape[0], : part.shape[1]])


def full(shape: Shape, fill_value: float, dtype: Any, buffer: Buffer | None = SBUF, name: str = "") -> NkiTensor:
    """A new tile or tensor, filled with a number."""
    made = ndarray(shape, dtype, buffer, name)
    fill(made, fill_value)
    return computed(made) if made._storage.on_chip else made


def zeros(shape: Shape, dtype: Any, buffer: Buffer | None = SBUF, name: str = "") -> NkiTensor:
    """A new tile or tensor of zeros."""
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Shape, dtype: Any, buffer: Buffer | None = SBUF, name: str = "") -> NkiTensor:
    """A new tile or tensor of ones."""
    return full(shape, 1, dtype, buffer, name)


def empty_like(x: NkiTensor, dtype: Any = None, buffer: Buffer | None = None, name: str = "") -> NkiTensor:
    """A new tile or tensor with the shape of `x`, and its type and buffer unless others are given."""
    return ndarray(tensor(x, "x").shape, dtype or x.dtype, buffer or x.buffer, name)


def zeros_like(x: NkiTensor, dtype: Any = None, buffer: Buffer | None = None, name: str = "") -> NkiTensor:
    """`empty_like`, filled with zeros."""
    return zeros(tensor(x, "x").shape, dtype or x.dtype, buffer or x.buffer, name)


def rand(shape: Shape, dtype: Any, buffer: Buffer | None = SBUF, name: str = "") -> NkiTensor:
    """A new tile of numbers drawn evenly from 0 up to 1."""
    bits, made = ndarray(shape, "uint32"), ndarray(shape, dtype, buffer, name)
    # No more bits than the type holds, so that rounding cannot reach 1.
    kept = {"float32": 24, "tfloat32": 11, "float16": 11, "bfloat16": 8}.get(made.dtype, 3)
    isa.rng(bits)
    isa.tensor_scalar(bits, bits, "right_shift", 32 - kept)
    drawn = made if made._storage.on_chip else ndarray(shape, dtype)
    isa.tensor_scalar(drawn, bits, "multiply", 2.0**-kept)
    if drawn is not made:
        isa.dma_copy(made, drawn)
    return made


def random_seed(seed: NkiTensor | int) -> None:
    """Seeds `rand` and `dropout`, from an integer or a (1, 1) tile of 32 bits."""
    isa.set_rng_seed(seed if isinstance(seed, NkiTensor) else full((1, 1), seed, "uint32"))


def shared_constant(constant: ArrayLike | str | os.PathLike[str]) -> NkiTensor:
    """A tensor in HBM that holds an array, or the contents of a `.npy` file. It becomes a part of the program."""
    active = recorder()
    try:
        array = np.load(constant) if isinstance(constant, str | os.PathLike) else np.asarray(constant)
    except (OSError, ValueError) as why:
        fail(f"the constant cannot be read: {why}")
    array = array.astype(array.dtype.newbyteorder("="), copy=False) if not array.dtype.isnative else array
    kind, shape, data = key = nki_type(array.dtype), sizes(array.shape) or (1,), array.tobytes()
    if key not in active.constants:
        name, line = active.name_here(), active.here()
        active.constants[key] = active.add(name, line, kind, shape, SHARED_HBM, {"constant": data})
    return NkiTensor._whole(active.constants[key])


def shared_identity_matrix(n: int, dtype: Any = "uint8", dst: NkiTensor | None = None) -> NkiTensor:
    """An (n, n) identity matrix in SBUF, or in `dst`. Calls with the same size and type share one tile."""
    core, key = recorder().core, (integer(n, "`n`"), nki_type(dtype))
    made: NkiTensor | None = core.identities.get(key) if dst is None else dst
    if made is None or dst is not None:
        made = dst if dst is not None else ndarray((n, n), dtype)
        isa.memset(made, 1)
        isa.affine_select(made, [[1, n]], -1, made, 0)
        # A loop may run no round at all.
        if dst is None and not core.loops:
            core.identities[key] = made
    return made


def _in_hbm(value: NkiTensor, role: str) -> None:
    if tensor(value, role)._storage.on_chip:
        fail(f"`{role}` is in {value.buffer.name}, but must be in HBM; between tiles, use nl.copy or nisa.tensor_copy")


def load(src: NkiTensor, dtype: Any = None) -> NkiTensor:
    """A new tile in SBUF with the values of a tensor in HBM, whose first dimension becomes the partitions."""
    _in_hbm(src, "src")
    made = ndarray(src.shape, dtype or src.dtype)
    isa.dma_copy(made, src)
    return computed(made)


def store(dst: NkiTensor, value: NkiTensor | float) -> None:
    """Copies a tile in SBUF to a tensor in HBM, or fills that with a number."""
    _in_hbm(dst, "dst")
    if isinstance(value, int | float):
        fill(dst, value)
    else:
        isa.dma_copy(dst, in_sbuf(value) if recorder().legacy else value)


def copy(x: NkiTensor, dtype: Any = None) -> NkiTensor:
    """A new tile in SBUF with the values of `x`. As an activation's `op`, it changes nothing."""
    made = ndarray(tensor(x, "x").shape, dtype or x.dtype)
    isa.tensor_copy(made, x)
    return computed(made)


def in_sbuf(x: NkiTensor) -> NkiTensor:
    return copy(x) if tensor(x, "x")._storage.buffer is PSUM else x
