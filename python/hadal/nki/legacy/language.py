"""`neuronxcc.nki.language`: all of `nki.language`, with `par_dim` and looser shapes."""

import builtins
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import language as _current
from .._errors import fail
from .._layout import integer
from .._recorder import recorder
from .._tensor import NkiTensor
from .._types import FLOATS, LOOSE, nki_type, numpy_type
from ..language import *  # noqa: F403
from ._masks import unmasked

globals().update({name: unmasked(it) for name, it in vars(_current).items() if inspect.isfunction(it)})
globals().update({name: it for name, it in LOOSE.items() if name != "bool"})

fp32 = np.finfo(np.float32)
"""The limits of float32, such as `fp32.min`."""


class par_dim(int):
    """Marks the dimension of the partitions in a shape. Those before it make an array of separate tiles."""


class TileArray:
    """Tiles that are made as they are first used, so that each lives no longer than it must."""

    def __init__(self, shape: tuple[int, ...], blocks: int, dtype: str, make: Callable[[], NkiTensor]) -> None:
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)
        self._blocks, self._make = blocks, make
        self._tiles: dict[tuple[int, ...], NkiTensor] = {}
        self._chosen: tuple[int, ...] = ()

    def __getitem__(self, key: Any) -> "NkiTensor | TileArray":
        items = key if isinstance(key, tuple) else (key,)
        chosen = self._chosen
        for item, size in zip(items[: self._blocks], self.shape, strict=False):
            if not isinstance(item, int | np.integer) or not -size <= item < size:
                fail(f"before `par_dim`, an index chooses one tile, so it must be an integer below {size}, not {item}")
            chosen += (int(item) % size,)
        if len(items) < self._blocks:
            rest = TileArray(self.shape[len(items) :], self._blocks - len(items), self.dtype, self._make)
            rest._tiles, rest._chosen = self._tiles, chosen
            return rest
        if chosen not in self._tiles:
            self._tiles[chosen] = self._make()
        return self._tiles[chosen][items[self._blocks :]]

    def __setitem__(self, key: Any, value: Any) -> None:
        self[key][...] = value


def _made(make: Callable[..., NkiTensor], shape: Any, dtype: Any, buffer: Any, name: str) -> Any:
    given = shape if isinstance(shape, Sequence) else (shape,)
    dims = tuple(int(it) if isinstance(it, float) and it.is_integer() else integer(it, "a dimension") for it in given)
    blocks = builtins.max((dim for dim, it in enumerate(given) if isinstance(it, par_dim)), default=0)
    # PSUM sums in fp32, whatever type a tile there claims.
    if buffer is not None and _current.is_psum(buffer) and nki_type(dtype) in FLOATS:
        dtype = "float32"
    if not blocks or (buffer is not None and _current.is_hbm(buffer)):
        return make(dims, dtype, buffer, name)
    name = name or recorder().name_here()
    return TileArray(dims, blocks, nki_type(dtype), lambda: make(dims[blocks:], dtype, buffer, name))


def ndarray(shape: Any, dtype: Any, buffer: Any = None, name: str = "", **options: Any) -> Any:  # type: ignore[no-redef]
    """A new tile, array of tiles or tensor, which holds nothing yet."""
    return _made(_current.ndarray, shape, dtype, buffer, name)


def full(shape: Any, fill_value: float, dtype: Any, buffer: Any = None, name: str = "", **options: Any) -> Any:  # type: ignore[no-redef]
    """`ndarray`, filled with a number."""
    return _made(lambda dims, *rest: _current.full(dims, fill_value, *rest), shape, dtype, buffer, name)


def zeros(shape: Any, dtype: Any, buffer: Any = None, name: str = "", **options: Any) -> Any:  # type: ignore[no-redef]
    """`ndarray`, filled with zeros."""
    return full(shape, 0, dtype, buffer, name)


def ones(shape: Any, dtype: Any, buffer: Any = None, name: str = "", **options: Any) -> Any:  # type: ignore[no-redef]
    """`ndarray`, filled with ones."""
    return full(shape, 1, dtype, buffer, name)


def rand(shape: Any, dtype: Any = "float32", buffer: Any = None, name: str = "") -> Any:  # type: ignore[no-redef]
    """`ndarray`, filled with numbers drawn evenly from 0 up to 1."""
    return _made(_current.rand, shape, dtype, buffer, name)


def static_cast(array: Any, dtype: Any) -> Any:
    """An array of the host, converted to a type of NKI."""
    return np.asarray(array).astype(numpy_type(nki_type(dtype)))


def shared_constant(constant: Any, dtype: Any = None) -> NkiTensor:  # type: ignore[no-redef]
    """A tensor in HBM that holds an array."""
    return _current.shared_constant(constant if dtype is None else static_cast(constant, dtype))
