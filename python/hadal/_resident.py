"""Tensors that stay loaded between calls."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack
from ._errors import InputError

# The machine's transfers read whole cache lines.
ALIGNMENT = 64


class Resident:
    """A copy of an array in the device's memory, such as a weight or a cache. Pass it wherever an array can go.

    A call reads it where it lies. Only a kernel that writes it can change it, and `numpy` gives what it holds.
    """

    __slots__ = ("_array",)

    def __init__(self, array: Any) -> None:
        if _dlpack.is_foreign(array):
            array = _dlpack.view("array", array.resolve_neg() if hasattr(array, "resolve_neg") else array)
        source = np.asarray(array)
        if source.dtype.kind not in "biufV" or source.dtype.hasobject:
            raise InputError(f"a resident tensor holds numbers, and not {source.dtype}")
        memory = np.empty(source.nbytes + ALIGNMENT, np.uint8)
        copy = np.ndarray(source.shape, source.dtype.newbyteorder("="), memory, -memory.ctypes.data % ALIGNMENT)
        copy[...] = source
        memory.flags.writeable = False
        self._hold(copy)

    def _hold(self, array: NDArray[Any]) -> None:
        """Takes over memory that nothing else refers to. Read-only arrays are lent to a run without a copy."""
        array.flags.writeable = False
        self._array = array

    @property
    def shape(self) -> tuple[int, ...]:
        """Its sizes."""
        return self._array.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """NumPy's type for its elements."""
        return self._array.dtype

    def numpy(self) -> NDArray[Any]:
        """A copy of what it holds now."""
        return _dlpack.shareable(self._array.copy())

    def __reduce__(self) -> tuple[type["Resident"], tuple[NDArray[Any]]]:
        return Resident, (self._array,)

    def __repr__(self) -> str:
        return f"<hadal.Resident {self.dtype.name} {self.shape}>"
