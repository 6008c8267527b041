"""DLPack, by which array libraries share memory. NumPy's own support has no bfloat16 or fp8."""

import ctypes
import functools
from types import SimpleNamespace
from typing import Any

import ml_dtypes  # noqa: F401  (it names bfloat16 and fp8 to NumPy)
import numpy as np
from numpy.typing import NDArray

from ._errors import InputError

CPU = 1
READ_ONLY = 1
# By DLPack's type code. Those that end in a brace take their width.
TYPES = {
    0: "int{}",
    1: "uint{}",
    2: "float{}",
    4: "bfloat16",
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    10: "float8_e4m3fn",
    12: "float8_e5m2",
    14: "float8_e8m0fnu",
}
CODES = {name: code for code, name in TYPES.items()}
# The code, the width and the lanes of PyTorch's float4_e2m1fn_x2.
FP4_PAIRS = (17, 4, 2)
# PyTorch has none of these, and float16 holds all their values.
WIDENED = ("float8_e3m4", "float8_e4m3", "float4_e2m1fn")


class Tensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class VersionedTensor(ctypes.Structure):
    _fields_ = [
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    ]


_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _contents(capsule: object) -> tuple[Tensor, bool]:
    """The tensor in a capsule, and whether it is read-only."""
    name = _name(capsule)
    if name != b"dltensor_versioned":
        return Tensor.from_address(_pointer(capsule, b"dltensor")), False
    versioned = VersionedTensor.from_address(_pointer(capsule, name))
    return versioned.tensor, bool(versioned.flags & READ_ONLY)


def _export(array: Any) -> object:
    try:
        # Only a versioned capsule can say that it is read-only.
        return array.__dlpack__(max_version=(1, 1))
    except TypeError:
        return array.__dlpack__()


def is_foreign(value: Any) -> bool:
    """Whether it is an array of another library than NumPy."""
    return hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray | np.generic | type)


def view(name: str, array: Any) -> NDArray[Any]:
    """Another library's array, without a copy."""
    try:
        # A weight of a PyTorch model shares its memory only once it is detached from its gradient.
        capsule = _export(array.detach() if getattr(array, "requires_grad", False) else array)
    except (BufferError, RuntimeError) as why:
        raise InputError(f"`{name}` cannot be shared: {why}") from why
    tensor, is_read_only = _contents(capsule)
    if tensor.device[0] != CPU:
        raise InputError(f"`{name}` is on another device; move it to the CPU")
    if (tensor.code, tensor.bits, tensor.lanes) == FP4_PAIRS:
        dtype = np.dtype([("F4", np.uint8)])
    elif tensor.code in TYPES and tensor.lanes == 1 and tensor.bits in (8, 16, 32, 64):
        dtype = np.dtype(TYPES[tensor.code].format(tensor.bits))
    else:
        raise InputError(f"`{name}` has DLPack's type {tensor.code} of {tensor.bits} bits, which the chip lacks")
    shape = tuple(tensor.shape[: tensor.ndim])
    if 0 in shape:
        return np.empty(shape, dtype)
    interface = {
        # JAX's arrays cannot be written, though its capsules do not say so.
        "data": (tensor.data + tensor.byte_offset, is_read_only or type(array).__module__.startswith("jax")),
        "shape": shape,
        "strides": tuple(dtype.itemsize * step for step in tensor.strides[: tensor.ndim]) if tensor.strides else None,
        "typestr": f"=u{dtype.itemsize}",
        "version": 3,
    }
    # The capsule is not marked as used, so it frees the tensor itself once the view is gone.
    return np.asarray(SimpleNamespace(__array_interface__=interface, capsule=capsule)).view(dtype)


class NarrowArray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array of bfloat16, fp8 or fp4 that `torch.from_dlpack` and its like can take."""

    def __dlpack__(self, /, **options: Any) -> Any:
        plain = np.asarray(self)
        if self.dtype.name in WIDENED:
            if options.get("copy") is False:
                raise BufferError(f"{self.dtype.name} is shared as a copy in float16")
            return plain.astype(np.float16).__dlpack__(**options)
        if not is_narrow(self.dtype):
            return plain.__dlpack__(**options)
        capsule = plain.view(f"u{self.itemsize}").__dlpack__(**options)
        _contents(capsule)[0].code = CODES[self.dtype.name]
        return capsule

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        """Arithmetic gives what it does for any array: a scalar where that is due, and this class only where needed."""
        return shareable(np.asarray(array)) if array.ndim else array[()]


@functools.cache
def is_narrow(dtype: np.dtype[Any]) -> bool:
    return dtype.name in WIDENED or (dtype.name in CODES and dtype.name != "bool")


def shareable(array: NDArray[Any]) -> NDArray[Any]:
    """The same array, in a form that offers DLPack whatever its type."""
    return array.view(NarrowArray) if is_narrow(array.dtype) else array
